# Required: an image built from Sluice's Dockerfile, with its tag or digest.
image: ""
imagePullSecrets: []

database:
  # Required: a Secret that holds the nodes' connection URL, and its key.
  secret: ""
  key: url
  # The same for the schema's owner, which only the migration gets. Default: the nodes' Secret.
  ownerSecret: ""

# The text of config.yaml, without its http section: `config: |`, or --set-file config=config.yaml.
# Whoever may read Pods can read it, so write secrets as ${NAME} and give those in env or envFrom.
config: ""

# More files for /etc/sluice, as text by name, such as a kubernetes worker's template. With the config, at most 256 KiB.
files: {}

# The config's http section. The chart sets listen and adds its two tokens. public_url defaults to the Service's.
http: {}

# A Secret with the keys admin (all scopes) and metrics (read). Default: one that the chart generates.
tokenSecret: ""

replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi}

# These go to the nodes and to the migration's Pod, as Kubernetes defines them.
env: []
envFrom: []
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountAnnotations: {}

# These two need the Prometheus Operator, and the labels by which your Prometheus selects them.
serviceMonitor: {enabled: false, labels: {}}
alerts: {enabled: false, labels: {}}
