{{- if not .Values.tokenSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "sluice.tokenSecret" .)).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sluice.tokenSecret" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: { {{- include "sluice.labels" . -}} }
  annotations:
    helm.sh/resource-policy: keep # The jobs outlast the release, and so do their callers.
data:
  {{- range list "admin" "metrics" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
