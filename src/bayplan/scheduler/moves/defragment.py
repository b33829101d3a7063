"""When moves are looked for, and for whom: once no cycle can admit anything more."""

import heapq
from collections.abc import Iterator, Sequence
from math import inf

from bayplan.model.faults import Blame
from bayplan.model.workload import Cause, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.assume import assume
from bayplan.scheduler.fit.offers import Lack
from bayplan.scheduler.moves.movers import Movers, as_restarted
from bayplan.scheduler.moves.places import hold_place
from bayplan.scheduler.moves.search import Moves, MoveSearch
from bayplan.scheduler.promises import check_admission
from bayplan.scheduler.queue.manager import EquivalenceClass
from bayplan.scheduler.reservations.reservation import JobReservation
from bayplan.scheduler.state import State

MOST_WAITING = 16
"""Kinds of waiting workload that moves are sought for after one change, the highest ranks first."""


def defragment(state: State) -> None:
    """Make the moves that let one waiting workload start, if there are any."""
    state.moves_sought_at = state.revision
    if state.cache.starting:
        return
    movers = Movers(state.cache)
    for eq_class in heapq.nsmallest(MOST_WAITING, _short_of_nodes(state), key=lambda each: each.first.rank):
        if move_for(state, eq_class.first, eq_class.queue.leaf, movers):
            return


def move_for(state: State, workload: Workload, leaf: QueueAccount | None, movers: Movers) -> bool:
    with Blame(workload.key):
        if moves := find_moves(state, workload, leaf, movers):
            _begin(state, workload, moves)
    return bool(moves)


def find_moves(state: State, workload: Workload, leaf: QueueAccount | None, movers: Movers) -> Moves | None:
    """Moves that delay no other workload's reservation."""
    cache = state.cache
    if not workload.may_preempt or workload.closed_gate or workload.application or cache.node_cache.boundless:
        return None
    if workload.untrusted and cache.leaving:  # the nodes that are being left go first to the jobs that wait
        return None
    # The blocked head of a StrictFIFO queue keeps the others of its cohort from borrowing what it waits for.
    blocked = (each.leaf for each in state.queues.by_leaf.values() if each.stalled and not each.stalled & Lack.NODES)
    may_borrow = not any(leaf and each and each is not leaf and each.root is leaf.root for each in blocked)
    search = MoveSearch(cache, workload, leaf, movers)
    if not (moves := search.run(may_borrow=may_borrow)):
        return None
    others = [each for each in state.reservations.current() if each.workload.key != workload.key]
    if not _delays(state, workload, moves, others):
        return moves
    moves = search.run({node for each in others for node in each.pods}, may_borrow=may_borrow)
    return None if not moves or _delays(state, workload, moves, others) else moves


def _short_of_nodes(state: State) -> Iterator[EquivalenceClass]:
    cache = state.cache
    for queue in state.queues.by_leaf.values():
        head = queue.head(cache) if queue.stalled and not queue.blocker else None
        for eq_class, lack in ({head: queue.stalled or 0} if head else queue.wakeable).items():
            if lack & Lack.NODES and not lack & Lack.RESERVATION and queue.viable(eq_class, cache):
                yield eq_class


def _delays(state: State, workload: Workload, moves: Moves, reservations: Sequence[JobReservation]) -> bool:
    """Tried on a copy, since a job that moves starts its time limit anew, and so changes the whole plan."""
    if not reservations:
        return False
    twin = state.copy()
    _begin(twin, workload, moves)
    starts = {each.workload.key: each.start for each in twin.reservations.current()}
    return any(starts.get(each.workload.key, inf) > each.start for each in reservations)


def _begin(state: State, workload: Workload, moves: Moves) -> None:
    """The workload becomes a preemptor whose victims have their new places. `state` may be a copy."""
    cache = state.cache
    leaf, runs = cache.destination(workload), [cache.runs[key] for key in moves.places]
    assert leaf is None or isinstance(leaf, QueueAccount)
    nodes = {node for own in moves.offer.plan for node in own}
    awaited = [
        run
        for run in cache.leaving.values()
        if (leaf and run.leaf and run.leaf.root is leaf.root)
        or any(alloc.node in nodes for alloc in run.allocs(cache.node_cache))
    ]
    assume(state, workload, leaf, moves.offer._replace(victims=dict.fromkeys(runs, Cause.MOVE), awaited=awaited))
    for run, place in zip(runs, moves.places.values(), strict=True):
        restarted = as_restarted(run)
        if state.validating:
            check_admission(cache, restarted, run.leaf, place._replace(victims={}))
        hold_place(state, restarted, place.admission(run.leaf, cache))
