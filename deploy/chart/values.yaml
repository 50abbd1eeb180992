# What deploy/make-image made, where you pushed it. The tag defaults to the chart's appVersion.
image:
  repository: hutch
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The address that clients use. The default is the Service's, in plain HTTP.
publicUrl: ""
# A sandbox's port is at PORT-ID.domain. The default is the host and port of publicUrl.
domain: ""

# Templates and moving sandboxes travel through an OCI registry. A fleet needs one, which should demand a login.
registry:
  # HOST[:PORT]/PREFIX. For plain HTTP, also name the host in node.settings.registry.insecure.
  repository: ""
  # A Secret whose key `login` holds USER:PASSWORD.
  loginSecret: ""

# Name both Secrets to bring your own. Otherwise the chart makes them at the first install, and keeps them
# through upgrades and an uninstall. That takes a look at the cluster, so with `helm template` bring your own.
credentials:
  # ca.crt; tls.crt and tls.key for the DNS name hutch-node; api-key, egress-key, transit-key, egress-ca.crt
  # and egress-ca.key.
  nodeSecret: ""
  # ca.crt; tls.crt and tls.key for the DNS name hutch-gateway.
  gatewaySecret: ""

node:
  # Settings of `hutch serve`, such as {sandbox: {memory: 4G}}. Whoever can read the pods can read these.
  settings: {}
  # A Secret whose key `hutch.ini` holds more settings: those with passwords in them.
  configSecret: ""
  # On each host, on ext4, XFS or btrfs. The default is /var/lib/hutch-fleet/NAMESPACE.
  stateFolder: ""
  # A node that is told to stop waits up to half of this for its sandboxes to move, if it is cordoned. It then
  # saves the memory of the rest. What is not saved in time is lost.
  terminationGracePeriodSeconds: 900
  # Sandboxes run inside the pod, so its limits bound their sum.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1}
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  tolerations: []
  # Give it system-node-critical where the cluster allows that. Otherwise a kubelet that is short of memory or disk
  # evicts this pod first, and its running sandboxes end.
  priorityClassName: ""
  podAnnotations: {}

gateway:
  # Each takes 8,000 connections (server.max_connections), and a running command holds one.
  replicas: 2
  # Settings of `hutch gateway`.
  settings: {}
  # A Secret of the type kubernetes.io/tls, for publicUrl's host and *.domain. Leave it out where an ingress ends TLS.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 3000
    annotations: {}
  # How many a drain may evict at once.
  maxUnavailable: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# Sandboxes that are pods of their own. They are only as closed as the cluster's network plugin: read docs/pod.md.
podTier:
  # One that exists, and holds nothing else. Empty: the tier is off.
  namespace: ""
  # Those that a template may ask for. The first is the default, and "none" is the cluster's usual runtime.
  runtimeClasses: []
  # The most for one sandbox, such as {nvidia.com/gpu: 2}.
  maxResources: {}
  # A Secret in that namespace, for pulling hutch's image and the templates.
  pullSecret: ""

# Lets only gateways reach nodes, if the cluster's network plugin enforces policies.
networkPolicy:
  enabled: true
