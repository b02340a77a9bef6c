{{/* Short enough that a Pod's name keeps the whole suffix by which Sluice knows one Deployment's nodes. */}}
{{- define "sluice.name" -}}
{{ contains "sluice" .Release.Name | ternary .Release.Name (print .Release.Name "-sluice") | trunc 46 | trimSuffix "-" }}
{{- end }}

{{- define "sluice.labels" -}}
app.kubernetes.io/name: sluice, app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "sluice.nodeLabels" -}}
{ {{- include "sluice.labels" . }}, app.kubernetes.io/component: node}
{{- end }}

{{- define "sluice.metadata" -}}
name: {{ include "sluice.name" . }}
namespace: {{ quote .Release.Namespace }}
labels: {{ include "sluice.nodeLabels" . }}
{{- end }}

{{- define "sluice.tokenSecret" -}}
{{ .Values.tokenSecret | default (print (include "sluice.name" .) "-tokens") }}
{{- end }}

{{/* The base path with a slash at each end. */}}
{{- define "sluice.base" -}}
{{ print "/" (.Values.http.base_path | default "") "/" | clean | trimSuffix "/" }}/
{{- end }}

{{/* The config as the chart reads it: in lower case, since its keys may be in any. */}}
{{- define "sluice.settings" -}}
{{- if not (kindIs "string" .Values.config) }}
{{- fail "config must be text, since Helm would rewrite values such as 1.10: write `config: |`, or use --set-file" }}
{{- end }}
{{- $settings := fromYaml (lower .Values.config) }}
{{- with $settings.Error }}{{ fail (print "config is not YAML: " .) }}{{ end }}
{{- if hasKey $settings "http" }}{{ fail "config has an http section: move it to the chart's value http" }}{{ end }}
{{- toYaml $settings }}
{{- end }}

{{- define "sluice.config" -}}
{{- $tokens := list
      (dict "name" "helm-admin" "token" "${SLUICE_ADMIN_TOKEN}" "scopes" (list "read" "enqueue" "work" "admin"))
      (dict "name" "helm-metrics" "token" "${SLUICE_METRICS_TOKEN}" "scopes" (list "read")) }}
{{- $http := merge (dict "listen" ":8080" "tokens" (concat (.Values.http.tokens | default list) $tokens))
      (omit .Values.http "listen" "tokens")
      (dict "public_url" (printf "http://%s.%s.svc:8080" (include "sluice.name" .) .Release.Namespace)) }}
{{- .Values.config }}
{{ toYaml (dict "http" $http) }}
{{ end }}

{{/* The namespaces in which kubernetes workers run Jobs with the nodes' own account, parted by spaces. */}}
{{- define "sluice.jobNamespaces" -}}
{{- $namespaces := list }}
{{- range (include "sluice.settings" . | fromYaml).workers }}
{{- if and .kubernetes (not .kubernetes.kubeconfig) }}
{{- $worker := .kubernetes }}
{{- $template := dict }}
{{- range $name, $text := $.Values.files }}
{{- if eq (lower $name) (base ($worker.template | default "")) }}{{ $template = fromYaml $text }}{{ end }}
{{- end }}
{{- $namespaces = append $namespaces (coalesce $worker.namespace ($template.metadata).namespace $.Release.Namespace) }}
{{- end }}
{{- end }}
{{- if contains "$" (join "" $namespaces) }}{{ fail "config: write kubernetes.namespace without a variable, since the chart makes a Role there" }}{{ end }}
{{- uniq $namespaces | join " " }}
{{- end }}

{{/* The config travels in the Pod, so a change replaces the nodes, and an old Pod never restarts with a new config. */}}
{{- define "sluice.annotations" -}}
sluice/config.yaml: {{ include "sluice.config" . | toJson }}
{{- range $name, $text := .Values.files }}
{{ print "sluice/" $name | quote }}: {{ toJson $text }}
{{- end }}
{{- with .Values.podAnnotations }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "sluice.pod" -}}
automountServiceAccountToken: {{ include "sluice.jobNamespaces" . | empty | not }}
enableServiceLinks: false # They would add variables that begin with SLUICE_.
securityContext: {{ toJson .Values.podSecurityContext }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
volumes:
  - name: config
    downwardAPI:
      items:
        {{- range prepend (keys .Values.files | sortAlpha) "config.yaml" }}
        - {path: {{ quote . }}, fieldRef: {fieldPath: "metadata.annotations['sluice/{{ . }}']"}}
        {{- end }}
  - {name: tmp, emptyDir: {}}
  {{- range .Values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Takes the chart's context and the Secret of the database's URL. It ends within env, for the caller to add to. */}}
{{- define "sluice.container" -}}
{{- $values := (first .).Values -}}
image: {{ required "set image to one that you built from Sluice's Dockerfile" $values.image | quote }}
securityContext: {{ toJson $values.securityContext }}
resources: {{ toJson $values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: config, mountPath: /etc/sluice, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- range $values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
envFrom: {{ toJson $values.envFrom }}
env:
  {{- range $values.env }}
  - {{ toJson . }}
  {{- end }}
  - {name: SLUICE_CONFIG, value: /etc/sluice/config.yaml}
  - name: SLUICE_DATABASE_URL
    valueFrom:
      secretKeyRef:
        name: {{ required "set database.secret to a Secret that holds the database's URL" (last .) | quote }}
        key: {{ quote $values.database.key }}
{{- end }}
