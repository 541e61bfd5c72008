# One image contains both the operator and the worker. Build it from the repository's Dockerfile.
image:
  repository: penstock
  # If empty, the chart's appVersion is used.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of image pull Secrets. They must exist in the operator's namespace, and in the
  # namespace of each Pipeline for its workers.
  pullSecrets: []

crds:
  # Whether to install the CRDs. `helm upgrade` upgrades them, and `helm uninstall` keeps them.
  install: true

# The namespaces to watch. If empty, the operator watches the whole cluster. Otherwise
# the operator gets permissions only in these namespaces and in its own.
namespaces: []

rbac:
  # Whether Kubernetes' own view role may read the resources, and its edit and admin roles may change them.
  # Whoever may change one can use every Secret in its namespace, as those two roles already can.
  aggregateToDefaultRoles: false

# The log format of the operator and of every worker: text or json.
logFormat: text

operator:
  # One replica is the leader, and the others stand by to take over.
  replicas: 1
  # How long a deleted Pipeline waits for its worker to remove the checkpoint, and the replication
  # slot and publication of a PostgreSQL source. After that, the Pipeline is removed anyway.
  cleanupDeadlineSeconds: 120
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  # Extra environment variables for the operator, such as OTEL_EXPORTER_OTLP_ENDPOINT or RUST_LOG.
  # Write each as {name: RUST_LOG, value: debug}.
  env: []

worker:
  # The defaults for every worker, which each resource can override in spec.worker.resources. A worker
  # needs memory for its bounded queues, plus a few times the size of the largest row.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # Extra environment variables for every worker, in the same form as operator.env.
  env: []

# Creates a ServiceMonitor for the operator and a PodMonitor for the workers. Both need the
# Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}

# Creates a PrometheusRule with the alerts in files/alerts.yaml.
prometheusRule:
  enabled: false
  labels: {}
  # The URL of this release's docs folder. If set, each alert gets a runbook_url under that URL.
  docsUrl: ""

# Creates a NetworkPolicy that blocks all traffic to the operator, except from the peers in `from` to
# the metrics port. If `from` is empty, nothing can reach the operator.
networkPolicy:
  enabled: false
  from: []
