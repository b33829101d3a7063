"""NUMA fit as part of each placement."""

from bayplan.objects import kinds
from bayplan.plugins.numa.objects.reports import write_report
from tests.support.numa import config, empty_report, foreign_topology, report_from
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue

TEAM = [flavor(), *priorities(9), *queue(preemption={"withinClusterQueue": "LowerPriority"})]


def reported(name, policy="single-numa-node"):
    """Two NUMA nodes, with 14 and 16 CPUs to give and 4 GPUs each."""
    return [node(name, cpus=30), write_report(empty_report(config(policy), name, gpus=(0, 0, 0, 0, 1, 1, 1, 1)))]


def test_a_pod_waits_while_no_numa_node_holds_it():
    scene = Scene([*reported("n"), pod("a", 0, cpus=8, ends=10), pod("b", 0, cpus=8), pod("c", 0, cpus=12, at=1)])
    assert "needs 12 CPUs in one NUMA node" in scene.at(2).reason("c")
    (reason,) = explained(scene.dump())["c"].reasons
    assert (reason.layer, "6 and 8 free" in reason.message) == ("numa", True)
    assert scene.at(11).starts["c"] == [10]


def test_a_pod_larger_than_any_numa_node_can_never_run():
    assert explained([*reported("n"), pod("wide", 0, cpus=20)])["wide"].verdict == "never"


def test_a_gang_counts_what_each_numa_node_can_hold():
    assert Scene([*TEAM, *reported("n"), job("j", 0, 3, cpus=10, least=1)]).at(1).running() == {"j": 2}


def test_victims_come_from_one_numa_node():
    workloads = [job("x", 3), job("y", 3, at=1), job("p", at=2), job("q", at=3)]
    scene = Scene([*TEAM, *reported("n"), *workloads, job("urgent", 4, at=5, priority=9)]).at(6)
    assert sorted(scene.evictions) == ["q", "y"]


def test_under_best_effort_a_node_that_aligns_the_pod_is_preferred():
    workloads = [pod(name, 0, cpus=8, on="full") for name in "ab"]
    objects = [
        *reported("full", "best-effort"),
        *reported("idle", "best-effort"),
        *workloads,
        pod("c", 0, cpus=12, at=1),
    ]
    assert Scene(objects).at(2).nodes()["c"] == ["idle"]


def test_a_node_where_no_unused_numa_node_is_broken_into_is_preferred():
    workloads = [pod("a", 0, cpus=12, on="fuller"), pod("b", 0, cpus=4, on="emptier")]
    scene = Scene([*reported("fuller"), *reported("emptier"), *workloads, pod("c", 0, cpus=4, at=1)]).at(2)
    assert scene.nodes()["c"] == ["emptier"]


def test_the_printed_report_shows_what_the_pods_took():
    dump = Scene([*reported("n"), pod("a", 2, cpus=4)]).at(1).dump()
    report = report_from(next(each for each in dump if each["kind"] == "NodeResourceTopology"))
    assert (report.usage.cpus.bit_count(), report.usage.devices, len(report.holders)) == (4, (2, 0), 1)


def test_a_report_that_arrives_late_is_used_at_once():
    scene = Scene([node("n"), pod("x", 3), pod("y", 3), pod("pair", 2, at=10)]).at(5)
    scene.store.create(kinds.NODE_TOPOLOGY, foreign_topology(free_gpus=(1, 1), free_cpus=(30, 30)))
    assert scene.at(11).running() == {"x": 1, "y": 1}


def reject(scene, name):
    for each in scene.live_pods():
        if each["metadata"]["name"] == name:
            scene.store.patch(
                kinds.POD, f"default/{name}", {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}
            )


def test_after_an_unforeseen_rejection_the_gang_moves_to_another_node():
    scene = Scene([*TEAM, node("a"), node("b"), job("j", 2, 2)]).at(1)
    assert scene.nodes() == {"j": ["a", "a"]}
    reject(scene, "j-0")
    assert (scene.at(2).nodes(), scene.evictions) == ({"j": ["a", "b"]}, [])


def test_a_rejected_size_stays_off_the_node_until_it_changes_also_across_a_restart():
    scene = Scene([node("a"), pod("other", ends=20), pod("first", 2), pod("again", 2, at=5), pod("small", at=5)]).at(1)
    reject(scene, "first")
    scene.at(2).simulation.restart()
    assert scene.at(6).running() == {"other": 1, "small": 1}
    assert "TopologyAffinityError" in scene.reason("again")
    assert scene.at(21).starts["again"] == [20]
