"""Seeded clusters with all of Volcano's features together, in the engine's validating mode."""

import random
from collections import Counter

import pytest

from bayplan.frontends.volcano import keys
from bayplan.objects.bodies import annotation, at
from tests.support.scenes import GPU, node, owner, priorities
from tests.support.seeds import SEEDS
from tests.support.volcano import Scene, conf, job, member, pod_group, queue, task

PARENTS = {"a": "lab", "b": "lab", "c": "root"}


def cluster(rng):
    def maybe(*values):
        return rng.choice([None, *values])

    objects = [*(node(f"n{n}", rng.choice([4, 8])) for n in range(3)), *priorities(1, 2)]
    objects.append(queue("lab", capability=maybe(8, 12), deserved=maybe(8)))
    for name, parent in PARENTS.items():
        sizes = {"capability": maybe(8), "deserved": maybe(2, 4), "guarantee": maybe(None, 1)}
        objects.append(queue(name, parent=parent, weight=rng.randint(1, 3), priority=rng.choice([0, 0, 1]), **sizes))
    actions = ", ".join(rng.sample(["reclaim", "gangreclaim", "preempt", "gangpreempt", "backfill"], 2))
    objects.append(conf(actions, "gang", rng.choice(["capacity", "proportion"])))
    for name in (f"j{number}" for number in range(14)):
        start, runs, pods = rng.randrange(0, 100, 5), rng.randrange(10, 60, 5), rng.randint(1, 3)
        spec = {"queue": rng.choice(list(PARENTS)), "priorityClassName": maybe("p1", "p2")}
        if rng.random() < 0.25:
            objects.append(pod_group(name, pods, maybe(pods, pods + 1), **spec))
            objects += [member(f"{name}-{n}", name, at=start, runs=runs) for n in range(pods)]
            continue
        tasks = [task("worker", pods, rng.randint(1, 2)), task("chief", 1, 1, after=maybe(["worker"]) or ())]
        policies = maybe([{"event": "PodEvicted", "action": "RestartJob"}])
        objects.append(job(name, tasks=tasks, at=start, runs=runs, minAvailable=maybe(1), policies=policies, **spec))
    return objects


def check(scene):
    pods = Counter(annotation(pod, keys.GROUP_NAME) for pod in scene.live_pods())
    groups = {group["metadata"]["name"]: group for group in scene.all(keys.POD_GROUP)}
    for name, group in groups.items():
        assert pods[name] == 0 or pods[name] >= group["spec"]["minMember"], f"{owner(group)} runs in part"
        if "ownerReferences" in group["metadata"] and at(group, "status", "phase") not in (None, "Pending"):
            assert pods[name], f"{owner(group)} is enqueued, and does not run"
    used = Counter()
    for pod in scene.live_pods():
        leaf = groups[annotation(pod, keys.GROUP_NAME)]["spec"]["queue"]
        used.update(dict.fromkeys((leaf, PARENTS[leaf]), int(pod["spec"]["containers"][0]["resources"]["limits"][GPU])))
    scene.dump()
    for name, body in scene.store.objects[keys.QUEUE].items():
        assert used[name] <= (at(body, "spec", "capability", GPU) or 99)
        assert used[name] == int(at(body, "status", "allocated", GPU) or 0)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_gangs_are_whole_limits_hold_a_restart_moves_nothing_and_all_ends(seed):
    rng = random.Random(seed)
    scene = Scene(cluster(rng))
    for moment in range(0, 200, 10):
        check(scene.at(moment))
        if rng.random() < 0.3:
            before = scene.nodes()
            scene.simulation.restart()
            assert scene.at(moment).nodes() == before
    check(scene.at())
    assert not scene.running()
    for body in scene.all(keys.JOB):
        assert at(body, "status", "state", "phase") in keys.ENDED or scene.why(body["metadata"]["name"])
