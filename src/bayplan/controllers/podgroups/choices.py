"""What a waiting group is checked for before the engine sees it: its minResources, and which pods to start with."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from bayplan.controllers.podgroups.members import Member
from bayplan.model.quantity import Amounts
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.scheduler.view import View


def beyond_pods(min_resources: Amounts, gang: Workload) -> Amounts:
    """The minResources that are above the pods' own requests. Finding nodes for the pods proves the others."""
    asked = Counter[str]()
    for each in gang.pod_sets if min_resources else ():
        asked.update({resource: amount * each.count for resource, amount in each.pod.shape.requests})
    return tuple((resource, amount) for resource, amount in min_resources if amount > asked[resource])


def short_of(min_resources: Amounts, view: View) -> Refusal | None:
    if view.boundless:
        return None
    for resource, amount in min_resources:
        if amount > (most := view.capacity.get(resource, 0)):
            return Refusal(Code.MIN_RESOURCES, resource, amount, most)
    for resource, amount in min_resources:
        if amount > (free := view.total_free(resource)):
            return Refusal(Code.MIN_RESOURCES, resource, amount, free, preemptible=True)
    return None


def best_order(
    view: View, waiting: Sequence[Member], gang_of: Callable[[Sequence[Member]], Workload]
) -> dict[Hashable, int]:
    """By likeness, the order in which pods make up the minimum. `waiting` comes oldest first.

    The oldest are tried, then the oldest that some node suits, then the smallest. The first choice that can start now
    is taken, or else the first that ever could.
    """
    samples = {member.likeness: member for member in waiting}
    shapes = {likeness: member.facts.pod.shape for likeness, member in samples.items()}

    def size(likeness: Hashable) -> float:
        return max((n / (view.capacity.get(name) or 1) for name, n in shapes[likeness].requests), default=0)

    hopeless = {likeness: int(view.verdict(member.pod.workload()).never) for likeness, member in samples.items()}
    crowded = {likeness: not view.feasible_nodes(member.facts.pod) for likeness, member in samples.items()}
    by_size = sorted(samples, key=lambda likeness: (hopeless[likeness], size(likeness)))
    ranked = (by_size, sorted(by_size, key=crowded.__getitem__))
    orders = [{}, hopeless, *({likeness: rank for rank, likeness in enumerate(each)} for each in ranked)]
    gangs = [gang_of(sorted(waiting, key=lambda member: order.get(member.likeness, 0))) for order in orders]
    distinct = [(orders[n], gang) for n, gang in enumerate(gangs) if gang not in gangs[:n]]
    for test in (view.could_start, lambda gang: not view.verdict(gang).never):
        for order, gang in distinct:
            if test(gang):
                return order
    return {}
