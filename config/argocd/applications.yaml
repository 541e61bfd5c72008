# Example Argo CD Applications: the first installs the operator, and the second applies a folder of
# Pipelines. Replace the repository URLs and the image with your own.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: penstock
  namespace: argocd
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/penstock.git
    path: charts/penstock
    helm:
      valuesObject:
        image: {repository: registry.example.com/penstock}
  destination: {name: in-cluster, namespace: penstock}
  syncPolicy:
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop-pipelines
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/shop/deploy.git
    path: pipelines
  destination: {name: in-cluster, namespace: shop}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
