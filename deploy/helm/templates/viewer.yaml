{{- if .Values.viewer.enabled }}
{{- $name := printf "%s-viewer" .Release.Name }}
{{- if not .Values.viewer.secret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "token" "" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  token: {{ $kept | default (randAlphaNum 40 | b64enc) }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: http, port: 8791}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
    spec:
      serviceAccountName: {{ .Values.viewer.serviceAccount }}
      # A service of this name would otherwise set variables that the program reads.
      enableServiceLinks: false
      securityContext: {{ toJson .Values.viewer.podSecurityContext }}
      containers:
        - name: viewer
          image: {{ include "stepscope.image" . | quote }}
          args:
            - serve
            - {{ include "stepscope.root" . | quote }}
            - --host=0.0.0.0
            - --no-browser
            - --memory={{ mul .Values.viewer.memoryGiB 512 }}M
          env:
            - {name: XDG_CACHE_HOME, value: /tmp}
            - name: STEPSCOPE_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ .Values.viewer.secret | default $name }}, key: token}
            {{- range .Values.viewer.env }}
            - {{ toJson . }}
            {{- end }}
          readinessProbe:
            tcpSocket: {port: 8791}
          resources:
            requests: {cpu: "1"}
            limits: {memory: {{ .Values.viewer.memoryGiB }}Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.claim }}
            - {name: runs, mountPath: /stepscope-runs}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- if .Values.claim }}
        - {name: runs, persistentVolumeClaim: {claimName: {{ .Values.claim | quote }}}}
        {{- end }}
{{- end }}
