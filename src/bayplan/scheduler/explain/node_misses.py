"""Why the nodes do not take a gang, for one choice of flavors."""

from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.model.dra import Cause
from bayplan.model.node import Toleration
from bayplan.model.pod import Pod, Shape
from bayplan.model.racks import Rule, TopologyConstraint
from bayplan.model.refusals import OF_POD_GROUP, Code, Refusal
from bayplan.model.workload import Workload
from bayplan.quota.choices import Choice
from bayplan.scheduler.explain.advice import checked, empty_pools, most_at_once, with_init_named
from bayplan.scheduler.explain.proofs import ruled_out
from bayplan.scheduler.explain.rack_misses import nearest_miss
from bayplan.scheduler.fit.exclusive import runs_of
from bayplan.scheduler.fit.planning import (
    Plan,
    Want,
    fill,
    group_of,
    hardest_first,
    phases_of,
    plan,
    scattered,
    stages_of,
    unrelated,
)
from bayplan.scheduler.fit.racks import place_together, racked
from bayplan.scheduler.fit.stages import misfits
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.transaction import Transaction


def why_no_nodes(node_cache: NodeCache, workload: Workload, wants: Sequence[Want], choice: Choice) -> list[Refusal]:
    if node_cache.boundless and workload.local_queue is None:
        return [Refusal(Code.NO_NODES)]
    if plan(node_cache, wants):
        return []
    if pools := empty_pools(node_cache, [pick.flavor for pick in choice.picks if wants[pick.demand.pod_set].pods]):
        return pools
    empty, doubt = node_cache.emptied(), Refusal(Code.SEARCH_LIMIT, "nodes", sum(want.pods for want in wants))
    hopeless = not plan(empty, unrelated(wants))
    if hopeless and not ruled_out(empty, wants):
        claims = (each for want in wants if want.pods and want.pod.devices for each in empty.refusals(want.pod))
        return [doubt, *(each for each in claims if each.cause == Cause.TOO_HARD)]
    if hopeless:
        node_cache, wants = empty, unrelated(wants)
    elif crowded := _own_affinity(node_cache, wants):
        return crowded
    # With one shape, or with affinity or spread, the other refusals tell the whole story.
    several = sum(bool(want.pods) for want in wants) > 1 and unrelated(wants) == list(wants)
    doubts = [replace(doubt, preemptible=True)] if several and not hopeless and not ruled_out(node_cache, wants) else []
    apart = [
        replace(refusal, preemptible=not hopeless) for refusal in _runs(node_cache, wants) or _racks(node_cache, wants)
    ]
    labelled = not any(each.cause == Rule.UNLABELLED for each in apart)
    if hopeless and labelled and (shut_out := _shut_out(node_cache, workload, scattered(wants), choice)):
        return shut_out
    ruled = any(want.pod.topology_constraint or want.pod.exclusive for want in wants)
    if ruled and plan(node_cache, scattered(wants)):
        return (apart or [replace(doubt, preemptible=not hopeless)]) + doubts
    found = _first_unplaced(node_cache, workload, scattered(wants), choice, hopeless=hopeless)
    if hopeless and found and found[0].code is Code.GANG:
        found[0] = _with_fewer(node_cache, workload, wants, found[0])
    return apart + found + doubts


def _shut_out(empty: NodeCache, workload: Workload, wants: Sequence[Want], choice: Choice) -> list[Refusal]:
    """Where no node would take even one pod of a set, its racks and the gang's size are beside the point."""
    for index in hardest_first(wants):
        if not empty.best(pod := wants[index].pod):
            found = [replace(with_init_named(empty, pod, each), preemptible=False) for each in empty.refusals(pod)]
            which = Refusal(Code.GANG, workload.pod_sets[index].name, wants[index].pods, moot=True)
            return checked(empty, wants, index, choice.flavors(index), found) + [which] * (len(wants) > 1)
    return []


def _own_affinity(node_cache: NodeCache, wants: Sequence[Want]) -> list[Refusal]:
    """A set whose affinity only its own pods can meet must fit one domain, and no ending helps if none would do."""
    for pod, count, *_ in wants:
        for term in pod.shape.affinity if count > 1 else ():
            stranger = Pod(Shape(affinity=(term,), tolerations=(Toleration(),)), pod.namespace)
            others = (want.pod for want in wants if want.pod is not pod)
            if not node_cache.cluster.selects(term, pod) or node_cache.feasible(stranger):
                continue
            if any(node_cache.cluster.selects(term, each) and term not in each.shape.affinity for each in others):
                continue
            (alone,) = unrelated(
                [Want(replace(pod, topology_constraint=TopologyConstraint(term.topology_key, required=True)), count)]
            )
            if ruled_out(empty := node_cache.emptied(), [alone]):
                return _racks(empty, [alone])
    return []


def _runs(node_cache: NodeCache, wants: Sequence[Want]) -> list[Refusal]:
    """A refusal if some of the groups of pods that each need a domain to themselves find none."""
    for phase in phases_of(wants):
        groups = {tuple(group_of(phase, index)) for index, want in enumerate(phase) if want.pods and want.pod.exclusive}
        runs = [list(run.values()) for group in sorted(groups) for run in runs_of([phase[n][:2] for n in group])]
        with Transaction(node_cache) as txn:
            refused = [run for run in runs if not place_together(txn, run)]
        if refused and (rule := refused[0][0][0].exclusive):
            size = sum(pods for _, pods in refused[0])
            return [Refusal(Code.EXCLUSIVE, rule.level, len(runs), len(runs) - len(refused), size)]
    return []


def _racks(node_cache: NodeCache, wants: Sequence[Want]) -> list[Refusal]:
    if not any(want.pods and racked(want.pod) for want in wants):
        return []
    with Transaction(node_cache) as txn:
        order = sorted(hardest_first(wants), key=lambda index: not racked(wants[index].pod))
        found = fill(txn, wants, order)
        index = next((index for index in order if len(found[index]) < wants[index].pods), order[0])
        index = index if racked(wants[index].pod) else order[0]
        txn.rollback(0 if found[index] else txn.mark())
        members = [(wants[member].pod, wants[member].pods) for member in group_of(wants, index)]
        return [nearest_miss(txn, members)]


def _first_unplaced(
    node_cache: NodeCache, workload: Workload, wants: Sequence[Want], choice: Choice, *, hopeless: bool
) -> list[Refusal]:
    with Transaction(node_cache) as txn:
        order = hardest_first(wants)
        found = fill(txn, wants, order)
        short = [index for index in order if len(found[index]) < wants[index].pods]
        refusals = node_cache.refusals(wants[short[0]].pod) if short else []
        refusals = [with_init_named(node_cache, wants[short[0]].pod, refusal) for refusal in refusals]
    if not short:
        return _broken_by_later_pods(node_cache, workload, wants, found)
    index, count = short[0], wants[short[0]].pods
    if placed := sum(map(len, found)):
        refusals = [replace(refusal, preemptible=not hopeless, after=placed) for refusal in refusals]
    refusals = checked(node_cache.emptied(), wants, index, choice.flavors(index), refusals)
    if not placed:
        return [replace(refusal, preemptible=False) for refusal in refusals] if hopeless else refusals
    name = workload.pod_sets[index].name if len(wants) > 1 else ""
    gang = Refusal(Code.GANG, name, needed=count, available=len(found[index]), preemptible=not hopeless)
    return [gang, *refusals]


def _broken_by_later_pods(
    node_cache: NodeCache, workload: Workload, wants: Sequence[Want], found: Plan
) -> list[Refusal]:
    """Each pod found a node in its turn, but later ones break the affinity or spread of some."""
    allocs = [Allocation(wants[index].pod, node, pod_set=index) for index, nodes in enumerate(found) for node in nodes]
    with Transaction(node_cache) as txn:
        for alloc in allocs:
            txn.put(alloc)
        if not (upset := misfits(txn, stages_of(wants), allocs, allocs)):
            return [Refusal(Code.SEARCH_LIMIT, "nodes", len(allocs), preemptible=True)]
        txn.lift(first := upset[0])
        refusals = [replace(each, preemptible=True, after=len(allocs) - 1) for each in node_cache.refusals(first.pod)]
    count, name = wants[first.pod_set].pods, workload.pod_sets[first.pod_set].name
    fitting = count - sum(alloc.pod_set == first.pod_set for alloc in upset)
    between_pods = (each for each in refusals if each.code in (Code.SPREAD, Code.POD_AFFINITY))
    return [Refusal(Code.GANG, name, count, fitting, preemptible=True), *between_pods]


def _with_fewer(empty: NodeCache, workload: Workload, wants: Sequence[Want], gang: Refusal) -> Refusal:
    """Add to the refusal how far the gang must shrink: in the largest pod set for which that helps, or else in all."""
    if workload.group:
        gang = replace(gang, cause=OF_POD_GROUP)
    if len(wants) == 1:
        ruled = wants[0].pod.topology_constraint or wants[0].pod.exclusive
        return replace(gang, count=most_at_once(empty, wants, [0]) if ruled else gang.available)
    for index in sorted(range(len(wants)), key=lambda index: -wants[index].pods):
        if most := most_at_once(empty, wants, [index]):
            return replace(gang, count=most, where=workload.pod_sets[index].name)
    return replace(gang, count=most_at_once(empty, wants, range(len(wants))))
