"""Pods that name one group: they are admitted and evicted together, and each shape among them is a pod set."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.workloads import PodSetSpec, StoredWorkload
from bayplan.jobs import pod_marks as marks
from bayplan.jobs.base import Expected, Outcome, Related, reference
from bayplan.jobs.pod import Member, PodsJob
from bayplan.model.refusals import Code, Refusal
from bayplan.objects import kinds
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Meta
from bayplan.objects.strict import SUBDOMAIN

IS_GROUP = "kueue.x-k8s.io/is-group-workload"
SUCCEEDED = "bayplan.dev/succeeded"  # on a Workload: by pod set, the ends of the uids of its pods that have
MOST_ROLES = 18  # the most pod sets that a Workload may have

_MOST_NOTED = 3000  # pods, so that the plan fits beside them; past that only their number is stored


def group_name(pod: Meta) -> str:
    return pod.annotations.get(marks.GROUP) or pod.labels.get(marks.GROUP, "")


def _noted(annotations: Mapping[str, str]) -> dict[str, set[str]]:
    try:
        return msgspec.json.decode(annotations.get(SUCCEEDED, "{}"), type=dict[str, set[str]])
    except msgspec.DecodeError:
        return {}


class PodGroup(PodsJob):
    def __init__(self, members: Sequence[Member], stored: StoredWorkload | None = None) -> None:
        """No finalizer keeps a pod that has succeeded, so its unfinished Workload remembers those."""
        first = min(members, key=lambda member: (not member.live, member.age))
        super().__init__(first.metadata, members)
        self._first = first
        self._fast = first.metadata.annotations.get(marks.FAST) == "true"
        self._serving = first.metadata.annotations.get(marks.SERVING) == "true"
        self._counted = [each for each in self.members if each.live or (each.done and not self._serving)]
        self._stored = stored
        self._succeeded = _noted(stored.metadata.annotations) if stored else {}
        for each in (each for each in self._counted if each.done):
            self._succeeded.setdefault(each.role, set()).add(each.metadata.uid[-12:])
        self._done = Counter({role: len(uids) for role, uids in self._succeeded.items()})
        if stored:
            self._done |= Counter(dict(zip((s.name for s in stored.spec.pod_sets), stored.reclaimable, strict=True)))
        self._present = self._done.total() + sum(each.live for each in self._counted)

    @property
    def unnoted(self) -> str:
        """The new value of SUCCEEDED, if its Workload needs one."""
        stored, succeeded = self._stored, self._succeeded
        if not stored or self._done.total() > _MOST_NOTED or succeeded == _noted(stored.metadata.annotations):
            return ""
        return msgspec.json.encode({role: sorted(uids) for role, uids in succeeded.items()}).decode()

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        """A failed pod's allocation is kept, though nobody may mean to replace it."""
        live = Counter(each.role for each in self._counted if each.live)
        pairs = zip(asked, self.pods_left(asked) or [each.count for each in asked], strict=True)
        return [Expected(count, count if self._fast else min(count, live[each.name])) for each, count in pairs]

    @property
    def has_ended_pods(self) -> bool:
        return bool(self._done) or any(member.facts.finished for member in self.members)

    @cached_property
    def obstacle(self) -> Refusal | None:
        name = self.workload_name
        try:
            self._check()
        except FieldError as error:
            return Refusal(Code.INVALID, f"pod group {name}: {error}")
        if self._present < (1 if self._fast else self._total):
            return Refusal(Code.GANG_INCOMPLETE, f"pod group {name}", self._total, self._present)
        if self.outcome:
            return Refusal(Code.INVALID, f"pod group {name} has finished; delete its pods, or use another name")
        return super().obstacle

    @cached_property
    def _total(self) -> int:
        """0 if it is missing or bad, which `obstacle` reports."""
        try:
            return labels.positive_integer(self.metadata.annotations, marks.TOTAL, "") or 0
        except FieldError:
            return 0

    def _check(self) -> None:
        if len(self.workload_name) > 253 or not re.fullmatch(SUBDOMAIN, self.workload_name):
            raise FieldError(marks.GROUP, "must be a valid object name, in lower case")
        if not labels.positive_integer(self.metadata.annotations, marks.TOTAL, "metadata.annotations"):
            raise FieldError(f"metadata.annotations[{marks.TOTAL}]", "is required")
        first = self.metadata
        for other in (member.metadata for member in self._counted):
            if first.labels.get(labels.QUEUE) != other.labels.get(labels.QUEUE):
                raise FieldError(labels.QUEUE, f"differs between the pods {first.name} and {other.name}")
            if first.annotations.get(marks.TOTAL) != other.annotations.get(marks.TOTAL):
                raise FieldError(marks.TOTAL, f"differs between the pods {first.name} and {other.name}")
        if len(self._pod_sets) > MOST_ROLES:
            raise FieldError("", f"its pods have {len(self._pod_sets)} different shapes; the limit is {MOST_ROLES}")

    @cached_property
    def _pod_sets(self) -> tuple[PodSetSpec, ...]:
        if self._stored and self._present > len(self._counted):
            return self._stored.spec.pod_sets
        if self._fast or not (chosen := self._counted[: self._total]):
            return (PodSetSpec(self._first.role, self._total, self._first.template),)
        samples = {member.role: member.template for member in reversed(chosen)}
        counts = Counter(member.role for member in chosen)
        return tuple(PodSetSpec(role, counts[role], samples[role]) for role in sorted(counts))

    def role_of(self, member: Member) -> str:
        return member.role

    def pods_left(self, asked: Sequence[PodSetSpec]) -> Sequence[int] | None:
        done = self._done
        return [max(0, each.count - done[each.name]) for each in asked] if done else None

    @property
    def outcome(self) -> Outcome | None:
        if self._serving or not self._total or self.active:  # its total can be edited
            return None
        done = self._done.total()
        message = f"Pods succeeded: {done}/{self._total}."
        if done >= self._total:
            return Outcome("Succeeded", message)
        # Unless a pod says otherwise, one that failed may yet be replaced.
        final = any(member.metadata.annotations.get(marks.RETRIABLE) == "false" for member in self.members)
        return Outcome("Failed", message) if final and all(each.facts.finished for each in self.members) else None

    @property
    def workload_name(self) -> str:
        return group_name(self.metadata)

    @property
    def workload_metadata(self) -> Json:
        owners = [reference(kinds.POD, member.metadata) for member in self._counted]
        return {"annotations": {IS_GROUP: "true"}, "ownerReferences": owners}
