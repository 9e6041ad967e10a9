{{- define "stepscope.image" -}}
{{ required "set `image` to the image that you built from deploy/Dockerfile" .Values.image }}
{{- end }}

{{- define "stepscope.root" -}}
{{- if eq (empty .Values.root) (empty .Values.claim) }}
{{- fail "set either `root` to a bucket, or `claim` to a PersistentVolumeClaim" }}
{{- end }}
{{- if and .Values.root (not (regexMatch "^(gs|s3)://." .Values.root)) }}
{{- fail "`root` must start with gs:// or s3://, since a pod's own disk is lost with it" }}
{{- end }}
{{- trimSuffix "/" (.Values.root | default "/stepscope-runs") }}
{{- end }}
