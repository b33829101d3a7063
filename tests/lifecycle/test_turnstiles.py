"""When an aligned pod's binding is sent."""

import json

import pytest

from bayplan.engine.engine import Engine
from bayplan.formats import kinds
from bayplan.formats.defaulting import Defaults
from bayplan.formats.kubelet.reports import write_report
from bayplan.formats.times import spell_time
from bayplan.lifecycle.controller import Controller
from bayplan.lifecycle.events import Events
from bayplan.lifecycle.turnstiles import PATIENCE
from bayplan.model.settings import Settings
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
