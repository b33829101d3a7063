"""A node's NUMA state as a shared value, which remembers its verdict on each pod shape."""

from functools import lru_cache
from typing import TypeAlias

from msgspec import Struct, structs

from bayplan.model.numa import Holding, Machine, Policies, TopologyPolicy, Usage
from bayplan.model.pod import Container, Shape
from bayplan.model.refusals import Code, Refusal
from bayplan.plugins.numa.bitsets import bitset
from bayplan.plugins.numa.errors import AdmissionError, TopologyAffinityError
from bayplan.plugins.numa.kubelet import Admitted, Kubelet, Rejected

_VERDICTS_PER_STATE = 256


class Fit(Struct, frozen=True, gc=False):
    aligned: bool = True  # on as few NUMA nodes as it could be
    spares_zones: bool = True  # it leaves every unused NUMA node unused

    @property
    def score(self) -> int:
        """From 0 to `BEST_SCORE`; higher is better."""
        return 2 * self.aligned + self.spares_zones


Verdict: TypeAlias = Fit | Refusal
UNCONCERNED = Fit()
BEST_SCORE = UNCONCERNED.score


class State:
    """Get one from `state_of`, so that nodes in the same state share their verdicts."""

    __slots__ = ("kubelet", "usage", "verdicts")

    def __init__(self, kubelet: Kubelet, usage: Usage) -> None:
        self.kubelet = kubelet
        self.usage = usage
        self.verdicts: dict[Shape, Verdict] = {}

    def admit(self, shape: Shape) -> Admitted | Rejected:
        return _admit(self.kubelet, self.usage, shape.containers, shape.pinnable)

    def judge(self, shape: Shape) -> Verdict:
        if (verdict := self.verdicts.get(shape)) is None:
            if len(self.verdicts) >= _VERDICTS_PER_STATE:
                del self.verdicts[next(iter(self.verdicts))]
            verdict = self.verdicts[shape] = self._verdict(shape)
        return verdict

    def _verdict(self, shape: Shape) -> Verdict:
        kubelet = self.kubelet
        if not kubelet.serves(shape):
            return UNCONCERNED
        outcome = self.admit(shape)
        if isinstance(outcome, Rejected):
            on_empty = _admit(kubelet, kubelet.idle, shape.containers, shape.pinnable)
            return _refusal(outcome.error, preemptible=isinstance(on_empty, Admitted))
        used = kubelet.zones_of(Holding(self.usage.cpus, self.usage.devices))
        used |= bitset(index for index, zone in enumerate(self.usage.memory) if zone.blocks)
        return Fit(outcome.aligned, spares_zones=not kubelet.zones_of(outcome.holding) & ~used)


def kubelet_of(machine: Machine, policies: Policies) -> Kubelet:
    """One shared `Kubelet` for all machines that decide alike, though their memory differs by a few pages."""
    weighs_distance = policies.prefer_closest and policies.topology is not TopologyPolicy.SINGLE_NUMA_NODE
    zones = (structs.replace(z, memory=(), distances=z.distances if weighs_distance else ()) for z in machine.zones)
    return _kubelet(structs.replace(machine, zones=tuple(zones)), policies)


_kubelet = lru_cache(maxsize=1024)(Kubelet)
state_of = lru_cache(maxsize=8192)(State)


@lru_cache(maxsize=8192)
def _admit(kubelet: Kubelet, usage: Usage, containers: tuple[Container, ...], pinnable: bool) -> Admitted | Rejected:
    return kubelet.admit(usage, containers, pinnable)


def _refusal(error: AdmissionError, *, preemptible: bool) -> Refusal:
    if isinstance(error, TopologyAffinityError) and error.widths == (1,):
        need = error.needs[0]
        if (most := max(need.free)) < need.amount:
            return Refusal(Code.NUMA, need.resource, need.amount, most, 1, zones=need.free, preemptible=preemptible)
    return Refusal(Code.KUBELET, f"{error.reason}: {error}", count=1, preemptible=preemptible)
