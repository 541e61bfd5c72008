{{- if .Values.crds.install }}
{{- range list "pipelines" "feeds" "sinks" "backfills" }}
{{- $crd := $.Files.Get (printf "files/%s.yaml" .) | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
