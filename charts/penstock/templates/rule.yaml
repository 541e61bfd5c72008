{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- with .Values.prometheusRule.docsUrl }}
{{- $url := trimSuffix "/" . }}
{{- range (first $rules.groups).rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s/%s" $url .annotations.runbook) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- mergeOverwrite (include "penstock.metadata" . | fromYaml) (dict "labels" .Values.prometheusRule.labels) | toYaml | nindent 2 }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
