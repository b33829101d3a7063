"""The engine's checks on itself, for its validating mode. They use plain arithmetic, not the engine's shortcuts."""

from collections import Counter
from collections.abc import Sequence

from bayplan.model.cards import WHOLE
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS, Sums
from bayplan.model.racks import Slice
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.cards import entering_order, takes_cards
from bayplan.scheduler.fit.offers import Offer, Search
from bayplan.scheduler.fit.planning import Plan, Want, allocs_of, phases_of, plan
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.transaction import Transaction


class BrokenPromise(AssertionError):
    pass


def _require(holds: object, promise: str) -> None:
    if not holds:
        raise BrokenPromise(promise)


def check_admission(cache: Cache, workload: Workload, leaf: QueueAccount | None, offer: Offer) -> None:
    """Admitted means it runs, and no eviction is in vain."""
    node_cache, usage = cache.node_cache, offer.choice.usage
    with Transaction(node_cache) as txn:
        if offer.victims is not None:
            for run in (*cache.leaving.values(), *offer.victims):
                txn.remove(run)
        for victim in offer.victims or ():
            mark = txn.mark()
            txn.restore(victim)
            spared = (not leaf or leaf.fits(usage, borrowing=False)) and plan(node_cache, offer.wants)
            _require(not spared, f"{workload.name} evicts {victim.workload.name} without need")
            txn.rollback(mark)
        _require(not leaf or leaf.admits(workload, usage), f"{workload.name} is admitted past its quota")
        for pod_set, want, nodes in zip(workload.pod_sets, offer.wants, offer.plan, strict=True):
            _require(pod_set.minimum <= want.charged <= pod_set.count, f"{workload.name} is admitted at a wrong size")
            _require(
                node_cache.boundless or want.deferred or len(nodes) == want.pods,
                f"{workload.name} has a pod with no node",
            )
            _require(_close_enough(cache, want.pod, nodes), f"{workload.name} is spread wider than it allows")
        limit, queue = workload.time_limit, leaf.name if leaf else None
        for booking in () if workload.resident else cache.bookings:
            in_time = cache.now < booking.start - booking.lead if limit is None else cache.now + limit <= booking.start
            if not (in_time or cache.now >= booking.end or booking.is_for(queue, nested=bool(workload.application))):
                clear = all(booking.nodes.isdisjoint(nodes) for nodes in offer.plan)
                _require(clear, f"{workload.name} runs into Reservation {booking.name}")
        for phase in phases_of(offer.wants):
            _require(_has_cards(node_cache, phase, offer.plan), f"{workload.name} overcommits a card")
            mark = txn.mark()
            allocs = list(allocs_of(phase, offer.plan))
            for pod, node in allocs:
                _require(
                    node_cache.cluster.suits(pod.shape, node), f"{workload.name} is sent to {node}, which refuses it"
                )
                free = node_cache.cluster.free(node)
                for resource, amount in (*pod.shape.requests, (PODS, 1)):
                    _require(not amount or amount <= free.get(resource, 0), f"{workload.name} overcommits {node}")
                txn.place(pod, node)
            _require(_one_domain_each(cache, allocs), f"{workload.name} lacks a domain for each run of its pods")
            txn.rollback(mark)


def check_miss(cache: Cache, workload: Workload, leaf: QueueAccount | None) -> None:
    """A workload that was refused without a search would have been refused by one."""
    _require(not isinstance(Search(cache, workload, leaf).run(), Offer), f"{workload.name} is refused without need")


def _has_cards(node_cache: NodeCache, wants: Sequence[Want], nodes: Plan) -> bool:
    """Each pod that asks for cards is given some, and no card is then used past its size."""
    pods, own = [want.pod for want in wants], [each[: want.pods] for want, each in zip(wants, nodes, strict=True)]
    with Transaction(node_cache) as txn:
        for index in entering_order(node_cache, pods, own):
            for node in (node for node in own[index] if takes_cards(node_cache, pods[index], node)):
                before = {card.name: card.used for card in node_cache.cards(node)}
                alloc = txn.place(pods[index], node)
                given = [card for card in node_cache.cards(node) if any(h.allocation is alloc.id for h in card.holders)]
                if not given or any(card.used > max(WHOLE, before[card.name]) for card in given):
                    return False
    return True


def _one_domain_each(cache: Cache, allocs: Sequence[tuple[Pod, str]]) -> bool:
    known = cache.node_cache.cluster.nodes
    homes = {
        ((rule.label, pod.labels[rule.label]), (rule.level, rule.peers, known[node].labels.get(rule.level)))
        for pod, node in allocs
        if (rule := pod.exclusive)
    }
    return len(homes) == len({run for run, _ in homes}) == len({domain for _, domain in homes})


def _close_enough(cache: Cache, pod: Pod, nodes: Sequence[str]) -> bool:
    if not (asked := pod.topology_constraint) or asked.beside:
        return True
    whole = [Slice(asked.level, max(1, len(nodes)))] if asked.required else []
    known = cache.node_cache.cluster.nodes
    for rule in (*whole, *asked.slices):
        keys = asked.levels[: asked.depth(rule.level)]
        domains = [[known[node].labels[key] for key in keys] for node in nodes]
        if any(domain != domains[rank - rank % rule.size] for rank, domain in enumerate(domains)):
            return False
    return True


def check_usage(cache: Cache) -> None:
    """Every transaction was undone: what is counted as used is what the runs and allocations add up to."""
    for leaf in (
        *cache.tree.leaves.values(),
        *(each for each in cache.bounded.values() if isinstance(each, QueueAccount)),
    ):
        total: Sums[tuple[str, str]] = Sums()
        for admitted in leaf.workloads.values():
            total.add(admitted.usage)
        _require(total.positive() == Sums(leaf.used).positive(), f"the usage of {leaf.name} is miscounted")
    _require(not any(run.absent for run in cache.runs.values()), "a transaction was not undone")
    for name, node in cache.node_cache.cluster.nodes.items():
        free = Counter(dict(node.allocatable))
        for alloc in cache.node_cache.on(name):
            free.subtract({**dict(alloc.pod.shape.requests), PODS: 1})
        _require(+free == +Counter(cache.node_cache.cluster.free(name)), f"the usage of node {name} is miscounted")
