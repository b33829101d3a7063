"""The labels and annotations by which jobs and pods speak to Kueue."""

import re
from collections.abc import Mapping

from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Meta

QUEUE = "kueue.x-k8s.io/queue-name"
PRIORITY_CLASS = "kueue.x-k8s.io/priority-class"
TIME_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
JOB_UID = "kueue.x-k8s.io/job-uid"
POD_SET = "kueue.x-k8s.io/podset"
CLUSTER_QUEUE = "kueue.x-k8s.io/cluster-queue-name"
LOCAL_QUEUE = "kueue.x-k8s.io/local-queue-name"
WORKLOAD = "kueue.x-k8s.io/workload"
PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
ELASTIC = "kueue.x-k8s.io/elastic-job"
GATED_BY = "kueue.x-k8s.io/admission-gated-by"
ORIGIN = "kueue.x-k8s.io/multikueue-origin"  # on what a manager cluster has made on a worker

NOT_HONOURED = {
    "kueue.x-k8s.io/priority-boost": "it keeps the priority of its class",
    "kueue.x-k8s.io/wait-for-pods-ready": "the timeouts of waitForPodsReady hold for every job",
    "kueue.x-k8s.io/pod-group-max-not-ready-count": "every pod must be ready",
}
"""The annotations of Kueue's alpha features, and what happens instead."""


def prebuilt_name(meta: Meta) -> str:
    """The name of a Workload that was made for the job by someone else."""
    return meta.annotations.get(PREBUILT) or meta.labels.get(PREBUILT, "")


def is_elastic(meta: Meta) -> bool:
    return meta.annotations.get(ELASTIC) == "true"


def queue_labels(cluster_queue: str, local_queue: str) -> dict[str, str]:
    """For an admitted job's pods. A name that Kueue would not put in a label, or that cannot be one, is left out."""
    found = {CLUSTER_QUEUE: cluster_queue} if re.fullmatch(r"[-a-z0-9]{1,63}", cluster_queue) else {}
    return found | ({LOCAL_QUEUE: local_queue} if 0 < len(local_queue) <= 63 else {})


_INTEGER = re.compile(r"\+?\d{1,10}", re.ASCII)


def positive_integer(values: Mapping[str, str], key: str, field: str) -> int | None:
    if key not in values:
        return None
    if not _INTEGER.fullmatch(values[key]) or not 0 < int(values[key]) < 2**31:
        raise FieldError(f"{field}[{key}]", f"must be a whole number above 0, not {values[key]!r}")
    return int(values[key])
