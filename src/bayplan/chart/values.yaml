# The scheduler's and the agent's image. Empty: bayplan:APP_VERSION, which the nodes must already have.
image: ""
# Always, IfNotPresent or Never. Empty: Kubernetes chooses by the tag.
imagePullPolicy: ""
# Such as [{name: registry-login}].
imagePullSecrets: []

# The fields of Kueue's Configuration, such as fairSharing, integrations and waitForPodsReady. Those of Kueue's own
# chart can be pasted in. They also shape the rights, webhooks and ports. A change replaces the scheduler's pods.
configuration: {}
# The fields of bayplan's Settings, such as schedulerNames, placement and holding. With besideKueue: true, Kueue stays in
# charge, and the release has none of its CRDs or roles.
settings: {}

# Install and upgrade Kueue's CRDs and the NodeResourceTopology. Set false where they are installed already.
# The Reservation's CRD does not depend on this. Helm never deletes a CRD.
crds: true
# Register Kueue's visibility API. While no replica leads, it stalls the deletion of namespaces.
visibility: false

# For every object of the release but the two roles that it shares with Kueue. The labels also go on pods.
commonLabels: {}
commonAnnotations: {}
# For each Service, and for each of the two ServiceAccounts.
serviceAnnotations: {}
serviceAccountAnnotations: {}

# The scheduler's pods. One replica leads, and all serve the webhooks.
replicas: 2
resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# A constraint with no labelSelector gets that of the scheduler's pods.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
priorityClassName: system-cluster-critical
podLabels: {}
podAnnotations: {}
# More flags for `bayplan run`, such as [--log-level=debug], and more entries for its container's env.
extraArgs: []
extraEnv: []

# The DaemonSet that reports each node's NUMA state. Without it, nodes are judged by their totals alone.
# Its host mounts need the Pod Security level "privileged" in the namespace.
agent:
  enabled: true
  # The kubelet's --root-dir. Needed only if that is outside /etc, /home and /var/lib.
  kubeletDir: /var/lib/kubelet
  # Likewise for the kubelet's configuration: this file's folder is mounted too. Empty: config.yaml in kubeletDir.
  kubeletConfig: ""
  # For each of its two containers.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  affinity: {}
  priorityClassName: system-node-critical
  podLabels: {}
  podAnnotations: {}

# Have cert-manager issue the certificate of the webhooks and the other listeners. Otherwise bayplan makes its own.
certManager:
  enabled: false
  # Such as {kind: ClusterIssuer, name: internal}. It must write ca.crt. Empty: an authority of the release's own.
  issuerRef: {}

# Have the Prometheus Operator scrape both replicas.
serviceMonitor:
  enabled: false
  # Those that your Prometheus selects ServiceMonitors by, such as {release: kube-prometheus-stack}.
  labels: {}
  # Such as 30s. Empty: Prometheus's own.
  interval: ""
  scrapeTimeout: ""
  relabelings: []
  metricRelabelings: []
  # The scraper's ServiceAccount, such as {name: prometheus, namespace: monitoring}, to bind bayplan-metrics-reader to.
  serviceAccount: {}
  # A Secret in the release's namespace with the scraper's token, such as {name: scraper, key: token}.
  # Empty: Prometheus sends the token of its own pod.
  tokenSecret: {}

# An Ingress for the dashboard, which asks each caller for a Kubernetes token.
ingress:
  enabled: false
  className: ""
  # Required.
  host: ""
  # The Secret with the host's certificate. Empty: the controller's default.
  tlsSecretName: ""
  # The dashboard speaks only HTTPS, and the controller must be told so, here or in serviceAnnotations.
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
