"""One call of `Engine.schedule`: preemptors are served first, and then cycles run until nothing is worth a try."""

from bayplan.model.faults import Blame, Stage, culprit_of, refusal_for
from bayplan.model.keys import job_key
from bayplan.model.steps import LAST_TURN
from bayplan.scheduler.assume import assume
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.cycle import Cycle
from bayplan.scheduler.decisions import Decision, Preempt
from bayplan.scheduler.fit.offers import Offer, Search, with_access
from bayplan.scheduler.fit.planning import stands
from bayplan.scheduler.moves.defragment import defragment, move_for
from bayplan.scheduler.moves.movers import Movers
from bayplan.scheduler.moves.places import take_place
from bayplan.scheduler.promises import check_usage
from bayplan.scheduler.queue.manager import ANYTHING
from bayplan.scheduler.reservations.screen import Screen
from bayplan.scheduler.runs import Run
from bayplan.scheduler.state import State
from bayplan.scheduler.transaction import Transaction


def schedule(state: State, cycles: int) -> list[Decision]:
    """A fault sets aside the one workload that it is blamed on."""
    state.decisions = [_still_due(state.cache, each) for each in state.decisions]
    try:
        _run_cycles(state, cycles)
    except Exception as error:
        # Every transaction has been undone by now. With no culprit named, the likeliest is whoever came last.
        key = job_key(culprit_of(error) or next(reversed(state.queues.eq_classes), ""))
        if state.faults.strict or not key:
            raise
        state.failed[key], state.freed = error, True
        state.set_aside(key, refusal_for(Stage.DECIDING, error))
    if state.validating:
        check_usage(state.cache)
    decisions, state.decisions = state.decisions, []
    return decisions


def _still_due(cache: Cache, decision: Decision) -> Decision:
    """A repair decides between two calls of `schedule`, and a victim may have ended since."""
    assert isinstance(decision, Preempt)
    victims = (pair for pair in decision.victims if pair[0].key in cache.leaving or pair[0].key in cache.parts)
    return Preempt(decision.workload, decision.admission, tuple(victims))


def _run_cycles(state: State, cycles: int) -> None:
    cache, queues = state.cache, state.queues
    if cache.retry_at is not None and cache.retry_at <= cache.now:
        cache.retry_at = state.moves_sought_at = None
        queues.wake(ANYTHING)
    if state.nodes_changed:
        state.nodes_changed = False
        queues.reconsider()
    _serve_preemptors(state)
    screen = Screen(state)
    if state.newcomers:  # they must not get to freed capacity before those who were waiting for it
        state.newcomers = False
        screen.unpark()
    for _ in range(cycles):
        if not (heads := queues.heads()):
            if screen.unpark():
                continue
            if state.moves_due:
                defragment(state)
            break
        if not (heads := screen.heads(heads)):
            continue
        state.tried.update(dict.fromkeys(heads))
        before = len(state.decisions)
        Cycle(state).run(heads)
        if any(isinstance(decision, Preempt) for decision in state.decisions[before:]):
            break


def _serve_preemptors(state: State) -> None:
    """Workloads for which victims were evicted, and jobs that are being moved, come before every queue."""
    cache, queues = state.cache, state.queues
    if state.freed:
        state.freed = False
        for key in sorted(state.preemptors, key=lambda key: cache.runs[key].workload.rank):
            with Blame(key):
                _retry_preemptor(state, cache.runs[key])
    for key in sorted(state.moving):
        if eq_class := queues.eq_classes.get(key):
            with Blame(key):
                take_place(state, eq_class.workloads[key], eq_class.queue.leaf)
        elif key in queues.barred:
            state.end_move(key)
    entitled = [workload for key in state.entitled if (workload := queues.get(key)) and not workload.closed_gate]
    for workload in sorted(entitled, key=lambda workload: workload.rank):
        if eq_class := queues.eq_classes.get(workload.key):
            leaf = eq_class.queue.leaf
            with Blame(workload.key):
                if isinstance(offer := Search(cache, workload, leaf, entitled=True, turn=LAST_TURN).run(), Offer):
                    assume(state, workload, leaf, offer)
                elif cache.movable:  # a restart may have come between two of its moves
                    move_for(state, workload, leaf, Movers(cache))
    state.entitled.clear()


def _retry_preemptor(state: State, run: Run) -> None:
    """Admit it if it fits now. If its victims have gone and it still does not, it may preempt again."""
    cache, workload, leaf = state.cache, run.workload, run.leaf
    promised, awaited = state.preemptors[workload.key]
    with Transaction(cache.node_cache) as txn:
        txn.remove(run)
        offer = Offer(promised.choice, with_access(cache, workload, leaf, promised.wants), promised.plan)
        fits = stands(cache.node_cache, offer.wants, offer.plan)
        fits = fits and (not leaf or leaf.admits(workload, offer.choice.usage))
        found = offer if fits else Search(cache, workload, leaf, preempt=False).run()
    waiting = any(victim.workload.key in cache.leaving for victim in awaited)
    # While victims are still going, only an offer of the same quota is worth taking instead.
    if isinstance(found, Offer) and (not waiting or found.choice.usage == promised.choice.usage):
        state.drop(workload.key)
        assume(state, workload, leaf, found)
    elif not waiting:
        state.requeue(workload)
        state.entitled.add(workload.key)
