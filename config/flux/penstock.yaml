# The operator, and then a folder of Pipelines. Point the source at your own repository.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: penstock, namespace: flux-system}
spec:
  url: https://git.example.com/platform/penstock.git
  ref: {branch: main}
  interval: 1h
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: penstock, namespace: flux-system}
spec:
  releaseName: penstock
  targetNamespace: penstock
  install: {createNamespace: true}
  interval: 1h
  chart:
    spec:
      chart: charts/penstock
      sourceRef: {kind: GitRepository, name: penstock}
  values:
    image: {repository: registry.example.com/penstock}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: shop-pipelines, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./shop/pipelines
  targetNamespace: shop
  prune: true
  # Waits for Ready, and fails at once on Stalled.
  wait: true
  interval: 10m
  # Until the operator's CRD is there.
  retryInterval: 30s
