"""Why a workload cannot start: what each layer says, whether or not another has already refused."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from bayplan.engine.advice import checked, empty_pools, most_at_once, with_init_named, worth_opening
from bayplan.engine.growth import fixed_until, on_new_nodes
from bayplan.engine.offers import NO_QUOTA, Offer, Search, wants_of
from bayplan.engine.planning import Want, fill, group_of, hardest_first, here, plan, scattered, unrelated
from bayplan.engine.proofs import ruled_out
from bayplan.engine.prospects import Chance, prospect, stalled_in
from bayplan.engine.rack_misses import nearest_miss
from bayplan.engine.racks import racked
from bayplan.engine.room import Room
from bayplan.engine.trial import Trial
from bayplan.engine.world import World
from bayplan.model.dra import Cause
from bayplan.model.queues import Flavor
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Leaf
from bayplan.quota.charters import Chartered
from bayplan.quota.choices import Choice, Demand, Pick, demands
from bayplan.quota.flavors import conflict, mismatch, topology_mismatch

MOST_CHOICES = 16
"""Combinations of flavors that one verdict goes into."""


class Verdict(Struct, frozen=True):
    refusals: tuple[Refusal, ...] = ()  # the most telling first; empty if it could start
    never: bool = False  # other work ending will not help
    nodes: tuple[str, ...] = ()  # where it would go, if it could start


def judge(world: World, workload: Workload) -> Verdict:
    """Alone against things as they are, at the smallest size that it accepts, and evicting nobody."""
    leaf = world.destination(workload)
    if isinstance(leaf, Refusal):
        return Verdict((leaf,), never=True)
    search = Search(world, workload, leaf, preempt=False)
    if isinstance(offer := search.run(), Offer):
        return Verdict(nodes=tuple(node for nodes in offer.plan for node in nodes))
    chance, choice = prospect(world, workload, leaf)
    never, counts = chance is Chance.NEVER, [pod_set.minimum for pod_set in workload.pod_sets]
    if leaf:
        found = list(_queued(world, workload, leaf, counts, choice))
    else:
        found = _nodes(world.room, workload, [Want(workload.pod_sets[0].pod, 1)], NO_QUOTA)
    found[:0] = world.namespace_quotas.refusals(workload, counts)
    if (chance is Chance.UNSURE and not choice) or (chance is Chance.POSSIBLE and search.gave_up):
        found.append(Refusal(Code.SEARCH_LIMIT, "flavors", sum(counts), preemptible=chance is Chance.POSSIBLE))
    refusals = [each for each in dict.fromkeys(found) if not (each.moot and replace(each, moot=False) in found)]

    def order(refusal: Refusal) -> tuple[bool, ...]:
        """Lead with what decides: for "never" what cannot change, and otherwise what is only in use."""
        doubt = refusal.code is _DOUBTS.get(chance) and not refusal.preemptible
        return not doubt, refusal.code in _BESIDE_THE_POINT, refusal.preemptible is never, refusal.moot

    return Verdict(tuple(sorted(refusals, key=order)), never)


_DOUBTS = {Chance.UNSURE: Code.SEARCH_LIMIT, Chance.LATER: Code.NOT_GROWING}
_BESIDE_THE_POINT = (Code.FLAVOR_TAINT, Code.FLAVOR_SELECTOR, Code.FLAVOR_CONFLICT, Code.FLAVOR_TOPOLOGY)


def _queued(
    world: World, workload: Workload, leaf: Leaf, counts: Sequence[int], hope: Choice | None
) -> Iterator[Refusal]:
    usable: list[list[Pick]] = []
    for demand in demands(leaf.queue, workload.pod_sets, counts):
        if not demand.flavors:
            yield from (Refusal(Code.NOT_COVERED, name, n, where=leaf.name) for name, n in demand.amounts.items())
            continue
        pod, known = workload.pod_sets[demand.pod_set].pod, world.layout.flavors
        usable.append([])
        for flavor in _flavors(world, workload, demand):
            if refusal := mismatch(flavor, pod.shape):
                want = wants_of(world, workload, leaf, Choice([Pick(demand, flavor)]), counts)[demand.pod_set]
                roomy = all(n <= leaf.ceiling((flavor.name, name)) for name, n in demand.amounts.items())
                helps = roomy and worth_opening(world.room.emptied(), want._replace(pod=pod), flavor, refusal)
                yield replace(refusal, moot=not helps)
            elif refusal := topology_mismatch(flavor, pod, demand.amounts, leaf.queue, known):
                yield refusal
            else:
                usable[-1].append(Pick(demand, flavor))
    for choice in _worth_telling(usable, hope):
        flavors = [choice.flavors(index) for index in range(len(counts))]
        if clashes := [clash for own in flavors for n in range(len(own)) if (clash := conflict(own[n], own[:n]))]:
            yield from clashes
            continue
        found = [*leaf.root.caps.refusals(workload, choice.usage)]
        found += _maxima(leaf, choice) if isinstance(leaf, Chartered) else _quota(leaf, choice)
        wants = wants_of(world, workload, leaf, choice, counts)
        wants = here(on_new_nodes(workload, choice, wants, guess=True) or wants)
        names = "+".join(dict.fromkeys(pick.flavor.name for pick in choice.picks))
        on_nodes = _nodes(world.room, workload, wants, choice)
        stalled = {each.name: each for own in flavors for each in stalled_in(workload, own)} if on_nodes else {}
        for flavor in stalled.values():
            why, until = flavor.growth.why if flavor.growth else "", fixed_until(flavor, workload)
            yield Refusal(Code.NOT_GROWING, why, available=until, flavor=flavor.name)
        # Freeing what is in use gains nothing where these flavors would not do even then.
        dead_end = not all(each.preemptible for each in found) or ruled_out(world.room.emptied(), wants)
        found += (replace(each, flavor=each.flavor or names) for each in on_nodes)
        yield from (replace(each, moot=True) if dead_end and each.preemptible else each for each in found)


def _worth_telling(usable: Sequence[Sequence[Pick]], hope: Choice | None) -> Iterator[Choice]:
    """Every combination if there are few. Otherwise the one that may work, and each flavor for all that can take it."""
    if prod(map(len, usable)) <= MOST_CHOICES:
        yield from map(Choice, product(*usable))
        return
    if hope:
        yield hope
    for turn in range(min(MOST_CHOICES, max(map(len, usable)))):
        yield Choice([picks[min(turn, len(picks) - 1)] for picks in usable])


def _flavors(world: World, workload: Workload, demand: Demand) -> list[Flavor]:
    known = world.flavors_for(workload) if workload.application else world.layout.flavors
    return [known[name] for name in demand.flavors]


def _maxima(leaf: Chartered, choice: Choice) -> Iterator[Refusal]:
    for budget, needed in choice.usage.items():
        if needed > (most := leaf.ceiling(budget)):
            lowest = next(each for each in leaf.path if each.maximum.get(budget) == most)
            yield Refusal(Code.MAXIMUM, budget[1], needed, most, where=lowest.name)
        elif needed > (free := leaf.available(budget)):
            fullest = min(leaf.path, key=lambda each: each.room(budget))
            yield Refusal(Code.MAXIMUM, budget[1], needed, free, where=fullest.name, preemptible=True)


def _quota(leaf: Leaf, choice: Choice) -> Iterator[Refusal]:
    for (flavor, resource), needed in choice.usage.items():
        if needed > (most := leaf.ceiling((flavor, resource))):
            yield Refusal(Code.QUOTA_LIMIT, resource, needed, most, where=leaf.name, flavor=flavor)
        elif needed > (free := leaf.available((flavor, resource))):
            yield Refusal(Code.QUOTA, resource, needed, free, where=leaf.name, flavor=flavor, preemptible=True)


def _nodes(room: Room, workload: Workload, wants: Sequence[Want], choice: Choice) -> list[Refusal]:
    if room.boundless and workload.inlet is None:
        return [Refusal(Code.NO_NODES)]
    if plan(room, wants):
        return []
    if pools := empty_pools(room, [pick.flavor for pick in choice.picks if wants[pick.demand.pod_set].pods]):
        return pools
    empty, doubt = room.emptied(), Refusal(Code.SEARCH_LIMIT, "nodes", sum(want.pods for want in wants))
    hopeless = not plan(empty, unrelated(wants))
    if hopeless and not ruled_out(empty, wants):
        claims = (each for want in wants if want.pods and want.pod.devices for each in empty.refusals(want.pod))
        return [doubt, *(each for each in claims if each.cause == Cause.TOO_HARD)]
    if hopeless:
        room, wants = empty, unrelated(wants)
    # With one shape, or with affinity or spread, the other refusals tell the whole story.
    several = sum(bool(want.pods) for want in wants) > 1 and unrelated(wants) == list(wants)
    doubts = [replace(doubt, preemptible=True)] if several and not hopeless and not ruled_out(room, wants) else []
    apart = [replace(refusal, preemptible=not hopeless) for refusal in _racks(room, wants)]
    if any(want.pod.closeness for want in wants) and plan(room, wants := scattered(wants)):
        return apart + doubts
    return apart + _first_unseated(room, workload, wants, choice, hopeless=hopeless) + doubts


def _racks(room: Room, wants: Sequence[Want]) -> list[Refusal]:
    if not any(want.pods and racked(want.pod) for want in wants):
        return []
    with Trial(room) as trial:
        order = sorted(hardest_first(wants), key=lambda index: not racked(wants[index].pod))
        found = fill(trial, wants, order)
        index = next((index for index in order if len(found[index]) < wants[index].pods), order[0])
        index = index if racked(wants[index].pod) else order[0]
        trial.rollback(0 if found[index] else trial.mark())
        members = [(wants[member].pod, wants[member].pods) for member in group_of(wants, index)]
        return [nearest_miss(trial, members)]


def _first_unseated(
    room: Room, workload: Workload, wants: Sequence[Want], choice: Choice, *, hopeless: bool
) -> list[Refusal]:
    with Trial(room) as trial:
        order = hardest_first(wants)
        found = fill(trial, wants, order)
        index = next(index for index in order if len(found[index]) < wants[index].pods)
        pod, count, *_ = wants[index]
        refusals = [with_init_named(room, pod, refusal) for refusal in room.refusals(pod)]
    if placed := sum(map(len, found)):
        refusals = [replace(refusal, preemptible=not hopeless, after=placed) for refusal in refusals]
    refusals = checked(room.emptied(), wants, index, choice.flavors(index), refusals)
    if not placed:
        return [replace(refusal, preemptible=False) for refusal in refusals] if hopeless else refusals
    name = workload.pod_sets[index].name if len(wants) > 1 else ""
    gang = Refusal(Code.GANG, name, needed=count, available=len(found[index]), preemptible=not hopeless)
    return [_with_fewer(room, workload, wants, gang) if hopeless else gang, *refusals]


def _with_fewer(empty: Room, workload: Workload, wants: Sequence[Want], gang: Refusal) -> Refusal:
    """With the pod set to shrink, the largest for which that helps, and how far."""
    if len(wants) == 1:
        return replace(gang, count=gang.available)
    for index in sorted(range(len(wants)), key=lambda index: -wants[index].pods):
        if most := most_at_once(empty, wants, index):
            return replace(gang, count=most, where=workload.pod_sets[index].name)
    return gang
