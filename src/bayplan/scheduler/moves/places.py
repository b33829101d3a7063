"""A moving job's new place: quota and nodes that are held under a key of their own until it is back in its queue."""

from msgspec.structs import replace

from bayplan.model.keys import NEW_PLACE
from bayplan.model.workload import Admission, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.assume import assume
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.fit.offers import Assignments, Offer, wants_of, with_access
from bayplan.scheduler.fit.planning import stands
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.runs import Run
from bayplan.scheduler.state import State
from bayplan.scheduler.transaction import Transaction


def hold_place(state: State, workload: Workload, admission: Admission) -> None:
    """Like a preemptor's, these quota and allocations may overlap with those of the runs that are leaving."""
    cache, stand_in = state.cache, replace(workload, key=workload.key + NEW_PLACE, movable=None)
    run = Run(stand_in, admission, cache.pods_of(workload, admission), Phase.PREEMPTING)
    state.moving.add(workload.key)
    cache.add(run)
    Gang(cache.node_cache, run).hold([grant.nodes for grant in admission.grants])


def take_place(state: State, workload: Workload, leaf: QueueAccount | None) -> None:
    """Admit a job that has stopped to its new place. If that is lost, it searches again, ahead of every queue."""
    cache, held = state.cache, state.cache.runs.get(workload.key + NEW_PLACE)
    state.end_move(workload.key)
    place = held.admission if held else None
    offer, leaving = _offer_of(cache, workload, leaf, place), list(cache.leaving.values())
    if not offer and leaving:
        with Transaction(cache.node_cache) as txn:
            for run in leaving:
                txn.remove(run)
            offer = _offer_of(cache, workload, leaf, place)
        offer = offer and offer._replace(victims={}, awaited=leaving)
    if offer:
        assume(state, workload, leaf, offer)
    else:
        state.entitled.add(workload.key)


def _offer_of(cache: Cache, workload: Workload, leaf: QueueAccount | None, place: Admission | None) -> Offer | None:
    """The offer of just that place, if the job still fits it. Pods that have finished since need no node."""
    if not place or len(place.grants) != len(workload.pod_sets):
        return None
    pairs = list(zip(workload.pod_sets, place.grants, strict=True))
    if any(grant.count < each.minimum for each, grant in pairs):
        return None
    counts = [min(each.count, grant.count) for each, grant in pairs]
    flavors = [grant.flavors for grant in place.grants]
    rules = cache.quota_preemptor(workload, leaf) if leaf else None
    for choice in Assignments(cache, workload, leaf, counts).present(rules, evicting=False):
        if not choice.short and [choice.grant(n, count, ()).flavors for n, count in enumerate(counts)] == flavors:
            wants = with_access(cache, workload, leaf, wants_of(cache, workload, leaf, choice, counts))
            nodes = [grant.nodes[: want.pods] for want, grant in zip(wants, place.grants, strict=True)]
            known = cache.node_cache.cluster.nodes
            whole = all(sum(node in known for node in own) == want.pods for want, own in zip(wants, nodes, strict=True))
            fits = whole and not cache.namespace_quotas.refusals(workload, counts)
            return Offer(choice, wants, nodes) if fits and stands(cache.node_cache, wants, nodes) else None
    return None
