"""Making room for an admitted gang that has lost some, before it is given up."""

from collections.abc import Sequence
from typing import NamedTuple

from bayplan.scheduler.cache import World
from bayplan.scheduler.fit.planning import Plan, seats_of
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.node_cache import Seat
from bayplan.scheduler.preemption.victims import Preemption, Preemptor
from bayplan.scheduler.runs import REPAIR, Run
from bayplan.scheduler.transaction import Trial


class Repair(NamedTuple):
    """Room that overlaps with victims. It has its own owner until they go, as a gang keeps only seats that fit."""

    plan: Plan
    awaited: Sequence[str]  # the keys of those in the way


def room_for_the_rest(world: World, run: Run, *, from_queues: bool) -> Preemption | None:
    """Victims whose going makes the gang whole. Its queue's rules judge it as if it were waiting for its quota."""
    wants = Gang(world.room, run).missing()
    if not any(want.pods for want in wants):
        return None
    leaf = run.leaf if from_queues and run.leaf and run.leaf.name not in world.layout.closed else None
    with Trial(world.room) as trial:
        trial.charge(leaf, run.usage, -1)
        contender = world.contender(run.workload, leaf) if leaf else None
        return Preemptor(world, run.workload, contender, run.usage, wants, paid=True).attempt(entitled=False)


def keep_room(world: World, run: Run, nodes: Plan) -> None:
    for pod, node in list(seats_of(Gang(world.room, run).missing(), nodes)):
        world.room.add(Seat(pod, node, run.workload.key + REPAIR))


def let_room_go(world: World, key: str) -> None:
    for seat in world.room.of(key + REPAIR):
        world.room.remove(seat)
