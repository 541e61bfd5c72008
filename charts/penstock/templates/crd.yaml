{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/pipelines.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
