{{- $epoch := toDate "2006-01-02Z07" "1970-01-01Z" }}
{{- $grace := ((include "sluice.settings" . | fromYaml).node).shutdown_grace | default "25s" | toString }}
{{- if not (regexMatch "^([0-9.]+(ms|s|m|h))+$" $grace) }}
{{- fail "config: write node.shutdown_grace as a duration like 90s, from which the chart sets the Pods' grace period" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sluice.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # Nodes that a migration has left behind still take enqueues, so each stays until a new one is ready.
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector:
    matchLabels: {{ include "sluice.nodeLabels" . }}
  template:
    metadata:
      labels: {{ include "sluice.nodeLabels" . }}
      annotations: {{- include "sluice.annotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "sluice.name" . }}
      # The drain, and time to leave the Service before it and to hand back attempts after it.
      terminationGracePeriodSeconds: {{ mustDateModify $grace $epoch | unixEpoch | add 25 }}
      shareProcessNamespace: true # The Pod's first process then reaps what scripts leave behind.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "sluice.nodeLabels" . }}
      {{- include "sluice.pod" . | nindent 6 }}
      containers:
        - name: node
          command: [scheduler, run]
          ports: [{name: http, containerPort: 8080}]
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          # A node outlasts a database outage, so only readiness depends on the database.
          startupProbe:
            httpGet: {port: http, path: {{ include "sluice.base" . }}healthz}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {port: http, path: {{ include "sluice.base" . }}healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {port: http, path: {{ include "sluice.base" . }}readyz}
            timeoutSeconds: 5
            periodSeconds: 5
          {{- include "sluice.container" (list . .Values.database.secret) | nindent 10 }}
            {{- range list "admin" "metrics" }}
            - name: SLUICE_{{ upper . }}_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "sluice.tokenSecret" $ | quote }}, key: {{ . }}}}
            {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "sluice.metadata" . | nindent 2 }}
spec:
  selector: {{ include "sluice.nodeLabels" . }}
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "sluice.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "sluice.nodeLabels" . }}
