{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "sluice.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{ include "sluice.nodeLabels" . }}
  endpoints:
    - port: http
      path: {{ include "sluice.base" . }}metrics
      authorization: {credentials: {name: {{ include "sluice.tokenSecret" . | quote }}, key: metrics}}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "sluice.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.alerts.labels }}
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
