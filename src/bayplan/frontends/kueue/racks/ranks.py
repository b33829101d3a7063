"""A pod's rank in its pod set, from the labels that its controller gives it."""

from bayplan.frontends.kueue.racks.requests import TopologyRequest
from bayplan.objects.meta import Meta

_COMPLETION = "batch.kubernetes.io/job-completion-index"
_WORKER = "leaderworkerset.sigs.k8s.io/worker-index"
_INDEXES = (
    "kueue.x-k8s.io/pod-group-pod-index",
    _COMPLETION,
    "training.kubeflow.org/replica-index",
    _WORKER,
    "apps.kubernetes.io/pod-index",
)
_NAMES_INDEX = "kueue.x-k8s.io/pod-group-pod-index-label"
_OFFSET = "kueue.x-k8s.io/pod-index-offset"
_JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_JOBS = "jobset.sigs.k8s.io/replicatedjob-replicas"
_GROUP_SIZE = "leaderworkerset.sigs.k8s.io/size"


def rank_of(pod: Meta, pods: int, request: TopologyRequest | None = None) -> int | None:
    """`pods` is the size of its set."""

    def number(key: str | None) -> int | None:
        text = pod.labels.get(key or "") or pod.annotations.get(key or "", "")
        return int(text) if text.isdecimal() and len(text) < 10 else None

    request = request or TopologyRequest()
    keys = (request.pod_index_label, pod.annotations.get(_NAMES_INDEX), *_INDEXES)
    if (index := next((found for found in map(number, keys) if found is not None), None)) is None:
        return None
    leader_apart = number(_WORKER) is not None and number(_GROUP_SIZE) == pods + 1
    parts = request.sub_group_count or number(_JOBS) or 1
    part = number(request.sub_group_index_label or _JOB_INDEX) or 0
    return part * (pods // parts) + index - (number(_OFFSET) or leader_apart)
