"""When an aligned pod's binding is sent."""

import json

import pytest

from bayplan.controllers.controller import Controller
from bayplan.controllers.events import Events
from bayplan.controllers.pod.numa_bind_gate import PATIENCE
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.defaulting import Defaults
from bayplan.objects.times import spell_time
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.scheduler.engine import Engine
from tests.support.numa import container, empty_report
from tests.support.scenes import Scene, node, pod


def bindings(controller):
    controller.decide()
    return [errand.write.body["metadata"]["name"] for errand in iter(controller.next_write, None)]


@pytest.mark.parametrize(
    ("terminating", "init", "waits"),
    [
        pytest.param(True, [container(6)], True, id="the freed CPUs would draw its init container from the GPUs"),
        pytest.param(False, [container(6)], False, id="nothing is terminating"),
        pytest.param(True, [], False, id="one container fits either way"),
    ],
)
def test_a_pod_waits_a_while_if_a_terminating_one_could_get_it_rejected(terminating, init, waits):
    machine = [node("n", gpus=4, cpus=30), write_report(empty_report())]
    scene = Scene([*machine, pod("gpus", 2, cpus=2), pod("cpus", 0, cpus=10, at=1)]).at(2)
    now, controller = scene.store.now, Controller(Engine.empty(Settings(), validating=True), Events(backlog=0))
    new = pod("new", 1, cpus=4, schedulerName="bayplan", initContainers=[{"name": "init", **each} for each in init])
    Defaults().apply(new)
    scene.store.create(kinds.POD, new | {"status": {"phase": "Pending"}})
    if terminating:
        scene.store.objects[kinds.POD]["default/cpus"]["metadata"]["deletionTimestamp"] = spell_time(now + 60_000)
    controller.advance(now)
    for kind, bodies in scene.store.objects.items():
        for body in bodies.values():
            controller.intake.changed(kind, json.dumps(body).encode())
    at_once = bindings(controller)
    controller.advance(now + PATIENCE)
    assert (at_once, bindings(controller)) == (([], ["new"]) if waits else (["new"], []))
