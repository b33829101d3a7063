"""Why a workload cannot start: what each layer says, whether or not another has already refused."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

from msgspec import Struct
from msgspec.structs import replace

from bayplan.engine.offers import Offer, Search, could_ever_run, wants_of
from bayplan.engine.planning import Want, fill, group_of, hardest_first, here, plan, scattered, unrelated
from bayplan.engine.rack_misses import nearest_miss
from bayplan.engine.racks import racked
from bayplan.engine.room import Room
from bayplan.engine.trial import Trial
from bayplan.engine.world import World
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
    if isinstance(offer := Search(world, workload, leaf, preempt=False).run(), Offer):
        return Verdict(nodes=tuple(node for nodes in offer.plan for node in nodes))
    never = not could_ever_run(world, workload, leaf)
    counts = [pod_set.minimum for pod_set in workload.pod_sets]
    if leaf:
        refusals = list(dict.fromkeys(_queued(world, workload, leaf, counts)))
    else:
        refusals = _nodes(world.room, workload, [Want(workload.pod_sets[0].pod, 1)])
    # Lead with what decides: for "never" what cannot change, and otherwise what is only in use.
    refusals.sort(key=lambda refusal: (refusal.code in _BESIDE_THE_POINT, refusal.preemptible is never))
    return Verdict(tuple(refusals), never)


_BESIDE_THE_POINT = (Code.FLAVOR_TAINT, Code.FLAVOR_SELECTOR, Code.FLAVOR_CONFLICT, Code.FLAVOR_TOPOLOGY)


def _queued(world: World, workload: Workload, leaf: Leaf, counts: Sequence[int]) -> Iterator[Refusal]:
    usable: list[list[Pick]] = []
    for demand in demands(leaf.queue, workload.pod_sets, counts):
        if not demand.flavors:
            yield from (Refusal(Code.NOT_COVERED, name, n, where=leaf.name) for name, n in demand.amounts.items())
            continue
        pod, known = workload.pod_sets[demand.pod_set].pod, world.layout.flavors
        verdicts = [
            (flavor, mismatch(flavor, pod.shape) or topology_mismatch(flavor, pod, demand.amounts, leaf.queue, known))
            for flavor in _flavors(world, workload, demand)
        ]
        yield from (refusal for _, refusal in verdicts if refusal)
        usable.append([Pick(demand, flavor) for flavor, refusal in verdicts if not refusal])
    for picks in islice(product(*usable), MOST_CHOICES):
        choice = Choice(picks)
        flavors = [choice.flavors(index) for index in range(len(counts))]
        if clashes := [clash for own in flavors for n in range(len(own)) if (clash := conflict(own[n], own[:n]))]:
            yield from clashes
            continue
        yield from leaf.root.caps.refusals(workload, choice.usage)
        yield from _maxima(leaf, choice) if isinstance(leaf, Chartered) else _quota(leaf, choice)
        wants = here(wants_of(world, workload, leaf, choice, counts))
        names = "+".join(dict.fromkeys(pick.flavor.name for pick in picks))
        yield from (replace(refusal, flavor=names) for refusal in _nodes(world.room, workload, wants))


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


def _nodes(room: Room, workload: Workload, wants: Sequence[Want]) -> list[Refusal]:
    if room.boundless and workload.inlet is None:
        return [Refusal(Code.NO_NODES)]
    if plan(room, wants):
        return []
    empty = room.emptied()
    hopeless = not plan(empty, unrelated(wants))
    if hopeless:
        room, wants = empty, unrelated(wants)
    apart = [replace(refusal, preemptible=not hopeless) for refusal in _racks(room, wants)]
    if any(want.pod.closeness for want in wants) and plan(room, wants := scattered(wants)):
        return apart
    return apart + _first_unseated(room, workload, wants, hopeless=hopeless)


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


def _first_unseated(room: Room, workload: Workload, wants: Sequence[Want], *, hopeless: bool) -> list[Refusal]:
    with Trial(room) as trial:
        order = hardest_first(wants)
        found = fill(trial, wants, order)
        index = next(index for index in order if len(found[index]) < wants[index].pods)
        pod, count, *_ = wants[index]
        refusals = room.refusals(pod)
    if not any(found):
        return [replace(refusal, preemptible=False) for refusal in refusals] if hopeless else refusals
    name = workload.pod_sets[index].name if len(wants) > 1 else ""
    gang = Refusal(Code.GANG, name, needed=count, available=len(found[index]), preemptible=not hopeless)
    return [gang, *(replace(refusal, preemptible=not hopeless, after=sum(map(len, found))) for refusal in refusals)]
