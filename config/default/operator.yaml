# Made by `make generate`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: penstock-operator
  namespace: penstock
  labels:
    app.kubernetes.io/name: penstock-operator
    app.kubernetes.io/instance: "penstock"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: penstock-operator
  labels:
    app.kubernetes.io/name: penstock-operator
    app.kubernetes.io/instance: "penstock"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [penstock.dev]
    resources: [pipelines]
    verbs: [get, list, watch, patch]
  - apiGroups: [penstock.dev]
    resources: [feeds, sinks, backfills]
    verbs: [get, list, watch]
  - apiGroups: [penstock.dev]
    resources: [pipelines/status, feeds/status, sinks/status, backfills/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Workers need update, and the operator can grant only permissions that it has itself.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, update, delete]
  # The operator deletes none of the objects below. But with the admission plugin
  # OwnerReferencesPermissionEnforcement, as on OpenShift, changing an object's owners needs delete.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [""]
    resources: [serviceaccounts, services]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: penstock-operator
  labels:
    app.kubernetes.io/name: penstock-operator
    app.kubernetes.io/instance: "penstock"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: penstock-operator}
subjects:
  - kind: ServiceAccount
    name: penstock-operator
    namespace: penstock
---
# In its own namespace, the operator needs its leader election Lease. It also records Events there
# for Pipelines whose namespace is being deleted.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: penstock-operator-home
  namespace: penstock
  labels:
    app.kubernetes.io/name: penstock-operator
    app.kubernetes.io/instance: "penstock"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: penstock-operator-home
  namespace: penstock
  labels:
    app.kubernetes.io/name: penstock-operator
    app.kubernetes.io/instance: "penstock"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: penstock-operator-home}
subjects:
  - kind: ServiceAccount
    name: penstock-operator
    namespace: penstock

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock-operator
  namespace: penstock
  labels:
    app.kubernetes.io/name: penstock-operator
    app.kubernetes.io/instance: "penstock"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: penstock-operator
      app.kubernetes.io/instance: "penstock"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: penstock-operator
        app.kubernetes.io/instance: "penstock"
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: penstock-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "penstock:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [penstock-operator]
          args:
            - --worker-image=penstock:0.1.0
            - --worker-image-pull-policy=IfNotPresent
            - "--worker-resources={\"limits\":{\"memory\":\"512Mi\"},\"requests\":{\"cpu\":\"100m\",\"memory\":\"128Mi\"}}"
            - "--worker-env={\"name\":\"PENSTOCK_LOG_FORMAT\",\"value\":\"text\"}"
            - --cleanup-deadline=120
            - --lease=penstock-operator
            - --log-format=text
            - "--listen=[::]:9090,0.0.0.0:9090"
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
