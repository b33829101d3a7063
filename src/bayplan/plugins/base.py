"""The interface of a node plugin: something that a pod needs of a node beyond its resource totals.

The methods are named after kube-scheduler's extension points. PreBind makes writes, so it is a controller's work: see
`controllers/pod/preparer.py`.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from msgspec.structs import replace

from bayplan.model.cards import Card, CardDemand, CardRequest, DriverDevices, FreeCards
from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Encoded, Kind, Right


class PlacedPod(Protocol):
    """What a plugin may read of the scheduler's `Allocation`."""

    id: Hashable  # a real pod's is its uid
    pod: Pod
    node: str
    uid: str | None  # None while the room is held for a pod that does not exist yet
    bound: bool
    started: bool


class Wording(NamedTuple):
    sentence: Callable[[Refusal], str]
    remedy: Callable[[Refusal], str | None]


class Plugin:
    """A filter needs `concerns`, `filter`, `refusals` and `wording`, and `set_node` if it reads nodes."""

    readers: ClassVar[Mapping[Kind, Callable[[Encoded], Any]]] = {}  # the kinds that are watched for it
    writes: ClassVar[tuple[Right, ...]] = ()  # the rights that its preparer needs
    wording: ClassVar[Mapping[Code, Wording]] = {}  # of its refusals
    node_labels: ClassVar[tuple[str, ...]] = ()  # the keys that it reads: a change to one retries pending workloads
    scores: ClassVar[bool] = False  # it chooses among equally ranked nodes, in `best`
    node_local: ClassVar[bool] = True  # no pod on one node changes its verdict on another
    exhausted: ClassVar[tuple[str, ...]] = ()  # the causes of refusals which say that pods have used something up
    has_cards: ClassVar[bool] = False  # it hands out GPUs: see `free_cards`, `card_demand` and `changed_cards`
    changed_cards: set[str]  # the nodes whose free cards have changed with no pod coming or going; the packer clears it

    # Of a plugin that `has_cards`: the NUMA nodes to which a node's kubelet would pin a pod. `Plugins` sets it.
    pinned_to: Callable[[Pod, str], Collection[int]]

    def set_node(self, name: str, node: Node | None) -> None:
        """A node has come or changed, or with None gone."""

    def adopt(self, node: str, present: Iterable[PlacedPod]) -> None:
        """After `set_node`, with the node's allocations: for a plugin that tracks pods only on some nodes."""

    def extend(self, node: Node) -> Node:
        """The node with any allocatable resources that this plugin provides."""
        return node

    def concerns(self, pod: Pod) -> bool:
        """PreFilter: whether it might refuse the pod a node. Asked of every pod, so it must be quick."""
        raise NotImplementedError

    def filter(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        """Filter: the nodes that can take the pod, lazily and in the order given."""
        raise NotImplementedError

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        """Why `filter` drops some of these nodes, which pass all earlier filters. The nearest miss comes first."""
        raise NotImplementedError

    def gives_up(self, pod: Pod, nodes: Sequence[str]) -> bool:
        """Whether its search ran out of steps on one of the nodes, so that a refusal proves nothing."""
        return False

    def best(self, pod: Pod, nodes: Iterable[str]) -> str | None:
        """Filter and Score: its choice among nodes that are given best first."""
        return next(self.filter(pod, nodes), None)

    def state_of(self, pods: Sequence[Pod], node: str) -> Hashable:
        """Of a `node_local` plugin: equal for nodes where it would judge these pods alike, in any number."""
        return node

    def notes(self, pod: Pod) -> Iterable[str]:
        """A sentence for each annotation or setting that bears on the pod, and that this plugin does not honour."""
        return ()

    def cards(self, node: str, *, holders: bool = True) -> Sequence[Card]:
        """The node's GPUs that this plugin hands out, with the shares that are held. `holders` says by whom."""
        return ()

    def other_devices(self, node: str) -> Sequence[DriverDevices]:
        """For reports: what else it hands out on the node."""
        return ()

    def card_request(self, pod: Pod) -> CardRequest | None:
        """For quota and usage: what the pod asks for, if its extended resources describe shares of these cards."""
        return None

    def free_cards(self, node: str) -> FreeCards | None:
        """For the packer, which asks after each change to the node, so it must be quick."""
        return None

    def card_demand(self, pod: Pod, node: str) -> CardDemand | None:
        """For the packer: what the pod takes of this node's kind of card, whatever is in use.

        Nodes are ranked as if `reserve` then gave it the fullest cards that have room. `filter` has the last word.
        """
        return None

    def reserve(self, alloc: PlacedPod, token: object) -> None:
        """Reserve: take the pod's share, so that a gang's pods never collide. Called for every pod; never refuses.

        With a token from `unreserve`, it takes exactly what the allocation had.
        """

    def unreserve(self, alloc: PlacedPod) -> object:
        """Unreserve: free the pod's share, and return a token for an exact undo. None if it had nothing."""
        return None

    def update(self, old: PlacedPod, new: PlacedPod) -> None:
        """A bound pod has changed, and keeps its share."""
        self.reserve(new, self.unreserve(old))

    def emptied(self) -> Self:
        """As if every pod had ended. It may be shared between calls, since whoever adds to it undoes that."""
        return self

    def copy(self) -> Self:
        """For a forecast, which changes the copy alone."""
        return self


def nearest_misses(refusals: Iterable[Refusal]) -> list[Refusal]:
    """Sums up one refusal per node: for each cause the nearest miss, with the number of nodes that had that cause."""
    alike: dict[tuple[str, str], list[Refusal]] = {}
    for refusal in refusals:
        alike.setdefault((refusal.cause, refusal.subject), []).append(refusal)
    nearest = (
        replace(max(found, key=lambda each: (each.preemptible, each.available)), count=len(found))
        for found in alike.values()
    )
    return sorted(nearest, key=lambda each: (not each.preemptible, -each.count))
