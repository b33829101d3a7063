"""The availability profile's shortcuts give what counting afresh would."""

import random

from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.scheduler.reservations.interval import FOREVER, Interval
from bayplan.scheduler.reservations.node_timeline import NodeTimeline
from benchmarks.stalls import Site, node, pod_set
from tests.support.scenes import GPU


def test_nodes_that_share_their_later_steps_get_their_own_earlier_ones():
    rng, shared = random.Random(1), 0
    for _ in range(300):
        names, shape = "abcdef", Shape(requests=((GPU, rng.choice([1, 2, 8])),))
        length, intervals = rng.choice([1, 3, 8, FOREVER]), []
        for start in rng.sample([6, 10, 14], rng.randint(1, 2)):
            needs = {name: {GPU: rng.choice([8, 8, 8, 6]), "pods": 1} for name in names}
            intervals.append(Interval(start, rng.choice([start + 2, start + 4, FOREVER]), None, {}, needs))
        tails = {}
        for name in names:
            ends = rng.choices([*range(8), FOREVER], k=rng.randrange(4))
            pods = [(end, Pod(Shape(requests=((GPU, 2),)))) for end in ends]
            timeline = NodeTimeline(Node(name, ((GPU, 8), ("pods", 110))), pods)
            shared += bool(tails)
            args = shape, length, tuple(intervals)
            assert timeline.slots(*args, tails) == timeline.slots(*args, {})
    assert shared > 500


def test_the_room_for_a_shape_follows_starts_endings_and_nodes():
    site, rng, running = Site(6), random.Random(1), []
    pods = [pod_set("job", gpus).pod for gpus in (1, 4, 8)]
    pods.append(pod_set("picky", 1, node_selector=(("checked", "yes"),)).pod)
    state = site.engine._state
    for index in range(80):
        if (draw := rng.random()) < 0.5:
            site.submit(f"j{index}", pod_set("job", rng.choice([1, 2, 4, 8])))
        elif draw < 0.8 and running:
            site.engine.forget(running.pop(rng.randrange(len(running))))
        else:
            site.engine.set_node(node(rng.randrange(8), checked=rng.choice(["yes", "no"])))
        running += [each.workload.key for each in site.settle()]
        profile, cluster = state.reservations.profile(), state.cache.node_cache.cluster
        assert list(map(profile.room_for, pods)) == list(map(cluster.room_for, pods))
