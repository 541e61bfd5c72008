# Example Flux resources: the HelmRelease installs the operator, and the Kustomization applies a
# folder of Pipelines. Replace the repository URL and the image with your own.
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
  # Flux waits for each Pipeline to be Ready, and fails at once if one is Stalled.
  wait: true
  interval: 10m
  # The first attempts fail until the HelmRelease has installed the Pipeline CRD.
  retryInterval: 30s
