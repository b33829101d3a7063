"""What the API server's admission adds to a pod, and what a namespace's ResourceQuota sees of one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from bayplan.model.node import Toleration
from bayplan.model.quantity import Amounts
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import Selector, matches

POD_OBJECTS = "count/pods"
"""Unlike `pods`, it counts finished pods too."""


class AssumedToleration(Toleration, frozen=True, gc=False):
    """A toleration that ExtendedResourceToleration will add. It counts for nodes but, as in Kueue, not for flavors."""


class Rule(StrEnum):
    """The `cause` of a refusal by a ResourceQuota or a LimitRange."""

    USED = "Used"  # subject: the quota's resource; needed; available: what is left; count: the hard limit
    HARD = "Hard"  # as USED, where the hard limit itself is too low
    UNSET = "Unset"  # subject: what a container must set
    MIN = "Min"  # subject: such as "limits.cpu of container main"; needed: its value, or -1; available: the bound
    MAX = "Max"
    RATIO = "Ratio"  # as MIN, both in thousandths
    DEFAULT = "Default"  # subject: why the pod is invalid once it has the range's defaults


class Footprint(Struct, frozen=True, gc=False, cache_hash=True):
    """One pod as ResourceQuotas count it."""

    amounts: Amounts = ()  # by the quota's names, such as "requests.cpu", "limits.memory" and "pods"
    scopes: tuple[tuple[str, str], ...] = ()  # those that it is in, as labels; only PriorityClass has a value
    unset: tuple[tuple[str, str], ...] = ()  # requests and limits that a quota can demand, and a container without
    refusal: Refusal | None = None  # of a template: why the API server would refuse its pods whatever the quotas

    def loosely_written(self) -> "Footprint":
        """Drop an `Invalid` refusal: the templates of a Workload with no job need not be valid pods."""
        invalid = self.refusal and self.refusal.code is Code.INVALID
        return Footprint(self.amounts, self.scopes, self.unset) if invalid else self

    def finished(self) -> "Footprint":
        return Footprint(((POD_OBJECTS, 1),), self.scopes)


class ResourceQuota(Struct, frozen=True):
    key: str  # namespace/name
    hard: dict[str, int] = {}  # only what pods count toward, by the names in `Footprint.amounts`
    scopes: Selector = ()
    used: dict[str, int] = {}  # as its status says
    not_honoured: tuple[str, ...] = ()  # limits that HAMi enforces, and the API server does not

    def covers(self, footprint: Footprint) -> bool:
        return not self.scopes or matches(self.scopes, dict(footprint.scopes))

    def usage(self, pods: Iterable[tuple[Footprint | None, int]]) -> Counter[str]:
        """What these pods, each with its count, would be charged."""
        used: Counter[str] = Counter()
        for footprint, count in pods:
            if footprint and count and self.covers(footprint):
                used.update({name: amount * count for name, amount in footprint.amounts if name in self.hard})
        return used

    def unset_in(self, footprint: Footprint) -> Iterator[Refusal]:
        """A quota on CPU or memory makes every container set that request or limit."""
        for name, container in footprint.unset:
            if name in self.hard:
                yield Refusal(Code.RESOURCE_QUOTA, f"{name} of container {container}", where=self.key, cause=Rule.UNSET)


def resource_of(name: str) -> str:
    """The resource that one of a quota's names is about, which decides its unit."""
    return name.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
