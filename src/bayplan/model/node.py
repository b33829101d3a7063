"""Nodes, their taints, and pods' tolerations."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from bayplan.model.hami import Registration
from bayplan.model.quantity import Amounts

NOWHERE = "(nowhere)"
"""Where an application's pod runs in a simulation that has no nodes."""


class Effect(StrEnum):
    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


class Taint(Struct, frozen=True, gc=False):
    key: str
    value: str
    effect: Effect

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Struct, frozen=True, gc=False):
    key: str = ""  # empty: every key
    value: str | None = None  # None: every value
    effect: Effect | None = None  # None: every effect

    def tolerates(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.value in (None, taint.value) and self.effect in (None, taint.effect)


def blocking_taint(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps a pod with these tolerations away."""
    for taint in taints:
        if taint.effect is not Effect.PREFER_NO_SCHEDULE and not any(t.tolerates(taint) for t in tolerations):
            return taint
    return None


class Node(Struct, frozen=True, gc=False):
    name: str
    allocatable: Amounts  # with "pods"
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    hami: Registration | None = None  # where it has cards, `allocatable` counts those and not their slices


def relabelled(old: Node, new: Node) -> set[str] | None:
    """The keys of the labels that differ. None if anything else does too."""
    if (old.allocatable, old.taints, old.cordoned, old.hami) != (new.allocatable, new.taints, new.cordoned, new.hami):
        return None
    return {key for key, _ in old.labels.items() ^ new.labels.items()}
