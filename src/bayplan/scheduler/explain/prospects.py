"""Whether a workload could ever run."""

from collections.abc import Hashable, Sequence
from enum import Enum
from typing import NamedTuple

from bayplan.model.growth import growable
from bayplan.model.queues import Flavor
from bayplan.model.steps import Budget, allowance
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.choices import Choice
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.explain.proofs import ruled_out
from bayplan.scheduler.fit.growth import fixed_until, on_new_nodes
from bayplan.scheduler.fit.offers import Assignments, nodes_key, wants_of
from bayplan.scheduler.fit.planning import plan, unrelated

MOST_UNDECIDED = 8
"""Choices of flavors on whose nodes the search may give up, for one workload."""


class Chance(Enum):
    POSSIBLE = "possible"
    UNSURE = "unsure"  # a search gave up. It is tried like any other, but gets no reservation
    LATER = "later"  # only on nodes that an autoscaler has failed to add, and will be asked for again
    NEVER = "never"


class Prospect(NamedTuple):
    chance: Chance
    choice: Choice | None = None  # the flavors that would do, or the first that could not be decided


def prospect(cache: Cache, workload: Workload, leaf: QueueAccount | None) -> Prospect:
    """Whether the workload would fit at its smallest size if everything else ended."""
    with Budget(cache.node_cache.steps, allowance(workload, 1)):
        return _prospect(cache, workload, leaf)
    return Prospect(Chance.UNSURE)


def _prospect(cache: Cache, workload: Workload, leaf: QueueAccount | None) -> Prospect:
    counts = [pod_set.minimum for pod_set in workload.pod_sets]
    if cache.namespace_quotas.refusals(workload, counts, None):
        return Prospect(Chance.NEVER)
    empty, ways = cache.node_cache.emptied(), Assignments(cache, workload, leaf, counts)
    tried, undecided, later = set[Hashable](), list[Choice](), None
    for choice in ways.idle():
        wants = wants_of(cache, workload, leaf, choice, counts)
        wants = unrelated(on_new_nodes(workload, choice, wants, guess=True) or wants)
        if not later and any(stalled := [stalled_in(workload, choice.flavors(n)) for n in range(len(wants))]):
            rest = [want._replace(pods=0) if own else want for want, own in zip(wants, stalled, strict=True)]
            later = None if ruled_out(empty, rest) else choice
        if (key := nodes_key(wants)) in tried:
            continue
        tried.add(key)
        if plan(empty, wants):
            return Prospect(Chance.POSSIBLE, choice)
        if not ruled_out(empty, wants):
            undecided.append(choice)
            if len(undecided) == MOST_UNDECIDED:
                break
    if later:
        return Prospect(Chance.LATER, later)
    if undecided:
        return Prospect(Chance.UNSURE, undecided[0])
    if ways.gave_up:
        return Prospect(Chance.UNSURE)
    return Prospect(Chance.NEVER)


def stalled_in(workload: Workload, flavors: Sequence[Flavor]) -> list[Flavor]:
    """Those of a pod set's autoscaled flavors that failed to grow, and count as fixed pools for a while."""
    return [flavor for flavor in flavors if fixed_until(flavor, workload)] if growable(flavors) else []
