"""Why a workload is still waiting, given the other pending workloads."""

from msgspec.structs import replace

from bayplan.model.refusals import Code, Refusal
from bayplan.scheduler.explain.verdicts import Verdict
from bayplan.scheduler.queue.manager import EquivalenceClass
from bayplan.scheduler.state import State

MOST_NAMES = 5


def ahead(state: State, key: str) -> Refusal | None:
    """What blocks it apart from quota and nodes: its own victims, the head of a strict queue, or a reservation."""
    if key in state.preemptors:
        left = sorted(run.workload.name for run in state.preemptors[key][1] if run.workload.key in state.cache.leaving)
        return Refusal(Code.PREEMPTING, ", ".join(left[:MOST_NAMES]), count=len(left))
    if not (eq_class := state.queues.eq_classes.get(key)):
        return None
    queue = eq_class.queue
    if queue.strict and queue.leaf and (head := queue.head(state.cache)) and head.first.key != key:
        return Refusal(Code.BEHIND, head.first.name, where=queue.leaf.name)
    return _behind_leader(state, eq_class) if eq_class.leader else eq_class.refusal or queue.blocker


def _behind_leader(state: State, follower: EquivalenceClass) -> Refusal | None:
    """A follower is not tried. If it fits, then what stopped the class at the front of its line stops it too."""
    if _verdict(state, follower).refusals:
        return None
    front = follower
    while front.leader:
        front = front.leader
    if (refusal := front.refusal) and refusal.code is Code.HELD:
        return replace(refusal, needed=-1 if (limit := follower.first.time_limit) is None else limit)
    return refusal


def _verdict(state: State, eq_class: EquivalenceClass) -> Verdict:
    if not eq_class.verdict or eq_class.verdict[0] != state.cache.version:
        eq_class.verdict = (state.cache.version, state.known_misses.verdict(eq_class))
    return eq_class.verdict[1]


def why_waiting(state: State, key: str) -> Verdict | None:
    """None if the workload is not pending, or has yet to be tried."""
    cache, queues = state.cache, state.queues
    if key in queues.barred:
        return Verdict((queues.barred[key][1],), never=queues.barred[key][1].code is not Code.SET_ASIDE)
    refusal = ahead(state, key)
    rival = Verdict((refusal,)) if refusal else None
    if not (eq_class := queues.eq_classes.get(key)):
        return rival
    queue = eq_class.queue
    if eq_class not in queue.parked and queue.stalled is None:
        return None
    if rival and refusal is not queue.blocker and queue.viable(eq_class, cache):
        return rival
    return verdict if (verdict := _verdict(state, eq_class)).refusals else rival
