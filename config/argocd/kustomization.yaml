# A component for the kustomization that installs Argo CD. It adds the health check to argocd-cm.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files:
      - resource.customizations.health.penstock.dev_Pipeline=health.lua
      - resource.customizations.health.penstock.dev_Feed=health.lua
      - resource.customizations.health.penstock.dev_Sink=health.lua
      - resource.customizations.health.penstock.dev_Backfill=health.lua
