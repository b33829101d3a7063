"""Whether a workload could ever run."""

from collections.abc import Hashable, Sequence
from enum import Enum
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.engine.offers import Ways, nodes_key, wants_of
from bayplan.engine.planning import Want, plan, unrelated
from bayplan.engine.proofs import ruled_out
from bayplan.engine.world import World
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Leaf
from bayplan.quota.choices import Choice

MOST_UNDECIDED = 8
"""Choices of flavors on whose nodes the search may give up, for one workload."""


class Chance(Enum):
    POSSIBLE = "possible"
    UNSURE = "unsure"  # a search gave up. It is tried like any other, but nothing is held or set aside for it
    NEVER = "never"


class Prospect(NamedTuple):
    chance: Chance
    choice: Choice | None = None  # the one that would do, or the first that could not be decided


def prospect(world: World, workload: Workload, leaf: Leaf | None) -> Prospect:
    """Whether its smallest size would fit if everything else ended."""
    counts = [pod_set.minimum for pod_set in workload.pod_sets]
    empty, ways = world.room.emptied(), Ways(world, workload, leaf, counts)
    tried, undecided = set[Hashable](), list[Choice]()
    for choice in ways.idle():
        wants = unrelated(wants_of(world, workload, leaf, choice, counts))
        if (key := nodes_key(wants)) in tried:
            continue
        tried.add(key)
        if plan(empty, wants):
            return Prospect(Chance.POSSIBLE, choice)
        if not ruled_out(empty, wants):
            undecided.append(choice)
            if len(undecided) == MOST_UNDECIDED:
                break
    if undecided:
        return Prospect(Chance.UNSURE, undecided[0])
    if leaf and ways.gave_up and not ruled_out(empty, _on_any_flavor(world, workload, leaf, counts)):
        return Prospect(Chance.UNSURE)
    return Prospect(Chance.NEVER)


def _on_any_flavor(world: World, workload: Workload, leaf: Leaf, counts: Sequence[int]) -> list[Want]:
    """Pods that may use every node which some flavor would give them. None if a flavor's nodes are not here."""
    if any(queue == leaf.name for queue, _ in world.layout.deferred):
        return []
    granted = tuple(each for flavor in world.flavors_for(workload).values() for each in flavor.tolerations)
    return [
        want._replace(pod=replace(pod, shape=replace(pod.shape, tolerations=pod.shape.tolerations + granted)))
        for want in wants_of(world, workload, leaf, Choice(()), counts)
        for pod in (replace(want.pod, closeness=None),)
    ]
