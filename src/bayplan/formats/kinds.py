"""The kinds of object that bayplan reads or writes, at the version that it asks the API server for."""

from bayplan.formats.meta import Kind

KUEUE_GROUP = "kueue.x-k8s.io"
KUEUE_VERSION = f"{KUEUE_GROUP}/v1beta2"

NAMESPACE = Kind("Namespace", "v1", "namespaces", namespaced=False)
NODE = Kind("Node", "v1", "nodes", namespaced=False)
POD = Kind("Pod", "v1", "pods", namespaced=True)
EVENT = Kind("Event", "v1", "events", namespaced=True)
LIMIT_RANGE = Kind("LimitRange", "v1", "limitranges", namespaced=True)
JOB = Kind("Job", "batch/v1", "jobs", namespaced=True)
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments", namespaced=True)
STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets", namespaced=True)
LEADER_WORKER_SET = Kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", "leaderworkersets", namespaced=True)
PRIORITY_CLASS = Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", namespaced=False)
RUNTIME_CLASS = Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", namespaced=False)
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", namespaced=True)
NODE_TOPOLOGY = Kind("NodeResourceTopology", "topology.node.k8s.io/v1alpha2", "noderesourcetopologies", False)

RESOURCE_FLAVOR = Kind("ResourceFlavor", KUEUE_VERSION, "resourceflavors", namespaced=False)
COHORT = Kind("Cohort", KUEUE_VERSION, "cohorts", namespaced=False)
CLUSTER_QUEUE = Kind("ClusterQueue", KUEUE_VERSION, "clusterqueues", namespaced=False)
LOCAL_QUEUE = Kind("LocalQueue", KUEUE_VERSION, "localqueues", namespaced=True)
WORKLOAD_PRIORITY_CLASS = Kind("WorkloadPriorityClass", KUEUE_VERSION, "workloadpriorityclasses", namespaced=False)
ADMISSION_CHECK = Kind("AdmissionCheck", KUEUE_VERSION, "admissionchecks", namespaced=False)
PROVISIONING_CONFIG = Kind("ProvisioningRequestConfig", KUEUE_VERSION, "provisioningrequestconfigs", namespaced=False)
MULTIKUEUE_CONFIG = Kind("MultiKueueConfig", KUEUE_VERSION, "multikueueconfigs", namespaced=False)
MULTIKUEUE_CLUSTER = Kind("MultiKueueCluster", KUEUE_VERSION, "multikueueclusters", namespaced=False)
TOPOLOGY = Kind("Topology", KUEUE_VERSION, "topologies", namespaced=False)
WORKLOAD = Kind("Workload", KUEUE_VERSION, "workloads", namespaced=True)
