"""Nothing that is stored in a namespace names work of another."""

import json
import re
from copy import deepcopy

import pytest

from bayplan.controllers.events import Events
from bayplan.objects import kinds
from tests.support import yunikorn
from tests.support.random_scenes import elastic, random_scene
from tests.support.scenes import Scene, flavor, job, node, pod, priorities, queue
from tests.support.tenants import foreign_names, hushed

NAMESPACES = ("red", "blue", "green")


def play(objects, settings=None, moments=range(0, 3000, 150), **fields):
    """Every message that was ever stored, once every version of every object has been searched."""
    scene, leaks, messages = Scene(objects, settings, validating=False, **fields), set(), set()

    def search(kind, old, new):
        leaks.update(foreign_names(new or old))
        messages.update(re.findall(r'"message": "(.*?)"', json.dumps(new)))

    scene.store.listen(search)
    scene.simulation.controller.context.events = events = Events()
    for moment in moments:
        scene.at(moment)
        while write := events.take():
            search(kinds.EVENT, None, write.body)
        scene.simulation.controller.context.events = Events(backlog=0)
        scene.dump()
        scene.simulation.controller.context.events = events
    assert leaks == set()
    return "\n".join(messages)


def in_each_namespace(objects):
    """Jobs and pods are dealt out in turn, unless they are hushed already, and LocalQueues are copied to all."""
    for index, each in enumerate(objects):
        if each["kind"] == "LocalQueue":
            yield from (each | {"metadata": each["metadata"] | {"namespace": name}} for name in NAMESPACES)
        elif each["kind"] in ("Job", "Pod") and "namespace" not in each["metadata"]:
            yield hushed(NAMESPACES[index % len(NAMESPACES)], deepcopy(each))
        else:
            yield each


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_busy_cluster(seed):
    objects, settings = random_scene(seed, preemption=True, limits=seed % 2, strict=True, giving_way=seed > 2)
    assert re.search(r"(a job|work) of queue q\d", play(list(in_each_namespace(objects)), settings))


def red(body):
    return hushed("red", body)


def blue(body):
    return hushed("blue", body)


BY_PRIORITY = {"preemption": {"withinClusterQueue": "LowerPriority"}}
SCENES = {
    "behind in a strict queue": (
        {"queueingStrategy": "StrictFIFO"},
        [red(job("a", 4)), red(job("b", 8, at=1)), blue(job("c", at=2))],
        "a job of queue team is ahead of it",
    ),
    "a reservation": (
        {},
        [red(job("a", 4, limit=3600)), red(job("b", 8, at=1)), blue(job("c", at=700))],
        "capacity is reserved for a job of queue team",
    ),
    "a forecast": (
        {},
        [red(job("a", 2)), red(job("b", 2)), red(pod("c", 2)), blue(job("d", 2)), blue(job("e", 8, at=1))],
        "because blue/hush-blue-d, work of queue team (2 jobs) and a pod with no queue have no time limit",
    ),
    "a victim": (
        BY_PRIORITY,
        [red(job("a", 8)), blue(job("b", at=1, priority=9))],
        "Preempted for a job of queue team",
    ),
    "a victim of its own namespace": (
        BY_PRIORITY,
        [red(job("a", 8)), red(job("b", at=1, priority=9))],
        "Preempted for job red/hush-red-b",
    ),
    "an elastic victim": (
        BY_PRIORITY,
        [red(elastic(job("a", 2, 4))), blue(job("b", at=1, priority=9))],
        "Preempted for a job of queue team",
    ),
    "a pod": ({}, [red(pod("a", 8)), blue(pod("b", at=1, priority=9))], "preempted for a pod with no queue"),
}


@pytest.mark.parametrize("case", SCENES)
def test_the_queue_and_the_number_are_told(case):
    spec, work, told = SCENES[case]
    objects = [*priorities(9), flavor(), node("n"), *queue(**spec), *work]
    assert told in play(list(in_each_namespace(objects)), moments=(10, 750))


def test_a_yunikorn_gang_is_not_named_to_its_victims():
    marks = {"task_group_name": "driver", **yunikorn.gang_marks(timeout=600, driver=2)}
    work = [
        yunikorn.task("hush-red-a", "a", cpus=4, namespace="red"),
        yunikorn.task("hush-blue-b", "sure", at=1, namespace="blue", **marks),
    ]
    queues = yunikorn.config(yunikorn.leaf("a"), yunikorn.leaf("sure", 4))
    assert "preempted for a job of queue root.sure (gang " in play(
        [queues, node("n", cpus=4), *work], moments=(10, 100)
    )
