"""What is done for the front of a line must not cost more as the line grows."""

import random

from bayplan.model.heap import Heap
from bayplan.scheduler.queue import manager as lines
from tests.support.scenes import Scene, flavor, job, node, priorities, queue


def backlog():
    waiting = [job(f"j{i}", gpus=1 + i % 3, at=1 + i, priority=5 if i % 7 == 0 else None) for i in range(60)]
    scene = Scene([node("n1"), flavor(), *queue(gpus=8), *priorities(5), job("full", gpus=8), *waiting]).at(100)
    return scene.simulation.controller.engine


def test_a_heap_gives_its_items_in_order_after_any_moves():
    rng, heap, ranks = random.Random(1), Heap(), {}
    for _ in range(2000):
        item = rng.randrange(40)
        if rng.random() < 0.4:
            heap.discard(item)
            ranks.pop(item, None)
        else:
            ranks[item] = (rng.randrange(3), item)
            heap.put(item, ranks[item])
        assert list(heap.lowest()) == sorted(ranks, key=ranks.get)


def test_the_front_is_the_first_in_rank_across_groups():
    engine = backlog()
    (line,) = (each for each in engine._queues.by_leaf.values() if each.eq_classes)
    for size in (1, 4, 12, 100):
        assert line.front(size, engine._cache) == sorted(engine._queues, key=lambda workload: workload.rank)[:size]


def test_a_copy_takes_whole_groups_and_shares_none(monkeypatch):
    engine = backlog()
    waiting = sorted(each.key for each in engine._queues)
    monkeypatch.delattr(lines, "likeness_of")  # which is worked out for each workload that is added
    twin = engine._state.copy()
    assert sorted(each.key for each in twin.queues) == waiting and len(waiting) == 60
    for key in waiting:
        twin.forget(key)
    assert not list(twin.queues)
    assert sorted(each.key for each in engine._queues) == waiting
