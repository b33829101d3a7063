"""Volcano's kinds, labels and annotations."""

from bayplan.objects.meta import Kind

VOLCANO = "volcano"
DOMAIN = "volcano.sh/"

QUEUE = Kind("Queue", "scheduling.volcano.sh/v1beta1", "queues", namespaced=False)
POD_GROUP = Kind("PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups", namespaced=True)
JOB = Kind("Job", "batch.volcano.sh/v1alpha1", "jobs", namespaced=True)

CONF_NAMESPACE, CONF_NAME = "volcano-system", "volcano-scheduler-configmap"
CONF = Kind("ConfigMap", "v1", "configmaps", True, f"metadata.name={CONF_NAME}")

ENDED = ("Completed", "Failed", "Terminated", "Aborted")  # phases of a Job
ROOT_QUEUE, DEFAULT_QUEUE = "root", "default"

MADE_GROUP = "podgroup-"  # how the names begin of the groups that Volcano's controller makes for other pods
GROUP_NAME = "scheduling.k8s.io/group-name"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
JOB_QUEUE = "volcano.sh/queue-name"  # on the pods of a Job
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
TASK = "volcano.sh/task-spec"
PREEMPTABLE = "volcano.sh/preemptable"
NETWORK_MODE = "volcano.sh/network-topology-mode"
NETWORK_TIER = "volcano.sh/network-topology-highest-tier"
