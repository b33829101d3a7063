"""Evicting only some of an elastic job's pods."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from bayplan.model.workload import Admission, Usage, Workload
from bayplan.scheduler.cache import World
from bayplan.scheduler.node_cache import Seat
from bayplan.scheduler.runs import PART, Part, Phase, Run
from bayplan.scheduler.transaction import Trial


def shrunk(world: World, trial: Trial, run: Run, fits: Callable[[], bool]) -> Run | None:
    """Let back as much of a victim as the preemptor still `fits` beside. What must go, which may be all or nothing.

    The trial has the victim out, and is left with only the result out.
    """
    key = run.workload.key
    floors, seats = world.floors[key], world.room.of(key)
    if Counter(seat.pod_set for seat in seats) - Counter(dict(enumerate(run.counts))):
        return run
    rigid = [
        floor >= count or bool(pod.closeness and pod.closeness.slices)
        for floor, count, pod in zip(floors, run.counts, run.pods, strict=True)
    ]
    kept = [count if fixed else 0 for count, fixed in zip(run.counts, rigid, strict=True)]
    start = trial.mark()
    trial.charge(run.leaf, run.admission.usage(tuple(kept)))
    for seat in seats:
        if rigid[seat.pod_set]:
            trial.put(seat)

    def let_back(batch: Sequence[Seat]) -> list[Seat]:
        """Those that cannot come back. Halving takes few plans where most pods can."""
        mark, more = trial.mark(), Counter(seat.pod_set for seat in batch)
        larger = [count + more[index] for index, count in enumerate(kept)]
        trial.charge(run.leaf, _between(run.admission, larger, kept))
        for seat in batch:
            trial.put(seat)
        if fits():
            kept[:] = larger
            return []
        trial.rollback(mark)
        half = len(batch) // 2
        return let_back(batch[:half]) + let_back(batch[half:]) if half else list(batch)

    # The nodes where it has most pods come back first, so that the preemptor gets those where it has fewest.
    crowd = Counter(seat.node for seat in seats)
    loose = sorted(
        (seat for seat in seats if not rigid[seat.pod_set]),
        key=lambda seat: (not seat.uid or seat.pod.terminating, -crowd[seat.node], seat.node, seat.uid or ""),
    )
    lost = let_back(loose)
    too_few = any(count < min(floor, had) for count, floor, had in zip(kept, floors, run.counts, strict=True))
    if too_few or not any(kept) or not fits():
        trial.rollback(start)
        return run
    return part_of(world, run, tuple(kept), lost) if tuple(kept) != run.counts else None


def part_of(world: World, run: Run, kept: tuple[int, ...], seats: Sequence[Seat]) -> Part:
    key = f"{run.workload.key}{PART}{world.version}"  # a forecast may still have an earlier part
    counts = tuple(count - left for count, left in zip(run.counts, kept, strict=True))
    part = Part(_workload(run.workload, key, counts), run.admission, run.pods, Phase.RUNNING)
    part.counts, part.usage, part.leaf = counts, _between(run.admission, run.counts, kept), run.leaf
    part.whole, part.kept, part.lost, part.chosen = run.workload.key, kept, seats, None
    return part


def split_off(world: World, part: Part) -> None:
    """The part leaves, with its quota and its pods' seats. The rest of the job runs on."""
    run, room = world.runs[part.whole], world.room
    world.remove(run)
    run.counts, run.usage = part.kept, run.admission.usage(part.kept)
    world.add(run)
    part.phase = Phase.LEAVING
    world.add(part)
    for seat in part.lost:
        if not seat.uid:
            room.remove(seat)
    hand_over(world, [seat for seat in part.lost if seat.uid], part.workload.key)
    part.lost = ()


def hand_over(world: World, seats: Collection[Seat], owner: str) -> None:
    for old in seats:
        new = Seat(old.pod, old.node, owner, old.pod_set, old.uid)
        new.bound, new.started = old.bound, old.started
        world.room.replace(old, new)


def _workload(whole: Workload, key: str, counts: Sequence[int]) -> Workload:
    """What it would ask for to grow back."""
    sets = (replace(each, count=n, minimum=min(1, n)) for each, n in zip(whole.pod_sets, counts, strict=True))
    return replace(whole, key=key, pod_sets=tuple(sets), caps=())


def _between(admission: Admission, more: Sequence[int], fewer: Sequence[int]) -> Usage:
    less = admission.usage(tuple(fewer))
    return {budget: amount - less[budget] for budget, amount in admission.usage(tuple(more)).items()}
