{{- if .Values.rbac.aggregateToDefaultRoles }}
{{- $name := include "penstock.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "penstock.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [penstock.dev]
    resources: [pipelines, pipelines/status, feeds, feeds/status, sinks, sinks/status, backfills, backfills/status]
    verbs: [get, list, watch]
---
# Kubernetes adds the rules of view to edit, and those of edit to admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "penstock.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [penstock.dev]
    resources: [pipelines, feeds, sinks, backfills]
    verbs: [create, patch, update, delete, deletecollection]
{{- end }}
