"""The kinds of object that bayplan reads or writes, at the version that it asks the API server for."""

from collections.abc import Iterable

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

JOB_SET = Kind("JobSet", "jobset.x-k8s.io/v1alpha2", "jobsets", namespaced=True)
MPI_JOB = Kind("MPIJob", "kubeflow.org/v2beta1", "mpijobs", namespaced=True)
MPI_JOB_V1 = Kind("MPIJob", "kubeflow.org/v1", "mpijobs", namespaced=True)  # the Training Operator's
PYTORCH_JOB = Kind("PyTorchJob", "kubeflow.org/v1", "pytorchjobs", namespaced=True)
TF_JOB = Kind("TFJob", "kubeflow.org/v1", "tfjobs", namespaced=True)
XGBOOST_JOB = Kind("XGBoostJob", "kubeflow.org/v1", "xgboostjobs", namespaced=True)
PADDLE_JOB = Kind("PaddleJob", "kubeflow.org/v1", "paddlejobs", namespaced=True)
JAX_JOB = Kind("JAXJob", "kubeflow.org/v1", "jaxjobs", namespaced=True)
TRAIN_JOB = Kind("TrainJob", "trainer.kubeflow.org/v1alpha1", "trainjobs", namespaced=True)
TRAINING_RUNTIME = Kind("TrainingRuntime", TRAIN_JOB.api_version, "trainingruntimes", namespaced=True)
CLUSTER_TRAINING_RUNTIME = Kind("ClusterTrainingRuntime", TRAIN_JOB.api_version, "clustertrainingruntimes", False)
RAY_JOB = Kind("RayJob", "ray.io/v1", "rayjobs", namespaced=True)
RAY_CLUSTER = Kind("RayCluster", "ray.io/v1", "rayclusters", namespaced=True)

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

IN_PLACE_OF = {MPI_JOB_V1: MPI_JOB}
"""Kinds that share a CRD's name with another. Each is read only where the other is not served."""

SAME_SCHEMA = {"ray.io/v1alpha1": RAY_JOB.api_version}
"""Older versions whose objects the API server hands out unchanged in the version that is read."""


def versions_of(kind: Kind) -> list[Kind]:
    return [kind, *(other for other, usual in IN_PLACE_OF.items() if usual is kind)]


class Index:
    """Finds the kind that an object or a reference names: at its own version, or else at the usual one."""

    def __init__(self, known: Iterable[Kind]) -> None:
        known = list(known)
        self._kinds = {(kind.group, kind.name): kind for kind in known if kind not in IN_PLACE_OF}
        self._kinds |= {(kind.api_version, kind.name): kind for kind in known}

    def get(self, api_version: str, name: str) -> Kind | None:
        return self._kinds.get((api_version, name)) or self._kinds.get((api_version.rpartition("/")[0], name))
