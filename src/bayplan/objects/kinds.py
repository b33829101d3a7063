"""The kinds of object that bayplan reads or writes, at the version that it asks the API server for.

Kinds of job with a CRD are declared in `jobs/`, and a plugin's kinds in its own package.
"""

from bayplan.objects.meta import Kind

KUEUE_GROUP = "kueue.x-k8s.io"
KUEUE_VERSION = f"{KUEUE_GROUP}/v1beta2"
_RBAC = "rbac.authorization.k8s.io/v1"
_ADMISSION = "admissionregistration.k8s.io/v1"

NAMESPACE = Kind("Namespace", "v1", "namespaces", namespaced=False)
NODE = Kind("Node", "v1", "nodes", namespaced=False)
POD = Kind("Pod", "v1", "pods", namespaced=True)
EVENT = Kind("Event", "v1", "events", namespaced=True)
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps", namespaced=True)
LIMIT_RANGE = Kind("LimitRange", "v1", "limitranges", namespaced=True)
JOB = Kind("Job", "batch/v1", "jobs", namespaced=True)
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments", namespaced=True)
STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets", namespaced=True)
DAEMON_SET = Kind("DaemonSet", "apps/v1", "daemonsets", namespaced=True)
LEADER_WORKER_SET = Kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", "leaderworkersets", namespaced=True)
PRIORITY_CLASS = Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", namespaced=False)
RUNTIME_CLASS = Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", namespaced=False)
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", namespaced=True)
NODE_TOPOLOGY = Kind("NodeResourceTopology", "topology.node.k8s.io/v1alpha2", "noderesourcetopologies", False)
RESERVATION = Kind("Reservation", "bayplan.dev/v1alpha1", "reservations", namespaced=False)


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

# Only the admission check controllers and the webhooks use these.
SECRET = Kind("Secret", "v1", "secrets", namespaced=True)
POD_TEMPLATE = Kind("PodTemplate", "v1", "podtemplates", namespaced=True)
PROVISIONING_REQUEST = Kind("ProvisioningRequest", "autoscaling.x-k8s.io/v1", "provisioningrequests", namespaced=True)

# The parts of an install.
DEFINITION = Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions", namespaced=False)
ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts", namespaced=True)
SERVICE = Kind("Service", "v1", "services", namespaced=True)
RESOURCE_QUOTA = Kind("ResourceQuota", "v1", "resourcequotas", namespaced=True)
ROLE = Kind("Role", _RBAC, "roles", namespaced=True)
ROLE_BINDING = Kind("RoleBinding", _RBAC, "rolebindings", namespaced=True)
CLUSTER_ROLE = Kind("ClusterRole", _RBAC, "clusterroles", namespaced=False)
CLUSTER_ROLE_BINDING = Kind("ClusterRoleBinding", _RBAC, "clusterrolebindings", namespaced=False)
API_SERVICE = Kind("APIService", "apiregistration.k8s.io/v1", "apiservices", namespaced=False)
MUTATING = Kind("MutatingWebhookConfiguration", _ADMISSION, "mutatingwebhookconfigurations", namespaced=False)
VALIDATING = Kind("ValidatingWebhookConfiguration", _ADMISSION, "validatingwebhookconfigurations", namespaced=False)
POLICY = Kind("ValidatingAdmissionPolicy", _ADMISSION, "validatingadmissionpolicies", namespaced=False)
POLICY_BINDING = Kind("ValidatingAdmissionPolicyBinding", _ADMISSION, "validatingadmissionpolicybindings", False)
