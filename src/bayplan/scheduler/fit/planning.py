"""Finding a node for every pod of a gang, or none."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, permutations
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, MEMORY
from bayplan.model.selectors import matches
from bayplan.placement.rule_bounds import RuleBounds
from bayplan.scheduler.fit.exclusive import by_rank, place_runs, share_runs
from bayplan.scheduler.fit.packing import overfull, pack
from bayplan.scheduler.fit.racks import in_rack_order, place_together, racked
from bayplan.scheduler.fit.stages import Stages, misfits, stages
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.transaction import Transaction

MOST_ANCHORED = 2048
"""Pods placed, or 4 times the gang if that is more, in trying other domains for a gang that must stay together."""

MOST_ORDERS = 24
"""Orders tried for the pod sets of one gang."""


class Want(NamedTuple):
    """What one pod set needs of the nodes."""

    pod: Pod
    pods: int
    deferred: bool = False  # it gets quota now and nodes later, or elsewhere
    apart: frozenset[int] = frozenset()  # the wants that never have pods while this one has
    absent: int = 0  # more pods that it is charged for, and that nobody will make

    @property
    def charged(self) -> int:
        return self.pods + self.absent


Plan: TypeAlias = list[tuple[str, ...]]
"""For each want, a node per pod."""


def plan(node_cache: NodeCache, wants: Sequence[Want], beside: Sequence[Allocation] = ()) -> Plan | None:
    """A node for every pod, or None. It leaves the node cache as it was.

    `beside` are the allocations that the gang has already, which a later stage may share.
    """
    if node_cache.boundless:
        return [() for _ in wants]
    wants = here(wants)
    if len(wants) == 1 and wants[0].pods == 1 and not (racked(wants[0].pod) or wants[0].pod.exclusive):
        node = node_cache.best(wants[0].pod)
        return None if node is None else [(node,)]
    node_cache.steps.take(len(wants))
    if not (beside and stages_of(wants)) and _too_many(node_cache, wants):
        return None
    if len(wants) == 1 and (apart := node_cache.one_on_each(wants[0].pod, wants[0].pods)):
        return [apart]
    if (bounds := _rule_bounds(node_cache, wants)) and bounds.too_tight():
        return None
    anchored = max(MOST_ANCHORED, 4 * sum(want.pods for want in wants))
    for tried in _variants(wants):
        for order in islice(permutations(hardest_first(wants)), MOST_ORDERS):
            for anchor in _anchors(node_cache, wants, order, bounds):
                with Transaction(node_cache) as txn:
                    nodes = fill(txn, tried, order, anchor, beside)
                if any(racked(want.pod) or want.pod.exclusive for want in wants):  # these are placed in bulk
                    node_cache.steps.take(sum(map(len, nodes)) // 4)
                whole = all(len(found) == want.pods for found, want in zip(nodes, wants, strict=True))
                if whole and _in_any_order(node_cache, wants, nodes, beside):
                    return nodes
                anchored -= 1 + sum(map(len, nodes)) if anchor else 0
                if anchored <= 0:
                    break
    packed = pack(node_cache, wants, hardest_first(wants))
    return packed if packed and _in_any_order(node_cache, wants, packed, beside) else None


def here(wants: Sequence[Want]) -> list[Want]:
    """The wants, with no pods for the deferred ones."""
    return [Want(want.pod, 0) if want.deferred else want for want in wants]


def stages_of(wants: Sequence[Want]) -> Stages:
    return stages(tuple(want.apart for want in wants))


def phases_of(wants: Sequence[Want]) -> list[list[Want]]:
    """Each combination of the pod sets that may run at once. A preemptor must fit in every one."""
    return [
        [want._replace(pods=want.pods if index in phase else 0, apart=frozenset()) for index, want in enumerate(wants)]
        for phase in stages_of(wants).phases
    ]


def allocs_of(wants: Sequence[Want], nodes: Plan) -> Iterator[tuple[Pod, str]]:
    """A plan's pods and nodes, in an order in which each fits after those before it.

    A stage that comes at another time than those before it takes only what it needs beyond theirs.
    """
    order = sorted(hardest_first(wants), key=lambda index: _needs_company(wants[index].pod))
    if found := stages_of(wants):
        return found.flattened(_allocs(wants, nodes, order))
    return (pair for index in order for pair in zip(by_rank(wants[index].pod), nodes[index], strict=False))


def stands(node_cache: NodeCache, wants: Sequence[Want], nodes: Plan, beside: Sequence[Allocation] = ()) -> bool:
    """Whether each pod fits its planned node with all the others in place, which is how it is judged at binding."""
    allocs = _allocs(wants, nodes, hardest_first(wants))
    with Transaction(node_cache) as txn:
        for alloc in allocs:
            txn.put(alloc)
        return not misfits(txn, stages_of(wants), allocs, [*beside, *allocs])


def fill(
    txn: Transaction,
    wants: Sequence[Want],
    order: Sequence[int],
    anchor: str | None = None,
    beside: Sequence[Allocation] = (),
) -> Plan:
    """Place pod after pod on its best node, up to the first that has none."""
    nodes: Plan = [() for _ in wants]
    staged, start = stages_of(wants), txn.mark()
    for index in order:
        pod, count, *_ = wants[index]
        if nodes[index]:
            continue
        shared: Iterable[str] = ()
        if staged:
            txn.rollback(start)
            allocs = _allocs(wants, nodes, order)
            for alloc in allocs:
                txn.put(alloc)
            staged.during(txn, index, [*beside, *allocs])
            shared = staged.reusable(index, pod, [*beside, *allocs])
        members = group_of(wants, index)
        if pod.exclusive or racked(pod):
            together = place_runs if pod.exclusive else place_together
            placed = together(txn, [(wants[member].pod, wants[member].pods) for member in members])
            for member, own in zip(members, placed, strict=False):
                nodes[member] = own
        else:
            found = _one_by_one(txn, pod, count, chain([anchor] if anchor else (), shared))
            nodes[index], anchor = in_rack_order(txn.node_cache, pod, found), None
        if len(nodes[index]) < count:
            break
    return nodes


def _one_by_one(txn: Transaction, pod: Pod, count: int, first: Iterable[str]) -> list[str]:
    node_cache, found = txn.node_cache, []
    nodes = chain((node for node in first if node_cache.fits(pod, node)), iter(lambda: node_cache.best(pod), None))
    for node in islice(nodes, count):
        txn.place(pod, node)
        found.append(node)
    return found


def _too_many(node_cache: NodeCache, wants: Sequence[Want]) -> bool:
    if any(count and node_cache.cluster.room_for(pod) < count for pod, count, *_ in wants):
        return True
    return sum(bool(want.pods) for want in wants) > 1 and overfull(node_cache, wants)


def _rule_bounds(node_cache: NodeCache, wants: Sequence[Want]) -> RuleBounds | None:
    """None for a gang with no rules between pods, or whose pods come in stages or have labels by rank."""
    sets = [(want.pod, want.pods) for want in wants if want.pods]
    if not any(node_cache.cluster.related(pod) for pod, _ in sets):
        return None
    return None if any(want.apart or want.pod.exclusive for want in wants) else node_cache.cluster.rule_bounds(sets)


def _allocs(wants: Sequence[Want], nodes: Plan, order: Iterable[int]) -> list[Allocation]:
    return [
        Allocation(pod, node, pod_set=index)
        for index in order
        for pod, node in zip(by_rank(wants[index].pod), nodes[index], strict=False)
    ]


def _needs_company(pod: Pod) -> tuple[bool, bool]:
    """Whether the pod cannot be the first of its gang to be placed, and whether it has an affinity at all."""
    terms = pod.shape.affinity
    return not all(matches(term.selector, pod.labels) for term in terms), bool(terms)


def _in_any_order(node_cache: NodeCache, wants: Sequence[Want], nodes: Plan, beside: Sequence[Allocation]) -> bool:
    """A pod set that is placed later can upset the affinity or spread of an earlier one, whose pods may come last."""
    pods = [want.pod for want in wants if want.pods]
    if len(pods) < 2 or not any(pod.shape.affinity or pod.shape.spread for pod in pods):
        return True
    return stands(node_cache, wants, nodes, beside)


def _variants(wants: Sequence[Want]) -> Iterator[Sequence[Want]]:
    """The wants as they are, and then with each pod also keeping to the spreads of its gang that count it."""
    yield wants
    rules = [rule for want in wants if want.pods for rule in want.pod.shape.spread if rule.required]
    mindful = []
    for want in wants if rules else ():
        pod = want.pod
        spread = dict.fromkeys((*pod.shape.spread, *(rule for rule in rules if matches(rule.selector, pod.labels))))
        mindful.append(want._replace(pod=replace(pod, shape=replace(pod.shape, spread=tuple(spread)))))
    if mindful and mindful != wants:
        yield mindful


def group_of(wants: Sequence[Want], index: int) -> list[int]:
    """The wants that must share a domain with this one, itself included. The one with the most pods comes first."""
    own = wants[index].pod
    if own.exclusive:
        members = [n for n, want in enumerate(wants) if n == index or (want.pods and share_runs(own, want.pod))]
    elif own.topology_constraint and (group := own.topology_constraint.group):
        members = [
            n
            for n, (pod, count, *_) in enumerate(wants)
            if count and pod.topology_constraint and pod.topology_constraint.group == group and not pod.exclusive
        ]
    else:
        return [index]
    return sorted(members, key=lambda member: -wants[member].pods)


def scattered(wants: Sequence[Want]) -> list[Want]:
    """The wants, with no rule on how close together their pods are."""
    return [want._replace(pod=replace(want.pod, topology_constraint=None, exclusive=None)) for want in wants]


def hardest_first(wants: Sequence[Want]) -> list[int]:
    if len(wants) == 1:
        return [0] if wants[0].pods else []

    def size(index: int) -> tuple[int, ...]:
        shape = wants[index].pod.shape
        requests = dict(shape.requests)
        devices = sum(amount for resource, amount in requests.items() if "/" in resource)
        shares = max(((each.memory, each.percent, each.cores) for each in shape.vgpus), default=(0, 0, 0))
        return devices, *shares, requests.get(CPU, 0), requests.get(MEMORY, 0)

    return sorted((index for index, want in enumerate(wants) if want.pods), key=size, reverse=True)


def unrelated(wants: Sequence[Want]) -> list[Want]:
    """The wants, without the rules that other pods, coming or going, could satisfy."""
    return [
        want._replace(pod=replace(want.pod, shape=replace(want.pod.shape, affinity=(), spread=())))
        if want.pod.shape.affinity or want.pod.shape.spread
        else want
        for want in here(wants)
    ]


def _anchors(
    node_cache: NodeCache, wants: Sequence[Want], order: Sequence[int], bounds: RuleBounds | None
) -> Iterator[str | None]:
    """Under pod affinity the first pod settles the domain for the rest, so each domain gets a try."""
    yield None
    keys = sorted({term.topology_key for want in wants for term in want.pod.shape.affinity})
    if keys and order and not (racked(wants[order[0]].pod) or wants[order[0]].pod.exclusive):
        domains: dict[tuple[str | None, ...], str] = {}
        for node in node_cache.ranked(wants[order[0]].pod):
            labels = node_cache.cluster.nodes[node].labels
            domains.setdefault(tuple(map(labels.get, keys)), node)
        first = sum(bool(want.pods) for want in wants[: order[0]])
        yield from (node for node in islice(domains.values(), 1, None) if not bounds or bounds.may_start(first, node))
