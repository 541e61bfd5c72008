{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "penstock.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "penstock.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- $metadata := mergeOverwrite (include "penstock.metadata" . | fromYaml) (dict "labels" .Values.serviceMonitor.labels) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "penstock.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  namespaceSelector: {{ ternary (dict "any" true) (dict "matchNames" .Values.namespaces) (empty .Values.namespaces) | toJson }}
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [penstock-worker, penstock-feed, penstock-sink, penstock-backfill]}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
