"""Pods that an operator makes beyond those that its job is charged for. The job asks its queue for them as it runs."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Subject
from bayplan.frontends.kueue.workloads import MOST_PODS, PodSetSpec, StoredWorkload
from bayplan.model.clock import SECOND, Millis

DECLARED = "bayplan.dev/declared-counts"
"""On a Workload that has grown so: the counts of its pod sets as its job declares them, such as "1,4"."""

_SETTLE = 5 * SECOND  # a pod's successor may be seen before its end is


def declared(stored: StoredWorkload) -> Sequence[PodSetSpec] | None:
    """None unless it has grown."""
    counts, pod_sets = stored.metadata.annotations.get(DECLARED, "").split(","), stored.spec.pod_sets
    if len(counts) != len(pod_sets) or not all(each.isascii() and each.isdigit() and len(each) < 9 for each in counts):
        return None
    return [replace(each, count=int(count)) for each, count in zip(pod_sets, counts, strict=True)]


def spell_declared(stored: StoredWorkload) -> str:
    return ",".join(str(each.count) for each in declared(stored) or stored.spec.pod_sets)


class Surplus:
    """Lives as long as one admission."""

    def __init__(self) -> None:
        self._since: Millis | None = None

    def wanted(self, context: Context, job: Subject, stored: StoredWorkload, live: Counter[int]) -> list[int] | None:
        """By pod set, how many pods it should be charged for. None while its own counts have always been enough."""
        counts, first = stored.counts, declared(stored)
        beyond = any(pods > counts[index] for index, pods in live.items()) and live.total() <= MOST_PODS
        self._since = (self._since or context.now) if beyond else None
        grows = self._since is not None and context.reached(job, self._since + _SETTLE)
        if not (grows or first):
            return None
        own = (each.count - done for each, done in zip(first or stored.spec.pod_sets, stored.reclaimable, strict=True))
        return [
            max(min(count, least), live[index] if grows else min(count, live[index]))
            for index, (count, least) in enumerate(zip(counts, own, strict=True))
        ]
