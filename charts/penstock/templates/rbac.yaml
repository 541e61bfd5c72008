apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "penstock.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "penstock.name" . }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
rules:
  - apiGroups: [penstock.dev]
    resources: [pipelines]
    verbs: [get, list, watch, patch]
  - apiGroups: [penstock.dev]
    resources: [pipelines/status]
    verbs: [patch]
  # The operator can grant a worker only what it holds itself, hence update.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "penstock.name" . }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "penstock.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "penstock.name" . }}
    namespace: {{ .Release.Namespace }}
