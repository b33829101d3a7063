"""Volcano's queues, compiled to a tree of bounded queues."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from bayplan.frontends.volcano.keys import DEFAULT_QUEUE, ROOT_QUEUE
from bayplan.frontends.volcano.queues import VolcanoQueue
from bayplan.frontends.volcano.scheduler_conf import SchedulerConf
from bayplan.model.bounds import QueueBounds, Victims
from bayplan.model.quantity import PODS, amounts
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Meta

DEEPEST = 64


class Hierarchy:
    """`root` and `default` always exist, since Volcano's scheduler would make them.

    A queue that its parents do not lead from to the root hangs under the root, and admits nothing.
    """

    def __init__(self, declared: Mapping[str, VolcanoQueue], conf: SchedulerConf | None) -> None:
        self.queues = {name: VolcanoQueue(Meta(name)) for name in (ROOT_QUEUE, DEFAULT_QUEUE)} | dict(declared)
        deserving = any(queue.deserved for name, queue in declared.items() if name != ROOT_QUEUE)
        self.conf = conf or SchedulerConf(Meta(), deserving, Victims.GANGS if deserving else Victims.NONE)
        self.paths: dict[str, tuple[str, ...]] = {ROOT_QUEUE: (ROOT_QUEUE,)}  # each from the queue up to the root
        self.children: dict[str, list[str]] = {name: [] for name in self.queues}
        self.inactive: dict[str, str] = {}  # why a queue admits nothing
        for name in sorted(self.queues.keys() - {ROOT_QUEUE}):
            path, flaw = self._lineage(name)
            self.paths[name] = (name, ROOT_QUEUE) if flaw else path
            self.children[self.paths[name][1]].append(name)
            if why := flaw or next(filter(None, (self._fault(above, name) for above in path)), ""):
                self.inactive[name] = why

    def _lineage(self, name: str) -> tuple[tuple[str, ...], str]:
        path = [name]
        while path[-1] != ROOT_QUEUE:
            if (parent := self.queues[path[-1]].parent) not in self.queues:
                return (), f"the parent of {path[-1]}, Queue {parent}, does not exist"
            if parent in path:
                return (), f"parents form a cycle: {' -> '.join((*path, parent))}"
            if len(path) > DEEPEST:
                return (), f"queues are nested more than {DEEPEST} deep"
            path.append(parent)
        return tuple(path), ""

    def _fault(self, name: str, asked: str) -> str:
        queue = self.queues[name]
        why = queue.problem or next((str(each) for each in queue.unhonoured if each.required), "")
        why = why or (queue.state and f"its state is {queue.state}")
        return f"it is under Queue {name}: {why}" if why and name != asked else why

    def refusal(self, name: str) -> Refusal | None:
        """Why nothing new may start in the queue."""
        if name not in self.queues:
            return Refusal(Code.MISSING, f"Queue {name}")
        if self.children[name] or name == ROOT_QUEUE:
            return Refusal(Code.INVALID, f"Queue {name} is a parent, and work runs only in leaf queues")
        if why := self.inactive.get(name):
            return Refusal(Code.QUEUE_INACTIVE, why, where=f"Queue {name}")
        return None

    def walk(self, name: str = ROOT_QUEUE) -> Iterator[str]:
        """Depth first."""
        yield name
        for child in self.children[name]:
            yield from self.walk(child)

    def bounds(self, capacity: Mapping[str, int], in_use: Collection[str]) -> dict[str, QueueBounds]:
        """Parents first. `capacity` is that of all nodes, and `in_use` the queues that have unfinished work."""
        busy = {above for name in in_use for above in self.paths.get(name, ())}
        root = self.queues[ROOT_QUEUE].capability
        whole = _least({name: size for name, size in capacity.items() if size and name != PODS}, root)
        found = {ROOT_QUEUE: QueueBounds(amounts(root))}
        reach, shares = {ROOT_QUEUE: whole}, {ROOT_QUEUE: whole}  # the most that each can get, and what it is owed
        for parent in self.walk():
            children = [self.queues[name] for name in self.children[parent]]
            maxima = _maxima(children, reach[parent])
            if self.conf.by_deserved:
                owed = [queue.deserved for queue in children]
            else:
                owed = _by_weight(children, maxima, shares[parent], busy)
            for queue, maximum, share in zip(children, maxima, owed, strict=True):
                name = queue.metadata.name
                reach[name] = _least(reach[parent], maximum)
                share = {resource: min(amount, maximum.get(resource, amount)) for resource, amount in share.items()}
                shares[name] = share | {r: max(kept, share.get(r, 0)) for r, kept in queue.guarantee.items()}
                found[name] = self._bounds(queue, maximum, shares[name])
        return found

    def _bounds(self, queue: VolcanoQueue, maximum: Mapping[str, int], share: Mapping[str, int]) -> QueueBounds:
        """Only a leaf's priority counts, and its jobs' priorities count only within it."""
        leaf, conf = not self.children[queue.metadata.name], self.conf
        return QueueBounds(
            amounts(maximum),
            amounts(share),
            offset=queue.priority if leaf else 0,
            priority_fence=leaf,
            preemption_disabled=not queue.reclaimable,
            preemption_delay=0 if conf.reclaim or conf.preempt else None,
            reclaims=conf.reclaim,
            preempts=conf.preempt,
            floor=amounts(queue.guarantee),
        )


def _least(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {**first} | {name: min(amount, first.get(name, amount)) for name, amount in second.items()}


def _maxima(siblings: Sequence[VolcanoQueue], reach: Mapping[str, int]) -> list[dict[str, int]]:
    """Each one's capability, lowered so that it leaves the others their guarantees out of their parent's `reach`."""
    guaranteed = sum((Counter(queue.guarantee) for queue in siblings), Counter[str]())
    found = []
    for queue in siblings:
        own = Counter(queue.guarantee)
        left = {name: max(0, reach[name] - guaranteed[name]) + own[name] for name in guaranteed - own if name in reach}
        found.append(_least(queue.capability, left))
    return found


def _by_weight(
    siblings: Sequence[VolcanoQueue], maxima: Sequence[Mapping[str, int]], whole: Mapping[str, int], busy: set[str]
) -> list[dict[str, int]]:
    """Busy queues split `whole`, and what a maximum cuts off goes to the rest. An idle one gets a newcomer's part."""
    shares: list[dict[str, int]] = [{} for _ in siblings]
    sharing = [index for index, queue in enumerate(siblings) if queue.metadata.name in busy]
    all_weights = sum(siblings[index].weight for index in sharing)
    for resource, size in whole.items():
        for share, queue in zip(shares, siblings, strict=True):
            share[resource] = -(-size * queue.weight // (all_weights + queue.weight))
        left, weights = size, all_weights
        for _, index in sorted(
            (maxima[index].get(resource, size) / siblings[index].weight, index) for index in sharing
        ):
            weight, most = siblings[index].weight, maxima[index].get(resource, size)
            shares[index][resource] = min(most, -(-left * weight // weights))
            if most * weights < left * weight:
                left, weights = left - most, weights - weight
    return shares
