apiVersion: v1
kind: ServiceAccount
metadata: {{- include "penstock.metadata" . | nindent 2 }}
{{- $name := include "penstock.name" . }}
{{- $scope := ternary "Cluster" "" (empty .Values.namespaces) }}
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $scope }}Role
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "penstock.labels" $ | nindent 4 }}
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
kind: {{ $scope }}RoleBinding
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "penstock.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $scope }}Role, name: {{ $name }}}
subjects: {{- include "penstock.subjects" $ | nindent 2 }}
{{- end }}
---
# In its own namespace, the operator needs its leader election Lease. It also records Events there
# for Pipelines whose namespace is being deleted.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-home
  namespace: {{ .Release.Namespace }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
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
  name: {{ $name }}-home
  namespace: {{ .Release.Namespace }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-home}
subjects: {{- include "penstock.subjects" . | nindent 2 }}
