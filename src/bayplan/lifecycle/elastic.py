"""Resizing a running job. More pods wait in its queue as a workload of their own, and join it once admitted."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.engine.engine import Engine
from bayplan.lifecycle.checks import flavors_of
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS
from bayplan.model.workload import Admission, Grant, Workload

SUFFIX = "+"
"""After a job's key, it makes the key of what the job wants to grow by."""


class Elastic:
    def __init__(self, engine: Engine, key: str) -> None:
        self._engine = engine
        self._key = key + SUFFIX
        self._asked: list[int] = []  # the sizes that the waiting growth would give
        self._granted: list[int] | None = None  # those that the engine has room for, until they are stored
        self.target: Admission | None = None  # what the stored admission should become

    def granted(self) -> None:
        self._granted = self._asked

    def drop(self) -> None:
        self._engine.release(self._key)
        self._granted = self.target = None

    def sync(self, workload: Workload, admission: Admission, wanted: Sequence[int], bound: Sequence[int]) -> None:
        """It shrinks only as its pods go, so the quota that is counted never falls below theirs."""
        has = [grant.count for grant in admission.grants]
        if self._granted and all(now >= then for now, then in zip(has, self._granted, strict=True)):
            self.drop()  # the gang takes the freed seats before anything else is decided
        kept = [min(now, max(want, pods)) for now, want, pods in zip(has, wanted, bound, strict=True)]
        sizes = self._granted or kept
        self.target = None if sizes == has else _resized(workload, admission, sizes)
        if self._granted:
            return
        self._asked = [max(pair) for pair in zip(has, wanted, strict=True)]
        more = tuple(
            replace(pod_set, pod=self._beside(pod_set.pod, index), count=size - now, minimum=size - now)
            for index, (pod_set, size, now) in enumerate(zip(workload.pod_sets, self._asked, has, strict=True))
            if size > now
        )
        if more:
            flavors = frozenset(flavors_of(admission))
            self._engine.submit(replace(workload, key=self._key, pod_sets=more, flavors=flavors))
        else:
            self._engine.forget(self._key)

    def _beside(self, pod: Pod, pod_set: int) -> Pod:
        if not pod.closeness:
            return pod
        nodes = self._engine.gang(self._key.removesuffix(SUFFIX)).plan()[pod_set]
        return replace(pod, closeness=replace(pod.closeness, beside=tuple(sorted(nodes))))


def _resized(workload: Workload, admission: Admission, sizes: Sequence[int]) -> Admission:
    grants = []
    for pod_set, grant, size in zip(workload.pod_sets, admission.grants, sizes, strict=True):
        paid = Counter({name: amount // grant.count for name, amount in grant.amounts.items() if grant.count})
        each = paid | Counter({**dict(pod_set.charge), PODS: 1})  # its plan may have been edited since
        grants.append(Grant(size, grant.flavors, {name: each[name] * size for name in grant.flavors}))
    return replace(admission, grants=tuple(grants))
