"""Evicting only some of an elastic job's pods."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from bayplan.model.keys import PART
from bayplan.model.workload import Admission, Usage, Workload
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.runs import Part, Run
from bayplan.scheduler.transaction import Transaction


def shrunk(cache: Cache, txn: Transaction, run: Run, fits: Callable[[], bool]) -> Run | None:
    """Reprieve as many of a victim's pods as the preemptor `fits` beside. Returns what must go: all, part or none.

    The transaction has the victim out, and is left with only the result out.
    """
    key = run.workload.key
    floors, allocs = cache.floors[key], cache.node_cache.of(key)
    if Counter(alloc.pod_set for alloc in allocs) - Counter(dict(enumerate(run.counts))):
        return run
    rigid = [
        floor >= count or bool(pod.topology_constraint and pod.topology_constraint.slices)
        for floor, count, pod in zip(floors, run.counts, run.pods, strict=True)
    ]
    kept = [count if fixed else 0 for count, fixed in zip(run.counts, rigid, strict=True)]
    start = txn.mark()
    txn.charge(run.leaf, run.admission.usage(tuple(kept)))
    for alloc in allocs:
        if rigid[alloc.pod_set]:
            txn.put(alloc)

    def let_back(batch: Sequence[Allocation]) -> list[Allocation]:
        """Returns the allocations that cannot come back. Halving takes few plans where most pods can."""
        mark, more = txn.mark(), Counter(alloc.pod_set for alloc in batch)
        larger = [count + more[index] for index, count in enumerate(kept)]
        txn.charge(run.leaf, _between(run.admission, larger, kept))
        for alloc in batch:
            txn.put(alloc)
        if fits():
            kept[:] = larger
            return []
        txn.rollback(mark)
        half = len(batch) // 2
        return let_back(batch[:half]) + let_back(batch[half:]) if half else list(batch)

    # The nodes where it has most pods come back first, so that the preemptor gets those where it has fewest.
    crowd = Counter(alloc.node for alloc in allocs)
    loose = sorted(
        (alloc for alloc in allocs if not rigid[alloc.pod_set]),
        key=lambda alloc: (not alloc.uid or alloc.pod.terminating, -crowd[alloc.node], alloc.node, alloc.uid or ""),
    )
    lost = let_back(loose)
    too_few = any(count < min(floor, had) for count, floor, had in zip(kept, floors, run.counts, strict=True))
    if too_few or not any(kept) or not fits():
        txn.rollback(start)
        return run
    return part_of(cache, run, tuple(kept), lost) if tuple(kept) != run.counts else None


def part_of(cache: Cache, run: Run, kept: tuple[int, ...], allocs: Sequence[Allocation]) -> Part:
    key = f"{run.workload.key}{PART}{cache.version}"  # a forecast may still have an earlier part
    counts = tuple(count - left for count, left in zip(run.counts, kept, strict=True))
    part = Part(_workload(run.workload, key, counts), run.admission, run.pods, Phase.RUNNING)
    part.counts, part.usage, part.leaf = counts, _between(run.admission, run.counts, kept), run.leaf
    part.whole, part.kept, part.lost, part.chosen = run.workload.key, kept, allocs, None
    return part


def split_off(cache: Cache, part: Part) -> None:
    """The part leaves, with its quota and its pods' allocations. The rest of the job runs on."""
    run, node_cache = cache.runs[part.whole], cache.node_cache
    cache.remove(run)
    run.counts, run.usage = part.kept, run.admission.usage(part.kept)
    cache.add(run)
    part.phase = Phase.LEAVING
    cache.add(part)
    for alloc in part.lost:
        if not alloc.uid:
            node_cache.remove(alloc)
    hand_over(cache, [alloc for alloc in part.lost if alloc.uid], part.workload.key)
    part.lost = ()


def hand_over(cache: Cache, allocs: Collection[Allocation], owner: str) -> None:
    for old in allocs:
        new = Allocation(old.pod, old.node, owner, old.pod_set, old.uid)
        new.bound, new.started = old.bound, old.started
        cache.node_cache.replace(old, new)


def _workload(whole: Workload, key: str, counts: Sequence[int]) -> Workload:
    """What it would ask for to grow back."""
    sets = (replace(each, count=n, minimum=min(1, n)) for each, n in zip(whole.pod_sets, counts, strict=True))
    return replace(whole, key=key, pod_sets=tuple(sets), caps=())


def _between(admission: Admission, more: Sequence[int], fewer: Sequence[int]) -> Usage:
    less = admission.usage(tuple(fewer))
    return {fr: amount - less[fr] for fr, amount in admission.usage(tuple(more)).items()}
