"""A job that its user holds waits for nothing and reserves nothing, and is released to where it was."""

import pytest

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks
from bayplan.jobs.hold import HOLD
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.objects import kinds
from tests.support import job_kinds, jobs, serving, yunikorn
from tests.support.queues import manifest
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue

CLUSTER = [node("n"), flavor(), *queue(gpus=8, preemption={"withinClusterQueue": "LowerPriority"}), *priorities(5)]


def held(body, value="true"):
    body["metadata"].setdefault("annotations", {})[HOLD] = value
    return body


def set_hold(scene, kind, name, value):
    scene.store.patch(kind, f"default/{name}", {"metadata": {"annotations": {HOLD: value}}})


def member(name):
    made = pod(name, labels={labels.QUEUE: "team", pod_marks.GROUP: "group"})
    made["metadata"]["annotations"][pod_marks.TOTAL] = "2"
    return made


def gang():
    marks = yunikorn.gang_marks("Hard", timeout=30, all=2)
    return [yunikorn.task(name, app="app", task_group_name="all", **marks) for name in ("j", "other")]


QUEUES = yunikorn.config(yunikorn.leaf("a"))
WORK = {
    "Job": (kinds.JOB, [job("j")]),
    **{kind.name: (kind, [job_kinds.job_of(kind), job_kinds.runtime()]) for kind in JOB_KINDS if kind is not kinds.JOB},
    "LeaderWorkerSet": (kinds.LEADER_WORKER_SET, [job_kinds.leader_worker_set()]),
    "Deployment": (kinds.DEPLOYMENT, [serving.deployment("j", 2)]),
    "StatefulSet": (kinds.STATEFUL_SET, [serving.stateful_set("j", 2)]),
    "Workload": (kinds.WORKLOAD, [jobs.workload("j")]),
    "queued pod": (kinds.POD, [pod("j", labels={labels.QUEUE: "team"})]),
    "pod with no queue": (kinds.POD, [pod("j")]),
    "pod group": (kinds.POD, [member("j"), member("a-mate")]),
    "task": (kinds.POD, [yunikorn.task("j"), QUEUES]),
    "Job of tasks": (kinds.JOB, [yunikorn.batch("j", 2, "a"), QUEUES]),
    "Job of a task group": (
        kinds.JOB,
        [yunikorn.batch("j", 2, "a", task_group_name="all", **yunikorn.gang_marks("Hard", timeout=30, all=2)), QUEUES],
    ),
    "task group": (kinds.POD, [*gang(), QUEUES]),
}


@pytest.mark.parametrize(("kind", "work"), WORK.values(), ids=WORK)
def test_every_kind_waits_until_it_is_released(kind, work):
    objects = [node("n", 64, 640), flavor(), *queue(), held(work[0]), *work[1:]]
    assert {item.reasons[0].code for item in explained(objects).values()} == {"JobHeld"}
    scene = Scene(objects).at(100)
    view = scene.simulation.controller.engine.view
    assert not (view.runs or view.queued or scene.live_pods())
    set_hold(scene, kind, "j", None)
    assert scene.at(110) and view.runs


def test_a_held_job_gives_up_its_reservation_and_keeps_its_turn():
    work = [job("wall", 4, limit=100), job("first", 8, at=1, runs=10), job("big", 8, at=2, runs=10)]
    scene = Scene([*CLUSTER, *work, job("long", 4, at=3, runs=50, limit=999), job("last", 8, at=4)], hold_after=0).at(9)
    assert scene.reason("long").startswith("RoomHeld")
    for name in ("first", "big", "last"):
        set_hold(scene, kinds.JOB, name, "true")
    assert scene.at(10).running() == {"wall": 1, "long": 1}
    assert scene.reason("big") == "JobHeld: job/big is held by the annotation bayplan.dev/hold"
    for name in ("last", "big", "first"):
        set_hold(scene, kinds.JOB, name, "false")
    assert [scene.at(200).starts[name] for name in ("first", "big", "last")] == [[100], [110], [120]]


def test_a_running_job_runs_on_and_gets_no_time_back():
    scene = Scene([*CLUSTER, job("j", 8, limit=100), job("urgent", 8, at=60, runs=10, priority=5)]).at(10)
    set_hold(scene, kinds.JOB, "j", "true")
    assert scene.at(59).running() == {"j": 1}
    assert scene.at(500).running() == {}
    set_hold(scene, kinds.JOB, "j", None)
    assert scene.at(539).running() == {"j": 1}
    assert scene.at(541).running() == {}


def test_a_job_whose_checks_run_gives_its_quota_back(monkeypatch):
    monkeypatch.setattr("bayplan.sim.checks._pending", lambda _: False)  # the check never answers
    check = manifest("AdmissionCheck", name="slow", controllerName="example.com/slow")
    check["status"] = {"conditions": [{"type": "Active", "status": "True", "reason": "Active", "message": ""}]}
    checked = queue(admissionChecksStrategy={"admissionChecks": [{"name": "slow"}]})
    scene = Scene([node("n"), flavor(), check, *checked, job("j")]).at(5)
    assert "admission" in scene.workload("j")["status"]
    set_hold(scene, kinds.JOB, "j", "yes")
    assert scene.at(6).reason("j").startswith("JobHeld")
    assert "admission" not in scene.workload("j")["status"]
