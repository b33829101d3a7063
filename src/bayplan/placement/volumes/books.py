"""Who has which volume."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Self

from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Code, Refusal


class Volumes:
    """A `Supply` that knows no volume, so a pod that asks for one fits no node."""

    def set_node(self, name: str, node: Node | None) -> None:
        pass

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.volumes)

    def accepted(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        return iter(())

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        return [Refusal(Code.VOLUME_CLAIM, pod.volumes[0].name, count=len(nodes))]

    def enter(self, ticket: Hashable, pod: Pod, node: str, token: object, *, bound: bool) -> None:
        pass

    def leave(self, ticket: Hashable) -> object:
        return None

    def emptied(self) -> Self:
        return self

    def copy(self) -> Self:
        return self
