"""Resizing a running job. More pods wait in its queue as a workload of their own, and join it once admitted."""

from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.controllers.job.checks import flavors_of
from bayplan.model.keys import GROWTH
from bayplan.model.pod import Pod
from bayplan.model.quantity import Sums, per_pod
from bayplan.model.refusals import Refusal
from bayplan.model.workload import Admission, PodSet, PodSetAssignment, Workload
from bayplan.scheduler.engine import Engine


class Elastic:
    def __init__(self, engine: Engine, key: str, *, gradual: bool) -> None:
        """`gradual`: it takes as many of the pods that it lacks as there is room for."""
        self._gradual = gradual
        self._engine = engine
        self._key = key + GROWTH
        self._has: list[int] = []
        self._growing: list[int] = []  # the pod sets that the waiting growth is for
        self._granted: list[int] | None = None  # those that the engine has room for, until they are stored
        self.target: Admission | None = None  # what the stored admission should become

    def granted(self) -> None:
        more = dict(zip(self._growing, self._engine.view.runs[self._key].counts, strict=True))
        self._granted = [count + more.get(index, 0) for index, count in enumerate(self._has)]

    @property
    def refusal(self) -> Refusal | None:
        """Why the pods that it would grow by wait, if they do."""
        view = self._engine.view
        verdict = view.why_waiting(self._key)
        if not verdict and (growth := view.pending_workload(self._key)):
            verdict = view.verdict(growth)
        return next(iter(verdict.refusals), None) if verdict else None

    def drop(self) -> None:
        self._engine.release(self._key)
        self._granted = self.target = None

    def sync(
        self, workload: Workload, admission: Admission, wanted: Sequence[int], bound: Sequence[int], *, shrunk: bool
    ) -> None:
        """It shrinks only as its pods go, so the quota that is counted never falls below theirs.

        `shrunk`: it has given up pods to a preemptor, and takes back as many as there is room for.
        """
        view = self._engine.view
        has = [grant.count for grant in admission.grants]
        if self._granted and all(now >= then for now, then in zip(has, self._granted, strict=True)):
            self.drop()  # the gang takes the freed allocations before anything else is decided
        if not self._granted and (part := view.shrinking(workload.key)):
            self.drop()
            if not view.allocations_of(part.workload.key):
                self.target = _resized(workload, admission, part.kept)
            return
        kept = [min(now, max(want, pods)) for now, want, pods in zip(has, wanted, bound, strict=True)]
        sizes = self._granted or kept
        self.target = None if sizes == has else _resized(workload, admission, sizes)
        if self._granted:
            return
        lacking = {index: want - now for index, (want, now) in enumerate(zip(wanted, has, strict=True)) if want > now}
        self._has, self._growing = has, list(lacking)
        in_part = shrunk or self._gradual
        more = tuple(
            replace(each, pod=self._beside(each.pod, index), count=count, minimum=_least(each, count, in_part=in_part))
            for index, each in enumerate(workload.pod_sets)
            if (count := lacking.get(index))
        )
        if more:
            flavors = frozenset(flavors_of(admission))
            self._engine.submit(replace(workload, key=self._key, pod_sets=more, flavors=flavors), requeued=shrunk)
        else:
            self._engine.forget(self._key)

    def _beside(self, pod: Pod, pod_set: int) -> Pod:
        if not pod.topology_constraint:
            return pod
        nodes = self._engine.view.gang(self._key.removesuffix(GROWTH)).plan()[pod_set]
        return replace(pod, topology_constraint=replace(pod.topology_constraint, beside=tuple(sorted(nodes))))


def _least(pod_set: PodSet, lacking: int, *, in_part: bool) -> int:
    topology_constraint = pod_set.pod.topology_constraint
    return 1 if in_part and not (topology_constraint and topology_constraint.slices) else lacking


def _resized(workload: Workload, admission: Admission, sizes: Sequence[int]) -> Admission:
    grants = []
    for pod_set, grant, size in zip(workload.pod_sets, admission.grants, sizes, strict=True):
        paid = Sums({name: per_pod(amount, grant.count) for name, amount in grant.amounts.items() if grant.count})
        # Its plan may have been edited since it was admitted.
        each = {name: max(paid[name], pod_set.charge_in(flavor, name)) for name, flavor in grant.flavors.items()}
        grants.append(PodSetAssignment(size, grant.flavors, {name: each[name] * size for name in grant.flavors}))
    return replace(admission, grants=tuple(grants))
