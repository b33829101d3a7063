"""The room that one waiting workload will get, and when."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Leaf
from bayplan.scheduler.cache import World
from bayplan.scheduler.fit.offers import Offer, Search
from bayplan.scheduler.node_cache import Room
from bayplan.scheduler.preemption.unqueued import outranks
from bayplan.scheduler.reservations.fit_bound import Outlook
from bayplan.scheduler.reservations.profile import Future, Thaw
from bayplan.scheduler.transaction import Trial


@dataclass(eq=False)
class Hold:
    workload: Workload
    leaf: Leaf | None
    offer: Offer  # what it will get
    start: Millis
    thaw: Thaw  # what is gone by then
    solitary: bool

    @cached_property
    def pods(self) -> dict[str, list[Pod]]:
        """By node."""
        pods: dict[str, list[Pod]] = {}
        for pod, node in self.offer.seats():
            pods.setdefault(node, []).append(pod)
        return pods

    @cached_property
    def free_but_held(self) -> dict[str, Counter[str]]:
        """On each node, what the holder needs beyond what will be freed there in time."""
        needs = {}
        for node, pods in self.pods.items():
            need = needs[node] = _requests(pods)
            need -= _requests(seat.pod for seat in self.thaw.leaving(node))
        return needs


def _requests(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        for resource, amount in pod.shape.requests:
            total[resource] += amount
    return total


def is_solitary(room: Room, workload: Workload) -> bool:
    """Whether others matter to it only by the quota that they use and the nodes that they share with it."""
    return not workload.caps and all(room.solitary(pod_set.pod) for pod_set in workload.pod_sets)


def soonest_hold(world: World, workload: Workload, leaf: Leaf | None) -> Hold | None:
    """None if it needs what a run with no time limit has: holding then could idle the nodes for ever."""
    thaw, outlook, solitary = Thaw(world.room), Outlook(world, workload, leaf), is_solitary(world.room, workload)
    solitary &= not world.namespace_quotas.bound(workload)
    for run in world.unqueued.placeholders.values():
        if run.deadline is None and outranks(workload, run.workload) and world.exposed(run, workload):
            outlook.vacated(thaw.add_placeholder(run))
    with Trial(world.room) as trial:
        future = Future(trial, whole=not solitary)
        moments = groupby(world.endings, lambda ending: max(world.now, ending[0]))
        for moment, endings in chain([(world.now, ())], moments):
            for _, key in endings:
                outlook.vacated(thaw.add(world.runs[key]))
            if not outlook.has_room:
                continue
            future.free_quota(thaw)
            if not outlook.has_room_and_quota:
                continue
            future.free_nodes(thaw, outlook.nodes)
            if isinstance(offer := Search(world, workload, leaf, preempt=False).run(), Offer):
                return Hold(workload, leaf, offer, moment, thaw, solitary)
    return None
