# A production setup: a standby worker, health limits that alert early, verified TLS,
# and a publication that an administrator created.
apiVersion: penstock.dev/v1alpha1
kind: Pipeline
metadata:
  name: billing
spec:
  id: billing-to-warehouse
  source:
    url: postgres://billing-db.billing.svc/billing?sslmode=verify-full
    usernameSecretRef: {name: billing-reader, key: username}
    passwordSecretRef: {name: billing-reader, key: password}
    tls:
      caSecretRef: {name: billing-db-ca, key: ca.crt}
    publication: warehouse
  target:
    url: mysql://penstock@warehouse.data.svc/billing
    passwordSecretRef: {name: warehouse, key: password}
  tables:
    - name: "public.*"
  excludeTables: ["public.tmp_*"]
  health: {maxLag: 30s, maxRetainedLog: 10Gi}
  onPositionLost: Resync
  worker:
    replicas: 2
    resources:
      limits: {memory: 1Gi}
