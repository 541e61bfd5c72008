apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [pipelines.yaml, feeds.yaml, sinks.yaml, backfills.yaml]
