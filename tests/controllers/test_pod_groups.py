"""Queued pods in virtual time."""

import json
from pathlib import Path

import pytest

import bayplan
from bayplan.controllers.controller import Controller
from bayplan.controllers.events import Events
from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks as marks
from bayplan.model.selectors import Operator, Requirement
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.engine import Engine
from tests.support import serving
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue, true

CLUSTER = [node("n1"), node("n2"), flavor(), *queue(gpus=8, preemption={"withinClusterQueue": "LowerPriority"})]
EXAMPLES = Path(__file__).parents[3] / "shared" / "data" / "kueue-examples"


def queued(name, gpus=4, **more):
    return pod(name, gpus, labels={labels.QUEUE: "team"}, **more)


def member(name, total, gpus=4, *, group="group", queue="team", marked=None, **more):
    made = pod(name, gpus, labels={labels.QUEUE: queue, marks.GROUP: group}, **more)
    made["metadata"]["annotations"] |= ({marks.TOTAL: str(total)} if total else {}) | (marked or {})
    return made


def owned(body, kind, name, version="apps/v1"):
    body["metadata"]["ownerReferences"] = [
        {"apiVersion": version, "kind": kind, "name": name, "uid": "owner", "controller": True}
    ]
    return body


def running(scene):
    return sorted(each["metadata"]["name"] for each in scene.live_pods())


FAST = {marks.FAST: "true", marks.SERVING: "true"}
CASES = {
    "pods wait for quota, not just for nodes": (
        [queued("a", 8, runs=10), queued("b", 8, at=1)],
        {5: ["a"], 10: ["b"]},
    ),
    "a pod of an unsupported kind is a plain pod": (
        [queued("a", 8), owned(queued("b", at=1), "Workflow", "w", "argoproj.io/v1alpha1")],
        {5: ["a"]},
    ),
    "a group waits for its last pod": ([member("a", 2), member("b", 2, at=10)], {5: [], 10: ["a", "b"]}),
    "a group that is too large binds nothing": ([member("a", 2), member("b", 2, 8)], {5: []}),
    "a pod that succeeds frees its quota": (
        [member("a", 2, runs=10), member("b", 2), queued("c", at=1)],
        {5: ["a", "b"], 10: ["b", "c"]},
    ),
    "fast admission holds quota for pods to come": (
        [member("a", 2, marked=FAST), queued("c", at=1), member("b", 2, at=10, marked=FAST)],
        {5: ["a"], 10: ["a", "b"]},
    ),
    "a preempted pod is not admitted again": (
        [*priorities(9), queued("a", 8), queued("vip", at=5, runs=5, priority=9), queued("b", 8, at=6)],
        {5: ["vip"], 10: ["b"]},
    ),
    "a preempted group goes whole": (
        [*priorities(9), member("a", 2), member("b", 2), queued("vip", at=5, priority=9), queued("c", at=6)],
        {6: ["c", "vip"]},
    ),
    "a running pod that never queued is left alone": ([queued("a", 8, nodeName="n1"), queued("b", 8)], {5: ["a", "b"]}),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_what_runs_when(objects, expected):
    scene = Scene([*CLUSTER, *objects])
    assert {moment: running(scene.at(moment)) for moment in expected} == expected


@pytest.mark.parametrize("case", [case for case in CASES if "left alone" not in case])
def test_quota_alone_decides_where_there_are_no_nodes(case):
    objects, expected = CASES[case]
    scene = Scene([*CLUSTER[2:], *objects])
    assert {moment: running(scene.at(moment)) for moment in expected} == expected


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        ([member("a", 2)], "GangIncomplete: pod group group starts whole, and 1 of its 2 pods"),
        ([member("a", None)], "pod-group-total-count]: is required"),
        ([member("a", "two")], "must be a whole number above 0"),
        ([member("a", 1, group="Group")], "must be a valid object name"),
        ([member("a", 2), member("b", 3)], "pod-group-total-count: differs between the pods a and b"),
        ([member("a", 2), member("b", 2, queue="other")], "queue-name: differs between the pods a and b"),
    ],
)
def test_a_flawed_group_has_no_workload_and_its_pods_say_why(objects, said):
    objects = [each | {"status": {"phase": "Pending"}} for each in objects]  # stored, with no webhook to refuse them
    scene = Scene([*CLUSTER, *objects]).at(5)
    assert said in scene.reason("a")
    assert not scene.all(kinds.WORKLOAD)
    assert said.split(": ")[-1] in str(explained([*CLUSTER, *objects])["a"].reasons)


ELSEWHERE = (Requirement("kubernetes.io/metadata.name", Operator.IN, ("ml",)),)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["lone"]),
        ({"frameworks": frozenset({"batch/job"})}, ["big", "lone"]),
        ({"managed_namespaces": ELSEWHERE}, ["big", "lone"]),
        ({"manage_unlabelled": True}, []),
    ],
)
def test_settings_say_which_pods_are_queued(settings, expected):
    objects = [node("n1", 16), *CLUSTER[2:], queued("big", 9), pod("lone")]
    assert running(Scene(objects, **settings).at(5)) == expected


def test_the_labelled_pods_of_a_queued_job_are_not_queued_again():
    twice = job("train", 4, 2)
    twice["spec"]["template"]["metadata"]["labels"][labels.QUEUE] = "team"
    scene = Scene([*CLUSTER, twice]).at(5)
    assert scene.running() == {"train": 2}
    assert len(scene.all(kinds.WORKLOAD)) == 1


def test_a_required_topology_on_any_pod_counts_for_the_group():
    rack = {"kueue.x-k8s.io/podset-required-topology": "rack"}
    scene = Scene([*CLUSTER, member("a", 2), member("b", 2, 2, marked=rack)]).at(5)
    assert running(scene) == []
    assert "it asks for a topology, and the flavor has no topologyName" in str(scene.dump())


def test_a_snapshot_read_back_keeps_its_group_running():
    scene = Scene([*CLUSTER, member("a", 2, runs=20), member("b", 2, 2, runs=20), queued("c", 8, at=1)]).at(5)
    again = Scene(scene.dump()).at(5)
    assert running(again) == ["a", "b"]
    assert running(again.at(15)) == ["c"]
    assert true(again.store.objects[kinds.WORKLOAD]["default/group"], "Finished")["reason"] == "Succeeded"


@pytest.mark.parametrize(
    "objects",
    [
        [queued("a")],
        [member("a", 2), member("b", 2, 2)],
        [serving.stateful_set("a", 2)],
        [serving.leader_worker_set("a", 1)],
    ],
    ids=["pod", "group", "StatefulSet", "LeaderWorkerSet"],
)
def test_what_kueue_has_started_keeps_running_and_keeps_its_quota(objects):
    scene = Scene([*CLUSTER, *objects]).at(5)
    controller = Controller(Engine.empty(Settings(), validating=True), Events(backlog=0))
    controller.advance(scene.store.now)
    for kind, bodies in scene.store.objects.items():
        for body in bodies.values():
            left = json.dumps(body).replace('"bayplan"', '"default-scheduler"').replace("bayplan.dev/", "other.dev/")
            controller.intake.changed(kind, left.encode())
    assert not list(iter(controller.next_write, None))
    (job,) = controller.registry.jobs.values()
    assert job.run.phase is Phase.RUNNING
    assert len(job.pods) == sum(job.run.counts) == len(scene.live_pods()) > 0


@pytest.mark.skipif(not EXAMPLES.is_dir(), reason="Kueue's examples are not at hand")
@pytest.mark.parametrize(("name", "counts"), [("kueue-pod.yaml", [1]), ("kueue-pod-group.yaml", [2])])
def test_kueues_examples_are_admitted(name, counts):
    files = [EXAMPLES / "admin" / "single-clusterqueue-setup.yaml", EXAMPLES / "pods-kueue" / name]
    objects = bayplan.simulate(files, at=1, objects=True).snapshots[0].objects
    (workload,) = (each for each in objects if each["kind"] == "Workload")
    assert [each["count"] for each in workload["status"]["admission"]["podSetAssignments"]] == counts
    assert [each["status"]["phase"] for each in objects if each["kind"] == "Pod"] == ["Running"] * sum(counts)


def test_a_late_alarm_of_a_group_that_has_gone_leaves_its_namesake_in_line():
    first, second = [member("a", 2), member("b", 2)], [member("c", 2, at=20), member("d", 2, at=20)]
    scene = Scene([*CLUSTER, *first, *second, job("other", 8, at=15, runs=15)]).at(10)
    controller = scene.simulation.controller
    (gone,) = controller.registry.jobs.values()
    for kind, name in ((kinds.POD, "a"), (kinds.POD, "b"), (kinds.WORKLOAD, "group")):
        scene.store.delete(kind, f"default/{name}")
    assert running(scene.at(25)) == ["other-0"]
    controller.context.touch(gone)
    assert running(scene.at(30)) == ["c", "d"]
