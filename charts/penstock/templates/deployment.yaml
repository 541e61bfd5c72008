apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "penstock.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
spec:
  replicas: 1
  # Two operators of different versions would undo each other's changes to the workers.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "penstock.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "penstock.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "penstock.name" . }}
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- with .Values.operator.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "penstock.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [penstock-operator]
          args:
            - --worker-image={{ include "penstock.image" . }}
            - --worker-image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.image.pullSecrets }}
            - --worker-image-pull-secret={{ . }}
            {{- end }}
            - {{ printf "--worker-resources=%s" (toJson (.Values.worker.resources | default dict)) | quote }}
            - --cleanup-deadline={{ .Values.operator.cleanupDeadlineSeconds | int }}
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
