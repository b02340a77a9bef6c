apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "sluice.name" . }}-migrate
  namespace: {{ quote .Release.Namespace }}
  labels: { {{- include "sluice.labels" . -}} }
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: { {{- include "sluice.labels" . }}, app.kubernetes.io/component: migration}
      annotations: {{- include "sluice.annotations" . | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "sluice.pod" . | nindent 6 }}
      # A migration may leave the old nodes behind, so it runs only if the new ones accept their config.
      initContainers:
        - name: check
          command: [scheduler, check]
          {{- include "sluice.container" (list . .Values.database.secret) | nindent 10 }}
            # The tokens' Secret is made after the hook, and a check serves nothing.
            - {name: SLUICE_ADMIN_TOKEN, value: stands-in-for-the-admin-token}
            - {name: SLUICE_METRICS_TOKEN, value: stands-in-for-the-metrics-token}
      containers:
        - name: migrate
          command: [migrate, up]
          {{- include "sluice.container" (list . (.Values.database.ownerSecret | default .Values.database.secret)) | nindent 10 }}
