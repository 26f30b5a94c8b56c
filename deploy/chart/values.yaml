# Required: an image built from deploy/Containerfile.
image: ""
imagePullSecrets: []

tokens:
  # A Secret whose key KERNELHOST_TOKEN is the first token, an operator's.
  first: kernelhost-token
  # A Secret of the files that `kernelhost token create` writes. It need not exist yet.
  tenants: kernelhost-tenants

# kernelhost's configuration file.
config:
  version: 1
  server:
    max-sessions: 256

# Volumes that are mounted read-only at /datasets/NAME, for profiles to name. For example:
#   sales: {persistentVolumeClaim: {claimName: sales}}
datasets: {}

hosts:
  count: 3
  # How many the proxies look for. Raise it, and let them restart, before `count` passes it.
  max: 16
  # How long a stopping host waits for running cells.
  drainSeconds: 60
  # Starts as root with five capabilities, hands the container's cgroup to the ordinary user, and
  # gives them all up before the server starts. It needs cgroup v2, and no user namespace.
  exactQuotas: false
  # Root in a privileged container, in place of an ordinary user in a user namespace.
  privileged: false
  # A virtual machine around each host, such as Kata's.
  runtimeClassName: ""
  storage:
    size: 100Gi
    className: ""
  resources:
    requests: {cpu: "2", memory: 8Gi}
    limits: {memory: 8Gi}
  nodeSelector: {}
  tolerations: []
  # HOST:PORT of each host in order, to render the proxy's configuration for other machines.
  addresses: []

proxy:
  count: 2
  serviceType: ClusterIP
  maxConnections: 4096
  # An MCP call names its session in its body, so the proxy must hold all of it.
  maxMcpBytes: 262144
  # Names that it remembers, at about 250 bytes each, and for how long after their last use.
  maxNames: 2000000
  retain: 8d
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  # HOST:PORT at which each proxy hears from the others; see hosts.addresses.
  addresses: []

networkPolicy:
  enabled: true
  # Who may call the proxy.
  from:
    - podSelector: {}
  # Where hosts may connect. Profiles with allow-host need rules here, and one for DNS.
  egress: []
