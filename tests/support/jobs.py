"""Nodes, queues, Jobs and pods as users write them. Sizes are in GPUs."""

from tests.support.queues import V1BETA2

GPU = "nvidia.com/gpu"


def _object(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def node(name, gpus=4, pool="a"):
    room = {"cpu": "8", "memory": "64Gi", "pods": "110", GPU: str(gpus)}
    made = _object("v1", "Node", name, status={"capacity": room, "allocatable": room})
    made["metadata"]["labels"] = {"kubernetes.io/hostname": name, "pool": pool}
    return made


def nodes(count, gpus=4):
    return [node(f"n{index}", gpus) for index in range(1, count + 1)]


def flavor(name="a"):
    tolerations = [{"key": f"pool-{name}", "operator": "Exists", "effect": "NoSchedule"}]
    return _object(V1BETA2, "ResourceFlavor", name, spec={"nodeLabels": {"pool": name}, "tolerations": tolerations})


def cluster_queue(name="team", gpus=100, flavors=("a",), **spec):
    quotas = [{"name": GPU, "nominalQuota": gpus}]
    groups = [{"coveredResources": [GPU], "flavors": [{"name": each, "resources": quotas} for each in flavors]}]
    return _object(V1BETA2, "ClusterQueue", name, spec={"namespaceSelector": {}, "resourceGroups": groups, **spec})


def local_queue(name="team", to=None):
    return _object(V1BETA2, "LocalQueue", name, spec={"clusterQueue": to or name})


def queue(name="team", gpus=100, **spec):
    return [cluster_queue(name, gpus, **spec), local_queue(name)]


def cohort(name, **spec):
    return _object(V1BETA2, "Cohort", name, spec=spec)


def job_priority(name, value):
    return _object(V1BETA2, "WorkloadPriorityClass", name, value=value)


def pod_priority(name, value):
    return _object("scheduling.k8s.io/v1", "PriorityClass", name, value=value)


def pod_spec(gpus, **spec):
    container = {"name": "main", "image": "none", "resources": {"limits": {GPU: str(gpus)}}}
    return {"schedulerName": "bayplan", "restartPolicy": "Never", "containers": [container], **spec}


def pod(name, gpus=4, labels=None, **spec):
    made = _object("v1", "Pod", name, spec=pod_spec(gpus, **spec))
    made["metadata"]["labels"] = labels or {}
    return made


def job(name, pods=1, gpus=4, queue="team", *, priority=None, at_least=None, limit=None, **spec):
    labels = {"queue-name": queue, "priority-class": priority, "max-exec-time-seconds": limit}
    spec = {"suspend": True, "parallelism": pods, "completions": pods, "template": {"spec": pod_spec(gpus)}, **spec}
    made = _object("batch/v1", "Job", name, spec=spec)
    made["metadata"]["labels"] = {f"kueue.x-k8s.io/{key}": str(value) for key, value in labels.items() if value}
    if at_least:
        made["metadata"]["annotations"] = {"kueue.x-k8s.io/job-min-parallelism": str(at_least)}
    return made


def workload(name, gpus=4, queue="team"):
    """As an integration for another kind of job would make it."""
    pod_sets = [{"name": "main", "count": 1, "template": {"spec": pod_spec(gpus)}}]
    return _object(V1BETA2, "Workload", name, spec={"queueName": queue, "podSets": pod_sets})


def settings(**fields):
    return {"apiVersion": "bayplan.dev/v1alpha1", "kind": "Settings", **fields}


def kueue_configuration(**fields):
    return {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", **fields}
