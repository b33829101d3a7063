"""What pods take besides a node's own resources: volumes and devices."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Protocol, Self

from msgspec.structs import replace

from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal


def nearest_misses(refusals: Iterable[Refusal]) -> list[Refusal]:
    """From one for each node, the nearest miss of each sort, with how many nodes are of that sort."""
    alike: dict[tuple[str, str], list[Refusal]] = {}
    for refusal in refusals:
        alike.setdefault((refusal.cause, refusal.subject), []).append(refusal)
    nearest = (
        replace(max(found, key=lambda each: (each.preemptible, each.available)), count=len(found))
        for found in alike.values()
    )
    return sorted(nearest, key=lambda each: (not each.preemptible, -each.count))


class Supply(Protocol):
    """The books of one such thing.

    What an allocation takes is settled when it enters, so a gang's pods never collide.
    """

    def set_node(self, name: str, node: Node | None) -> None: ...

    def concerns(self, pod: Pod) -> bool:
        """Asked of every pod, so it must be quick. If not, nothing else is asked about that pod but `leave`."""

    def accepted(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        """Lazily, and in the order given."""

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        """Why some of these nodes, which pass every other filter, are not accepted. The most telling comes first."""

    def enter(self, ticket: Hashable, pod: Pod, node: str, token: object, *, bound: bool) -> None:
        """Refuses nothing. A real pod's ticket is its uid. With a token from `leave`, it takes just what it had."""

    def leave(self, ticket: Hashable) -> object:
        """Frees what only that allocation had. None if it had nothing."""

    def emptied(self) -> Self:
        """As if every pod had ended. It may be shared between calls, as whoever adds to it undoes that."""

    def copy(self) -> Self: ...
