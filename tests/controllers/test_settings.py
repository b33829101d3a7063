"""What Kueue's Configuration changes."""

from fractions import Fraction

import pytest

from bayplan.controllers.job.charges import charge_for
from bayplan.model.selectors import Operator, Requirement
from bayplan.model.settings import PodsReady, Settings, Transformation
from bayplan.objects import kinds
from tests.support.scenes import GPU, Scene, flavor, job, node, priorities, queue, true

TEAM = [flavor(), *queue(), node("a")]
MIG = "nvidia.com/mig-1g.5gb"
REQUESTS = (("cpu", 1500), ("example.com/nic", 1), (MIG, 2))

CHARGES = {
    "as asked": ({}, dict(REQUESTS)),
    "an excluded prefix": ({"uncharged_prefixes": ("example.com",)}, {"cpu": 1500, MIG: 2}),
    "replaced": (
        {"transformations": (Transformation(MIG, {"gpu-memory": Fraction(5)}, replaces=True),)},
        {"cpu": 1500, "example.com/nic": 1, "gpu-memory": 10},
    ),
    "retained, and summed over inputs": (
        {"transformations": tuple(Transformation(name, {"credits": Fraction(2)}) for name in ("cpu", MIG))},
        dict(REQUESTS) | {"credits": 7},
    ),
    "multiplied by another request": (
        {"transformations": (Transformation("cpu", {"total": Fraction(1)}, True, multiply_by=MIG),)},
        {"example.com/nic": 1, MIG: 2, "total": 3},
    ),
    "a retained input is not multiplied": (
        {"transformations": (Transformation("cpu", {"total": Fraction(1)}, multiply_by=MIG),)},
        dict(REQUESTS) | {"total": 3},
    ),
    "an excluded input and an excluded factor still count": (
        {
            "uncharged_prefixes": ("nvidia.com", "example.com"),
            "transformations": (Transformation("example.com/nic", {"example.com/credits": 5}, multiply_by=MIG),),
        },
        {"cpu": 1500, "example.com/credits": 10},
    ),
    "a negative output offsets outputs, and no request": (
        {"transformations": (Transformation("cpu", {"credits": 4}), Transformation(MIG, {"credits": -1, "cpu": -9}))},
        dict(REQUESTS) | {"credits": 4},
    ),
}


@pytest.mark.parametrize("case", CHARGES)
def test_what_a_pod_is_charged(case):
    fields, charge = CHARGES[case]
    assert dict(charge_for(REQUESTS, Settings(**fields))) == charge


@pytest.mark.parametrize(("defaulting", "expected"), [(True, [7, 1]), (False, [0, 1])])
def test_a_job_with_no_priority_class_gets_the_default_one(defaulting, expected):
    default = priorities(7)[0] | {"metadata": {"name": "default"}}
    given = [*TEAM, default, *priorities(1), job("plain"), job("own", priority=1)]
    scene = Scene(given, default_class=defaulting).at(1)
    assert [scene.workload(name)["spec"]["priority"] for name in ("plain", "own")] == expected


def test_a_resource_that_needs_no_quota_still_needs_a_node():
    scene = Scene([flavor(), *queue(gpus=0), node("a"), job("x", 8), job("y", 8)], uncharged_prefixes=(GPU,)).at(1)
    assert scene.running() == {"x": 1}


@pytest.mark.parametrize(("lenient", "running"), [(False, {}), (True, {"x": 1})])
def test_a_resource_with_no_quota_is_refused_unless_it_is_ignored(lenient, running):
    only_cpus = [
        {"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 9}]}]}
    ]
    scene = Scene([flavor(), *queue(resourceGroups=only_cpus), node("a"), job("x")], ignore_undeclared=lenient)
    assert scene.at(1).running() == running


MANAGED = {
    "a labelled job": ({}, "team", True),
    "an unlabelled one": ({}, None, False),
    "unless all are managed": ({"manage_unlabelled": True}, None, True),
    "a kind that is switched off": ({"frameworks": frozenset({"pod"})}, "team", False),
    "a namespace that is not selected": (
        {"managed_namespaces": (Requirement("queued", Operator.EXISTS),)},
        "team",
        False,
    ),
}


@pytest.mark.parametrize("case", MANAGED)
def test_which_jobs_get_a_workload(case):
    fields, name, managed = MANAGED[case]
    assert len(Scene([*TEAM, job("x", queue=name)], **fields).at(1).all(kinds.WORKLOAD)) == managed


def test_admission_can_wait_for_the_pods_of_those_admitted_before():
    gated = job("gated", schedulingGates=[{"name": "never"}])
    rules = PodsReady(timeout=100_000, block_admission=True, most_requeues=0)
    scene = Scene([*TEAM, gated, job("next")], pods_ready=rules).at(50)
    assert scene.reason("next").startswith("WaitingForPodsReady")
    assert scene.at(200).starts == {"gated": [0], "next": [100]}
    assert true(scene.workload("next"), "PodsReady")


def test_finished_workloads_and_deactivated_jobs_are_kept_for_a_time():
    jobs = [job("done", runs=10), job("slow", limit=10, runs=500)]
    scene = Scene([*TEAM, *jobs], keep_finished=20_000, keep_deactivated=40_000)

    def left(moment):
        return [len(scene.at(moment).all(kind)) for kind in (kinds.JOB, kinds.WORKLOAD)]

    assert [left(moment) for moment in (29, 31, 51)] == [[2, 2], [2, 1], [1, 0]]


def test_a_job_takes_the_workload_that_was_built_for_it():
    built = {"apiVersion": kinds.WORKLOAD.api_version, "kind": "Workload", "metadata": {"name": "ready-made"}}
    late = job("x", at=5)
    built["spec"] = {"queueName": "team", "podSets": [{"name": "main", "template": late["spec"]["template"]}]}
    late["metadata"]["labels"]["kueue.x-k8s.io/prebuilt-workload-name"] = "ready-made"
    scene = Scene([*TEAM, built, late]).at(6)
    assert ([each["metadata"]["name"] for each in scene.all(kinds.WORKLOAD)], scene.running()) == (
        ["ready-made"],
        {"x": 1},
    )
