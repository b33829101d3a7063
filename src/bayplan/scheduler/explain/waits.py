"""Why a workload is still waiting, given those who wait with it."""

from bayplan.model.refusals import Code, Refusal
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.explain.verdicts import Verdict, judge

MOST_NAMES = 5


def ahead(engine: Engine, key: str) -> Refusal | None:
    """What stands in its way other than quota and nodes."""
    if key in engine.claims:
        left = sorted(run.workload.name for run in engine.claims[key][1] if run.workload.key in engine.world.leaving)
        return Refusal(Code.PREEMPTING, ", ".join(left[:MOST_NAMES]), count=len(left))
    if not (group := engine.lines.groups.get(key)):
        return None
    line = group.line
    if line.strict and line.leaf and (head := line.head(engine.world)) and head.first.key != key:
        return Refusal(Code.BEHIND, head.first.name, where=line.leaf.name)
    return group.refusal or line.blocker


def why_waiting(engine: Engine, key: str) -> Verdict | None:
    """None if it does not wait, or has yet to be tried."""
    world, lines = engine.world, engine.lines
    if key in lines.barred:
        return Verdict((lines.barred[key][1],), never=lines.barred[key][1].code is not Code.SET_ASIDE)
    refusal = ahead(engine, key)
    rival = Verdict((refusal,)) if refusal else None
    if not (group := lines.groups.get(key)):
        return rival
    line = group.line
    if group not in line.parked and line.stalled is None:
        return None
    if rival and refusal is not line.blocker and line.viable(group, world):
        return rival
    if not group.verdict or group.verdict[0] != world.version:
        group.verdict = (world.version, judge(world, group.first))
    return group.verdict[1] if group.verdict[1].refusals else rival
