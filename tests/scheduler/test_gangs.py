"""Quota and nodes as one decision."""

import pytest

from bayplan.model.settings import Strategy
from bayplan.objects import kinds
from tests.support.queues import manifest
from tests.support.scenes import GPU, HOST, Scene, flavor, job, node, pod, queue, together, true

TEAM = [flavor(), *queue()]


def test_a_gang_that_does_not_fit_whole_holds_nothing():
    scene = Scene([*TEAM, node("a"), node("b"), job("big", 8, 3), job("small", 8, 2, at=1)]).at(2)
    assert scene.running() == {"small": 2}
    assert scene.reason("big").startswith("GangDoesNotFit: flavor any: needs nodes for 3 pods at once")


def test_a_flavor_whose_nodes_are_full_is_passed_over():
    pools = [flavor(name, pool=name) for name in ("spot", "owned")]
    nodes = [node("s", 4, pool="spot"), node("o", 8, pool="owned")]
    scene = Scene([*pools, *nodes, *queue(gpus={"spot": 100, "owned": 100}), job("a", 8)]).at(1)
    assert (scene.flavor("a"), scene.nodes()) == ("owned", {"a": ["o"]})


def test_flavors_whose_labels_contradict_each_other_are_not_combined():
    def group(resources, *flavors):
        quotas = [{"name": name, "nominalQuota": "1000Gi"} for name in resources]
        return {"coveredResources": resources, "flavors": [{"name": name, "resources": quotas} for name in flavors]}

    pools = [flavor("x-cpu", pool="x"), flavor("y-cpu", pool="y"), flavor("y-gpu", pool="y")]
    both = [group(["cpu", "memory"], "x-cpu", "y-cpu"), group([GPU], "y-gpu")]
    scene = Scene([*pools, *queue(resourceGroups=both), node("x", pool="x"), node("y", pool="y"), job("a")]).at(1)
    assert scene.workload("a")["status"]["admission"]["podSetAssignments"][0]["flavors"]["cpu"] == "y-cpu"


def test_a_job_shrinks_to_the_nodes_that_there_are():
    assert Scene([*TEAM, node("a"), job("a", 2, 10, least=1)]).at(1).running() == {"a": 4}


def test_a_gang_that_must_stay_together_finds_the_zone_that_holds_it():
    nodes = [node("a", 4, zone="small"), node("b", zone="large"), node("c", zone="large")]
    scene = Scene([*TEAM, *nodes, job("gang", 4, 4, affinity=together("gang", "zone"))]).at(1)
    assert scene.nodes() == {"gang": ["b", "b", "c", "c"]}


def test_a_pod_that_another_repels_does_not_hold_up_its_twin():
    pdb = pod("guard", affinity=together("first", HOST, "podAntiAffinity"))
    scene = Scene([node("a"), pdb, pod("first", at=1), pod("second", at=1)]).at(2)
    assert scene.running() == {"guard": 1, "second": 1}


def test_a_pod_starts_when_the_one_it_needs_arrives():
    scene = Scene([node("a"), pod("client", affinity=together("server", HOST)), pod("server", at=5)]).at(6)
    assert scene.starts == {"server": [5], "client": [5]}


@pytest.mark.parametrize(("strategy", "nodes"), [(Strategy.PACK, ["a", "a"]), (Strategy.SPREAD, ["a", "b"])])
def test_packing_and_spreading(strategy, nodes):
    assert Scene([*TEAM, node("a"), node("b"), job("j", 1, 2)], strategy=strategy).at(1).nodes() == {"j": nodes}


def test_the_allocation_of_a_finished_pod_stays_the_jobs():
    waves = job("waves", 8)
    waves["spec"]["completions"] = 3
    waves["spec"]["template"]["metadata"]["annotations"] = {"bayplan.dev/run-for": "10s"}
    assert Scene([*TEAM, node("a"), waves, pod("eager", 8, at=1)]).at(60).starts == {"waves": [0], "eager": [30]}


def lose(scene, name):
    scene.store.delete(kinds.NODE, name)
    for each in scene.live_pods():
        if each["spec"]["nodeName"] == name:
            scene.store.delete(kinds.POD, f"default/{each['metadata']['name']}")


def test_a_gang_that_loses_a_node_is_repaired_before_others_get_room():
    scene = Scene([*TEAM, *map(node, "abc"), job("gang", 8, 2), pod("p", 8, ends=30), job("next", 8, at=1)]).at(10)
    lose(scene, scene.nodes()["gang"][0])
    assert (scene.at(40).running(), scene.evictions) == ({"gang": 2}, [])


def test_a_gang_that_cannot_be_repaired_is_requeued_whole():
    scene = Scene([*TEAM, *map(node, "ab"), job("gang", 8, 2), job("next", 8, at=1)]).at(10)
    lose(scene, "a")
    assert scene.at(129).running() == {"gang": 1}
    assert scene.at(131).running() == {"next": 1}
    assert true(scene.workload("gang"), "Evicted")["reason"] == "NodeFailures"


def test_a_workload_with_several_pod_sets_is_placed_whole():
    def pod_set(name, gpus, count):
        return {"name": name, "count": count, "template": job(name, gpus)["spec"]["template"]}

    def workload(name):
        return manifest("Workload", name=name, queueName="team", podSets=[pod_set("lead", 1, 1), pod_set("work", 8, 1)])

    scene = Scene([*TEAM, node("a", 8), node("b", 2), workload("first"), workload("second")]).at(1)
    assert scene.starts == {"first": [0]}
    plan = scene.workload("first")["metadata"]["annotations"]["bayplan.dev/plan"]
    assert plan == '{"v":1,"podSets":[{"nodes":{"b":1}},{"nodes":{"a":1}}]}'


def test_with_no_nodes_quota_alone_decides_and_a_lone_pod_waits():
    scene = Scene([flavor(), *queue(gpus=8), job("a", 8), job("b", 8), pod("p")]).at(1)
    assert scene.starts == {"a": [0]}
    assert scene.reason("p").startswith("NoNodes")
