"""Topology-aware scheduling. A level is a node label, and a domain is the nodes that share one value of it."""

from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct

from bayplan.model.selectors import Labels

HOSTNAME = "kubernetes.io/hostname"

Path: TypeAlias = tuple[str, ...]
"""A domain: its value at each level, from the widest down to its own. Empty for all nodes."""


class Slice(Struct, frozen=True, gc=False):
    """Each run of `size` ranks stays in one domain of `level`."""

    level: str
    size: int


class Exclusive(Struct, frozen=True, gc=False):
    """Each run of `size` ranks has one domain of `level`, which it shares with no other pod that has `label`."""

    level: str
    size: int
    label: str
    values: tuple[str, ...]  # of that label, on the pods of each run in turn; runs with the same value are one
    everywhere: bool = False  # pods of every namespace count, not only those of its own
    peers: Labels = ()  # its pods have these too, and only pods that have them count
    taken: tuple[str, ...] = ()  # a value for each pod of the set that already has a node
    run: str = ""  # the value of the one run that this pod is of; empty for a template


class TopologyConstraint(Struct, frozen=True, gc=False):
    """How close together a pod set's pods must be: Kueue's topology request, with its flavor's levels."""

    level: str = ""  # all the pods go in one domain of it; empty: anywhere
    required: bool = False  # or else wider levels are tried in turn
    slices: tuple[Slice, ...] = ()  # from the widest in; each size divides the one before
    group: str = ""  # the pod sets that have this name share their domain
    topology: tuple[str, ...] = ()  # its flavor's levels, from the widest down
    beside: tuple[str, ...] = ()  # a node for each pod of the set, or of its group, that already has one

    @property
    def named(self) -> tuple[str, ...]:
        """The levels that the request names, from the widest down."""
        return tuple(dict.fromkeys(filter(None, (self.level, *(each.level for each in self.slices)))))

    @property
    def levels(self) -> tuple[str, ...]:
        return self.topology if set(self.named) <= set(self.topology) else self.named

    @property
    def binding(self) -> bool:
        """Whether it is a hard constraint, which can refuse a gang that would otherwise fit."""
        return self.required or bool(self.slices)

    def depth(self, level: str) -> int:
        """The length of a path to a domain of that level."""
        return self.levels.index(level) + 1 if level else 0


class Rule(StrEnum):
    """The causes of `Code.TOPOLOGY` and `Code.FLAVOR_TOPOLOGY`. Comments say what `Refusal`'s fields hold."""

    DOMAIN = "Domain"  # subject: resource; needed; available: in the nearest miss; where: level=domain
    SLICES = "Slices"  # needed, available: slices; count: their size; subject: their level; where: level=domain, or ""
    UNLABELLED = "Unlabelled"  # subject: the levels
    NO_TOPOLOGY = "NoTopology"
    NO_LEVEL = "NoLevel"  # subject: the level; where: the topology
    LEVEL_ORDER = "LevelOrder"  # subject: the level of a slice; where: the narrower level that it should be in
    ONLY_ON_REQUEST = "OnlyOnRequest"  # where: the topology
    TWO_TOPOLOGIES = "TwoTopologies"  # where: the other flavor
