"""The Topology Manager: each resource says which sets of zones could serve it, and a policy picks one set for all."""

from collections.abc import Callable, Mapping, Sequence
from operator import add, mul, sub
from typing import Protocol

from msgspec import Struct

from bayplan.model.numa import Machine, Policies, TopologyPolicy, ZoneSet
from bayplan.model.pod import Role
from bayplan.plugins.numa.bitsets import members
from bayplan.plugins.numa.errors import Need, TopologyAffinityError

ANYWHERE: ZoneSet = 0


class Hints(Struct, frozen=True):
    """One resource's topology hints. A resource that does not care where it comes from gives none."""

    need: Need
    possible: Sequence[ZoneSet]
    preferred: frozenset[ZoneSet]  # those of them that are as narrow as on an empty machine
    width: int  # how narrow that is


class Affinity(Struct, frozen=True):
    zones: ZoneSet
    preferred: bool


class HintProvider(Protocol):
    """A manager, for the length of one pod's admission. It passes over the resources that are not its own."""

    def hints(self, needs: Mapping[str, int]) -> list[Hints]: ...

    def allocate(self, needs: Mapping[str, int], role: Role, affinity: Affinity) -> None:
        """Serve the pod's next container. Raises AdmissionError."""


def offer(need: Need, possible: Sequence[ZoneSet], width: int) -> Hints:
    return Hints(need, possible, frozenset(zones for zones in possible if zones.bit_count() == width), width)


def decide(machine: Machine, policies: Policies, offers: Sequence[Hints]) -> Affinity:
    """Raises TopologyAffinityError."""
    everywhere = (1 << len(machine.zones)) - 1
    single = policies.topology is TopologyPolicy.SINGLE_NUMA_NODE

    def rank(zones: ZoneSet) -> tuple[int, int, int]:
        return zones.bit_count(), _spread(machine, zones) if policies.prefer_closest and not single else 0, zones

    accepted = [frozenset(z for z in hints.preferred if not single or z.bit_count() == 1) for hints in offers]
    if agreed := frozenset.intersection(*accepted) if offers else {everywhere}:
        best = min(agreed, key=rank)
        return Affinity(ANYWHERE if single and best == everywhere else best, preferred=True)
    if policies.topology is TopologyPolicy.BEST_EFFORT:
        return Affinity(_compromise(offers, everywhere, rank), preferred=False)
    hopeless = [hints for hints, sets in zip(offers, accepted, strict=True) if not sets]
    blamed = hopeless[:1] or offers
    raise TopologyAffinityError(tuple(h.need for h in blamed), tuple(1 if single else h.width for h in blamed))


def _spread(machine: Machine, zones: ZoneSet) -> int:
    """Orders sets of one size as their mean distance does."""
    inside = members(zones)
    return sum(row[b] for a in inside if (row := machine.zones[a].distances) for b in inside)


def _compromise(offers: Sequence[Hints], everywhere: ZoneSet, rank: Callable[[ZoneSet], tuple[int, ...]]) -> ZoneSet:
    """The overlap that comes nearest, from below, to the width that the most demanding resource needs."""
    families = [hints.possible for hints in offers if hints.possible]
    overlaps = _overlaps(families, everywhere) if families else []
    if not overlaps:
        return everywhere
    target = max(min(zones.bit_count() for zones in family) for family in families)
    widths = {zones.bit_count() for zones in overlaps}
    width = max((w for w in widths if w <= target), default=min(widths))
    return min((zones for zones in overlaps if zones.bit_count() == width), key=rank)


def _overlaps(families: Sequence[Sequence[ZoneSet]], everywhere: ZoneSet) -> list[ZoneSet]:
    """Every non-empty intersection of one set from each family.

    The kubelet tries each combination. Counting is cheaper: the combinations whose intersection contains S are the
    product of each family's supersets of S, and inclusion-exclusion turns "contains S" into "is S".
    """
    combinations = [1] * (everywhere + 1)
    for family in families:
        present = [0] * (everywhere + 1)
        for zones in family:
            present[zones] = 1
        combinations = list(map(mul, combinations, _fold_supersets(present, add)))
    return [zones for zones, count in enumerate(_fold_supersets(combinations, sub)) if count and zones]


def _fold_supersets(values: list[int], fold: Callable[[int, int], int]) -> list[int]:
    # Each round folds along the lowest bit and rotates it to the top, so the order is back after the last.
    for _ in range(len(values).bit_length() - 1):
        without, including = values[::2], values[1::2]
        values = [*map(fold, without, including), *including]
    return values
