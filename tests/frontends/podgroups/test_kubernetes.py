"""Kubernetes' own Workload and PodGroup, in each version that has them."""

import pytest

from bayplan.frontends.podgroups.kubernetes import POD_GROUPS
from bayplan.objects.errors import InputError
from tests.support.pod_groups import members, native_group
from tests.support.scenes import Scene, node, pod, priorities, scenario

BETA, _, ALPHA2 = POD_GROUPS
RACK = {"topology": [{"key": "rack"}]}


def nodes(count):
    return [node(f"n{number}", rack=f"r{number // 2}") for number in range(count)]


def conditions(scene, kind=BETA):
    return {each["type"]: each for each in scene.status(kind, "g")["conditions"]}


def workload(**policies):
    groups = [{"name": name, "policy": policy} for name, policy in policies.items()]
    head = {"apiVersion": "scheduling.k8s.io/v1alpha1", "kind": "Workload", "metadata": {"name": "w"}}
    return head | {"spec": {"podGroups": groups}}


def in_workload(name, group, key=""):
    return pod(name, 8, workloadRef={"name": "w", "podGroup": group, "podGroupReplicaKey": key})


@pytest.mark.parametrize("kind", POD_GROUPS, ids=lambda kind: kind.api_version)
def test_a_gang_waits_whole_and_its_condition_says_why(kind):
    group = native_group("g", 2, kind.api_version.partition("/")[2])
    scene = Scene([*nodes(2), pod("busy", 8, runs=100), group, *members("g", 2, at=1, native=True)]).at(10)
    name = "PodGroupScheduled" if kind is ALPHA2 else "PodGroupInitiallyScheduled"
    said = conditions(scene, kind)[name]
    assert (said["status"], said["reason"]) == ("False", "Unschedulable")
    assert said["message"].startswith("GangDoesNotFit: needs nodes for 2 pods at once; 1 would fit")
    assert scene.at(100).running() == {"g-0": 1, "g-1": 1}
    assert conditions(scene, kind)[name]["status"] == "True"


def test_under_the_basic_policy_pods_go_one_by_one():
    assert Scene([*nodes(1), native_group("g", 0), *members("g", 2, native=True)]).at(1).running() == {"g-0": 1}


def test_each_replica_of_a_workloads_pod_group_is_a_gang():
    pods = [in_workload(f"{key}{n}", "workers", key) for n in range(2) for key in "ab"]
    objects = [*nodes(3), workload(workers={"gang": {"minCount": 2}}, rest={"basic": {}}), *pods]
    scene = Scene([*objects, in_workload("free", "rest"), in_workload("lost", "nowhere")]).at(1)
    assert set(scene.running()) in ({"a0", "a1", "free"}, {"b0", "b1", "free"})
    assert scene.reason("lost") == "MissingReference: pod group nowhere of Workload default/w does not exist"


@pytest.mark.parametrize("minimum", [0, 2])
def test_all_its_pods_keep_to_one_domain(minimum):
    pods = [*members("g", 1, 4, native=True, at=1), *members("g", 4, first=1, native=True, at=1)]
    group = native_group("g", minimum, schedulingConstraints=RACK)
    scene = Scene([*nodes(6), pod("busy", 4, on="n0"), group, *pods]).at(5)
    racks = [int(on[1]) // 2 for name, (on,) in scene.nodes().items() if name != "busy"]
    assert len(racks) == 2 and len(set(racks)) == 1


def test_a_gang_that_no_domain_holds_says_so():
    scene = Scene([*nodes(4), native_group("g", 3, schedulingConstraints=RACK), *members("g", 3, native=True)]).at(1)
    assert scene.reason("g-0").startswith("Topology")


@pytest.mark.parametrize(
    ("spec", "evicted"),
    [
        ({"priority": 9}, ["low"]),
        ({"priorityClassName": "p9"}, ["low"]),
        ({"priority": 9, "preemptionPolicy": "Never"}, []),
        ({"priorityClassName": "absent"}, []),
    ],
)
def test_the_groups_priority_stands_for_its_pods(spec, evicted):
    objects = [*nodes(2), *priorities(9), pod("low", 8), native_group("g", 2, **spec)]
    assert Scene([*objects, *members("g", 2, at=1, native=True)]).at(5).evictions == evicted


@pytest.mark.parametrize(
    ("kind", "mode", "left"),
    [(BETA, {"single": {}}, 3), (BETA, {"all": {}}, 0), (ALPHA2, "Pod", 3), (ALPHA2, "PodGroup", 0)],
)
def test_the_disruption_mode_says_whether_pods_beyond_the_minimum_go_alone(kind, mode, left):
    group = native_group("g", 2, kind.api_version.partition("/")[2], disruptionMode=mode)
    scene = Scene([*nodes(4), *priorities(9), group, *members("g", 4, native=True), pod("high", 8, at=5, priority=9)])
    scene.at(1).dump()
    assert len(scene.at(10).running()) == left + 1
    assert ("DisruptionTarget" in conditions(scene, kind)) == (not left)
    assert any("only beyond the gang's" in each for each in scene.simulation.controller.context.warnings) == bool(left)


def test_fields_that_are_not_honoured_are_reported_and_the_gang_runs():
    group = native_group("g", 1, parentCompositePodGroupName="p", resourceClaims=[{"name": "c"}], future=1)
    scene = Scene([*nodes(1), group, *members("g", 1, native=True)]).at(1)
    said = [each.split()[2] for each in scene.simulation.controller.context.warnings]
    assert said == ["spec.future", "spec.resourceClaims", "spec.parentCompositePodGroupName"]
    assert scene.running() == {"g-0": 1}


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        ({}, "spec.schedulingPolicy: must have exactly one of basic and gang"),
        ({"gang": {"minCount": 0}}, "spec.schedulingPolicy.gang.minCount: expected int >= 1"),
        ({"gang": {"minMember": 2}}, "spec.schedulingPolicy.gang.minMember: unknown field"),
    ],
)
def test_a_bad_policy_names_its_field(policy, problem):
    with pytest.raises(InputError, match=problem):
        scenario([native_group("g", 1) | {"spec": {"schedulingPolicy": policy}}])
