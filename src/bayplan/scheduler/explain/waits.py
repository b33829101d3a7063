"""Why a workload is still waiting, given the other pending workloads."""

from bayplan.model.refusals import Code, Refusal
from bayplan.scheduler.explain.verdicts import Verdict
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
    return eq_class.refusal or queue.blocker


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
    if not eq_class.verdict or eq_class.verdict[0] != cache.version:
        eq_class.verdict = (cache.version, state.known_misses.verdict(eq_class))
    return eq_class.verdict[1] if eq_class.verdict[1].refusals else rival
