# One image holds the operator and the worker. Build it from the repository's Dockerfile.
image:
  repository: penstock
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Workers look for them in their Pipeline's namespace.
  pullSecrets: []

crds:
  # The CRD is a template, so that `helm upgrade` upgrades it. `helm uninstall` keeps it.
  install: true

operator:
  # How long a deleted Pipeline waits for its worker to drop the slot and the publication.
  cleanupDeadlineSeconds: 120
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

worker:
  # Memory is bounded by the queues, plus a few times the largest single row.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
