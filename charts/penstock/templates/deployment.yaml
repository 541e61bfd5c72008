apiVersion: apps/v1
kind: Deployment
metadata: {{- include "penstock.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas | int }}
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
            {{- range prepend .Values.worker.env (dict "name" "PENSTOCK_LOG_FORMAT" "value" .Values.logFormat) }}
            - {{ printf "--worker-env=%s" (toJson .) | replace "$" "$$" | quote }}
            {{- end }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            - --cleanup-deadline={{ .Values.operator.cleanupDeadlineSeconds | int }}
            - --lease={{ include "penstock.name" . }}
            - --log-format={{ .Values.logFormat }}
            - "--listen=[::]:9090,0.0.0.0:9090"
          {{- with .Values.operator.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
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
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
