"""Why a workload cannot start: what each layer says, whether or not another has already refused."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.queues import Flavor
from bayplan.model.refusals import Code, Refusal, quota_refusal
from bayplan.model.steps import LAST_TURN, Budget, allowance
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.bounded import BoundedAccount
from bayplan.quota.choices import Choice, Demand, Pick, beyond_all_flavors, demands
from bayplan.quota.flavors import conflict, mismatch, topology_mismatch
from bayplan.scheduler.bookings import booking_refusals
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.explain.advice import worth_opening
from bayplan.scheduler.explain.node_misses import why_no_nodes
from bayplan.scheduler.explain.proofs import ruled_out
from bayplan.scheduler.explain.prospects import Chance, prospect, stalled_in
from bayplan.scheduler.fit.growth import fixed_until, on_new_nodes
from bayplan.scheduler.fit.offers import NO_QUOTA, Offer, Search, on_any_flavor, wants_of, with_access
from bayplan.scheduler.fit.planning import Want, here, plan
from bayplan.scheduler.node_cache import NodeCache

MOST_CHOICES = 16
"""Combinations of flavors that one verdict goes into."""


class Verdict(Struct, frozen=True):
    refusals: tuple[Refusal, ...] = ()  # the most telling first; empty if it could start
    never: bool = False  # other work ending will not help
    nodes: tuple[str, ...] = ()  # where it would go, if it could start


def judge(cache: Cache, workload: Workload) -> Verdict:
    """Judge the workload alone against the present state, at its smallest size and without preemption."""
    with Budget(cache.node_cache.steps, allowance(workload, LAST_TURN)):
        return _judge(cache, workload)
    return Verdict((out_of_steps(workload),))


def out_of_steps(workload: Workload) -> Refusal:
    return Refusal(Code.SEARCH_LIMIT, "nodes", sum(each.count for each in workload.pod_sets), preemptible=True)


def _judge(cache: Cache, workload: Workload) -> Verdict:
    leaf = cache.destination(workload)
    if isinstance(leaf, Refusal):
        return Verdict((leaf,), never=True)
    search = Search(cache, workload, leaf, preempt=False)
    if isinstance(offer := search.run(), Offer):
        return Verdict(nodes=tuple(node for nodes in offer.plan for node in nodes))
    chance, choice = prospect(cache, workload, leaf)
    never, counts = chance is Chance.NEVER, [pod_set.minimum for pod_set in workload.pod_sets]
    if leaf:
        found = list(_queued(cache, workload, leaf, counts, choice))
    else:
        wants = wants_of(cache, workload, None, NO_QUOTA, counts)
        found = [*why_no_nodes(cache.node_cache, workload, wants, NO_QUOTA), *_booked(cache, workload, None, wants)]
        if workload.untrusted and not never and _only_if_trusted(cache, workload):
            found.append(Refusal(Code.NO_QUEUE, workload.pod_sets[0].pod.namespace, preemptible=True))
    found[:0] = cache.namespace_quotas.refusals(workload, counts)
    if (chance is Chance.UNSURE and not choice) or (chance is Chance.POSSIBLE and search.gave_up):
        found.append(Refusal(Code.SEARCH_LIMIT, "flavors", sum(counts), preemptible=chance is Chance.POSSIBLE))
    elif search.ran_out and not never:
        found.append(out_of_steps(workload))
    refusals = [each for each in dict.fromkeys(found) if not (each.moot and replace(each, moot=False) in found)]

    def order(refusal: Refusal) -> tuple[bool, ...]:
        """Lead with what decides: for "never" what cannot change, and otherwise what is only in use."""
        doubt = refusal.code is _DOUBTS.get(chance) and not refusal.preemptible
        return not doubt, refusal.code in _BESIDE_THE_POINT, refusal.preemptible is never, refusal.moot

    return Verdict(tuple(sorted(refusals, key=order)), never)


_DOUBTS = {Chance.UNSURE: Code.SEARCH_LIMIT, Chance.LATER: Code.NOT_GROWING}
_BESIDE_THE_POINT = (Code.FLAVOR_TAINT, Code.FLAVOR_SELECTOR, Code.FLAVOR_CONFLICT, Code.FLAVOR_TOPOLOGY)


def _only_if_trusted(cache: Cache, workload: Workload) -> bool:
    """Whether a pod with no queue could preempt its way in, were it allowed to evict work that is within quota."""
    offer = Search(cache, replace(workload, untrusted=False), None).run()
    evicts = isinstance(offer, Offer) and any(run.workload.local_queue is not None for run in offer.victims or ())
    return evicts and not isinstance(Search(cache, workload, None).run(), Offer)


def _queued(
    cache: Cache, workload: Workload, leaf: QueueAccount, counts: Sequence[int], hope: Choice | None
) -> Iterator[Refusal]:
    usable: list[list[Pick]] = []
    for demand in demands(leaf.queue, workload.pod_sets, counts):
        if not demand.flavors:
            yield from (quota_refusal(Code.NOT_COVERED, name, n, where=leaf.name) for name, n in demand.amounts.items())
            continue
        pod, known = workload.pod_sets[demand.pod_set].pod, cache.layout.flavors
        usable.append([])
        for flavor in _flavors(cache, workload, demand):
            pick = Pick(demand.on(flavor.name), flavor)
            if refusal := mismatch(flavor, pod.shape):
                want = wants_of(cache, workload, leaf, Choice([pick]), counts)[demand.pod_set]
                has_quota = all(n <= leaf.ceiling((flavor.name, name)) for name, n in pick.demand.amounts.items())
                helps = has_quota and worth_opening(cache.node_cache.emptied(), want._replace(pod=pod), flavor, refusal)
                yield replace(refusal, moot=not helps)
            elif refusal := topology_mismatch(flavor, pod, demand.amounts, leaf.queue, known):
                yield refusal
            else:
                usable[-1].append(pick)
    choices: Iterable[Choice] = map(Choice, product(*usable))
    if prod(map(len, usable)) > MOST_CHOICES:
        node_cache = cache.node_cache if hope else cache.node_cache.emptied()
        yield from (overall := _overall(cache, node_cache, workload, leaf, counts) if len(counts) > 1 else [])
        if hope and len(counts) > 1:
            choices = [hope]
        elif not overall:
            choices = [*filter(None, [hope]), *_samples(usable)]
        else:
            return
    for choice in choices:
        flavors = [choice.flavors(index) for index in range(len(counts))]
        if clashes := [clash for own in flavors for n in range(len(own)) if (clash := conflict(own[n], own[:n]))]:
            yield from clashes
            continue
        found = [*leaf.root.caps.refusals(workload, choice.usage)]
        found += _maxima(leaf, choice) if isinstance(leaf, BoundedAccount) else _quota(leaf, choice)
        wants = wants_of(cache, workload, leaf, choice, counts)
        wants = here(on_new_nodes(workload, choice, wants, guess=True) or wants)
        names = "+".join(dict.fromkeys(pick.flavor.name for pick in choice.picks))
        on_nodes = why_no_nodes(cache.node_cache, workload, wants, choice)
        stalled = {each.name: each for own in flavors for each in stalled_in(workload, own)} if on_nodes else {}
        for flavor in stalled.values():
            why, until = flavor.growth.why if flavor.growth else "", fixed_until(flavor, workload)
            yield Refusal(Code.NOT_GROWING, why, available=until, flavor=flavor.name)
        # Freeing what is in use gains nothing where these flavors would not do even then.
        dead_end = not all(each.preemptible for each in found) or ruled_out(cache.node_cache.emptied(), wants)
        found += (replace(each, flavor=each.flavor or names) for each in on_nodes)
        found += _booked(cache, workload, leaf, wants)
        yield from (replace(each, moot=True) if dead_end and each.preemptible else each for each in found)


def _booked(cache: Cache, workload: Workload, leaf: QueueAccount | None, wants: list[Want]) -> Iterable[Refusal]:
    """The bookings that close nodes to it, if it does not fit on the others."""
    if not cache.bookings or plan(cache.node_cache, with_access(cache, workload, leaf, wants)):
        return ()
    return booking_refusals(cache, workload, leaf.name if leaf else None, [want.pod for want in wants if want.pods])


def _samples(usable: Sequence[Sequence[Pick]]) -> Iterator[Choice]:
    """One choice for each flavor, in which every pod set that can use that flavor does."""
    for turn in range(min(MOST_CHOICES, max(map(len, usable)))):
        yield Choice([picks[min(turn, len(picks) - 1)] for picks in usable])


def _overall(
    cache: Cache, node_cache: NodeCache, workload: Workload, leaf: QueueAccount, counts: Sequence[int]
) -> list[Refusal]:
    """The refusals that apply whichever flavors the workload takes."""
    found = beyond_all_flavors(leaf, demands(leaf.queue, workload.pod_sets, counts))
    wants = on_any_flavor(cache, workload, leaf, counts)
    return found + (why_no_nodes(node_cache, workload, wants, NO_QUOTA) if ruled_out(node_cache, wants) else [])


def _flavors(cache: Cache, workload: Workload, demand: Demand) -> list[Flavor]:
    known = cache.flavors_for(workload) if workload.application else cache.layout.flavors
    return [known[name] for name in demand.flavors]


def _maxima(leaf: BoundedAccount, choice: Choice) -> Iterator[Refusal]:
    for fr, needed in choice.usage.items():
        if needed > (most := leaf.ceiling(fr)):
            lowest = next(each for each in leaf.path if each.maximum.get(fr) == most)
            yield quota_refusal(Code.MAXIMUM, fr[1], needed, most, where=lowest.name)
        elif needed > (free := leaf.available(fr)):
            fullest = min(leaf.path, key=lambda each: each.room(fr))
            yield quota_refusal(Code.MAXIMUM, fr[1], needed, free, where=fullest.name, preemptible=True)


def _quota(leaf: QueueAccount, choice: Choice) -> Iterator[Refusal]:
    for (flavor, resource), needed in choice.usage.items():
        if needed > (most := leaf.ceiling((flavor, resource))):
            yield quota_refusal(Code.QUOTA_LIMIT, resource, needed, most, where=leaf.name, flavor=flavor)
        elif needed > (free := leaf.available((flavor, resource))):
            yield quota_refusal(Code.QUOTA, resource, needed, free, where=leaf.name, flavor=flavor, preemptible=True)
