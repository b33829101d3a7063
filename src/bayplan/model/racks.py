"""How close together a pod set's pods must be. A level is a node label, and a domain is the nodes that share one."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.queues import Flavor

HOSTNAME = "kubernetes.io/hostname"


class Slice(Struct, frozen=True, gc=False):
    """Each run of `size` ranks stays in one domain of `level`."""

    level: str
    size: int


class Closeness(Struct, frozen=True, gc=False):
    level: str = ""  # all the pods go in one domain of it; empty: anywhere
    required: bool = False  # or else wider levels are tried in turn
    slices: tuple[Slice, ...] = ()  # from the widest in; each size divides the one before
    group: str = ""  # the pod sets that have this name share their domain
    levels: tuple[str, ...] = ()  # all that there are, from the widest down; a flavor's replace these
    beside: tuple[str, ...] = ()  # a node for each pod of the set that already has one

    @property
    def named(self) -> tuple[str, ...]:
        """The levels that it speaks of, from the widest down."""
        return tuple(dict.fromkeys(filter(None, (self.level, *(each.level for each in self.slices)))))

    @property
    def binding(self) -> bool:
        """Whether it can keep out a gang that the nodes have room for."""
        return self.required or bool(self.slices)


def closeness_on(asked: Closeness | None, flavors: Iterable[Flavor]) -> Closeness | None:
    """With its levels filled in. None where there is nothing to keep to."""
    for flavor in flavors:
        if flavor.levels:
            asked = asked or Closeness()
            if set(asked.named) <= set(flavor.levels):  # a Topology can change under an admitted job
                return replace(asked, levels=flavor.levels)
    if not asked or not (asked.levels or asked.named):
        return None
    return asked if asked.levels and set(asked.named) <= set(asked.levels) else replace(asked, levels=asked.named)


class Rule(StrEnum):
    """The causes of `Code.TOPOLOGY`. Comments say what `Refusal`'s fields hold."""

    DOMAIN = "Domain"  # subject: resource; needed; available: in the nearest miss; where: level=domain
    SLICES = "Slices"  # needed, available: slices; count: their size; subject: their level; where: level=domain, or ""
    UNLABELLED = "Unlabelled"  # subject: a level; count: nodes
    NO_TOPOLOGY = "NoTopology"
    NO_LEVEL = "NoLevel"  # subject: the level; where: the topology
    LEVEL_ORDER = "LevelOrder"  # subject: the level of a slice; where: the narrower level that it should be in
    ONLY_ON_REQUEST = "OnlyOnRequest"  # where: the topology
    TWO_TOPOLOGIES = "TwoTopologies"  # where: the other flavor
