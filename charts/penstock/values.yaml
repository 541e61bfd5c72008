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

# The namespaces to watch. With any, the operator has no rights outside them and its own.
namespaces: []

# text or json, for the operator and every worker.
logFormat: text

operator:
  # One works, and the rest stand by.
  replicas: 1
  # How long a deleted Pipeline waits for its worker to drop the slot and the publication.
  cleanupDeadlineSeconds: 120
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  # Such as OTEL_EXPORTER_OTLP_ENDPOINT or RUST_LOG.
  env: []

worker:
  # Memory is bounded by the queues, plus a few times the largest single row.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  env: []

# A ServiceMonitor for the operator, and a PodMonitor for the workers.
serviceMonitor:
  enabled: false
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # Where this release's docs folder can be read. With it, each alert gets a runbook_url.
  docsUrl: ""

# Lets only these peers reach the operator, and only its metrics. With none, nobody can.
networkPolicy:
  enabled: false
  from: []
