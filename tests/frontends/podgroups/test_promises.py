"""The promises, on seeded random clusters in which PodGroups compete with queued jobs and lone pods."""

import random
from collections import Counter

import pytest

from bayplan.objects import kinds
from tests.support.pod_groups import LABEL, grouped_job, lose_node, native_group, pod_group
from tests.support.scenes import GPU, Scene, explained, flavor, job, node, owner, pod, priorities, queue, true
from tests.support.seeds import SEEDS

each_seed = pytest.mark.parametrize("seed", range(SEEDS))


def random_groups(seed, *, ending=True):
    """The objects, and each group's minimum. A group is one or two Jobs, whose pods differ."""
    draw = random.Random(seed)
    objects = [node(f"n{n}", draw.choice((4, 8, 8)), rack=f"r{n % 2}") for n in range(5)]
    objects += [flavor(), *queue(gpus=8), *priorities(1, 2, 3)]
    minima = {}

    def timing():
        return {"at": draw.randrange(600), "runs": draw.randrange(60, 400) if ending else None}

    for number in range(7):
        name, when, native = f"g{number}", timing(), draw.random() < 0.5
        sizes = [(draw.choice((1, 2, 4, 8)), draw.randint(1, 3)) for _ in range(draw.randint(1, 2))]
        total, priority = sum(pods for _, pods in sizes), draw.choice((None, 1, 2, 3))
        minima[name] = minimum = draw.choice((total, total, draw.randint(1, total)))
        rack = {"schedulingConstraints": {"topology": [{"key": "rack"}]}} if draw.random() < 0.3 else {}
        mode = {"disruptionMode": {draw.choice(("single", "all")): {}}}
        objects.append(native_group(name, minimum, **rack, **mode) if native else pod_group(name, minimum))
        more = {"schedulingGroup": {"podGroupName": name}} if native else {}
        for part, (gpus, pods) in enumerate(sizes):
            objects.append(grouped_job(f"{name}-{part}", gpus, pods, group=name, priority=priority, **when, **more))
    for number in range(3):
        objects.append(job(f"j{number}", draw.choice((1, 4)), draw.randint(1, 2), **timing()))
        objects.append(pod(f"p{number}", draw.choice((1, 4, 8)), priority=draw.choice((None, 2, 3)), **timing()))
    return objects, minima


def pods_by_group(scene, *phases):
    groups = (
        each["metadata"]["labels"].get(LABEL) for each in scene.all(kinds.POD) if each["status"]["phase"] in phases
    )
    return Counter(filter(None, groups))


def check_whole_and_within_nodes(scene, minima):
    started = pods_by_group(scene, "Running", "Succeeded")
    assert not [name for name in pods_by_group(scene, "Running") if started[name] < minima[name]]
    used = Counter()
    for each in scene.live_pods():
        used[each["spec"]["nodeName"]] += int(each["spec"]["containers"][0]["resources"]["limits"][GPU])
    assert used <= Counter({n["metadata"]["name"]: int(n["status"]["allocatable"][GPU]) for n in scene.all(kinds.NODE)})


@each_seed
def test_gangs_are_whole_every_wait_has_a_reason_and_all_that_can_run_does(seed):
    objects, minima = random_groups(seed)
    scene = Scene(objects)
    for moment in range(50, 1000, 150):
        check_whole_and_within_nodes(scene.at(moment), minima)
        scene.dump()
        for each in scene.all(kinds.POD):
            assert each["status"]["phase"] != "Pending" or each["status"]["conditions"][0]["message"]
    left = explained(scene.at().dump())
    assert not scene.running()
    assert not [name for name, item in left.items() if item.verdict == "fits"]


@each_seed
def test_no_eviction_is_in_vain_and_decisions_stop_though_a_node_is_lost(seed):
    objects, minima = random_groups(seed, ending=False)
    scene, owed, deleted = Scene(objects), set(), []

    def note(kind, old, new):
        if not new:
            deleted.append(old["metadata"]["name"])
        elif new["spec"].get("nodeName") and not (old and old["spec"].get("nodeName")):
            owed.difference_update((new["metadata"]["labels"].get(LABEL), new["metadata"]["name"], owner(new)))
        elif (mark := true(new, "DisruptionTarget")) and not true(old, "DisruptionTarget"):
            _, found, rest = mark["message"].partition("preempted for ")
            owed.update([rest.split()[1].strip(",").partition("/")[2]] if found else ())

    scene.store.listen(note, kinds.POD)
    assert scene.at(700) and not owed
    lose_node(scene, "n0")
    check_whole_and_within_nodes(scene.at(2000), minima)
    assert not owed
    settled = scene.nodes(), len(deleted)
    assert (scene.at(100_000).nodes(), len(deleted)) == settled


@each_seed
def test_a_restart_before_any_write_leaves_gangs_whole(seed):
    objects, minima = random_groups(seed)
    scene, draw = Scene(objects), random.Random(seed)
    simulation, carry_out = scene.simulation, scene.simulation._carry_out

    class Restarted(Exception):
        pass

    def sometimes_dying(errand):
        if errand.write.kind is kinds.POD and draw.random() < 0.15:
            raise Restarted
        carry_out(errand)

    simulation._carry_out = sometimes_dying
    for moment in range(50, 1000, 150):
        while True:
            try:
                scene.at(moment)
                break
            except Restarted:
                simulation.restart()
        check_whole_and_within_nodes(scene, minima)
