{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "penstock.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "penstock.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.from }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: metrics
  {{- end }}
{{- end }}
