"""Reservation objects: nodes that are booked by date."""

import pytest

from bayplan.objects import kinds
from bayplan.objects.errors import InputError
from tests.support import yunikorn
from tests.support.bookings import reservation, stamp
from tests.support.scenes import HOST, Scene, explained, flavor, job, node, pod, priorities, queue, true

HOUR = 3600
TEAMS = [flavor(), *queue(), *queue("paper")]


def status(scene, name="window"):
    return scene.status(kinds.RESERVATION, name)


def conflicts(scene, name="window"):
    return [each["reason"] for each in status(scene, name).get("conflicts", ())]


def test_until_the_start_only_work_that_ends_in_time_starts():
    work = [job("fits", limit=4 * HOUR), job("long", limit=4 * HOUR + 1), job("endless")]
    work += [pod("brief", activeDeadlineSeconds=60), pod("lone")]
    scene = Scene([*TEAMS, node("a"), reservation(4 * HOUR, 6 * HOUR), *work]).at(10)
    assert scene.running().keys() == {"fits", "brief"}
    assert scene.reason("long") == (
        "NodesReserved: 1 node is reserved for maintenance by Reservation window, which starts in 4h and "
        "ends at 2026-01-01T06:00:00Z; this one may run for 4h1s. "
        "It should start at about 2026-01-01T06:00:00Z, behind Reservation window, default/fits and default/brief."
    )
    items = explained(scene.dump())
    assert {name: (item.verdict, item.start.in_seconds) for name, item in items.items()} == dict.fromkeys(
        ("long", "endless", "lone"), ("not now", 6 * HOUR - 10)
    )
    scene.at()
    assert [scene.starts[name] for name in ("long", "endless", "lone")] == [[6 * HOUR]] * 3
    assert status(scene)["phase"] == "Ended"


def test_what_is_left_is_requeued_with_its_whole_limit_and_a_daemon_stays():
    daemon = pod("daemon", 0, nodeName="a")
    daemon["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemon", "uid": "d", "controller": True}
    ]
    late = reservation(HOUR, 2 * HOUR, lead="0s")
    late["metadata"]["annotations"] = {"bayplan.dev/submit-at": "10m"}
    scene = Scene([*TEAMS, node("a"), late, daemon, job("limited", limit=3 * HOUR), pod("lone")]).at(HOUR - 1)
    assert [(each["kind"], each["name"], each.get("deleted")) for each in status(scene)["requeues"]] == [
        ("Job", "limited", None),
        ("Pod", "lone", True),
    ]
    assert scene.at(HOUR).running() == {"daemon": 1}
    assert "Reservation window" in true(scene.workload("limited"), "Evicted")["message"]
    assert scene.at(5 * HOUR - 1).running() == {"daemon": 1, "limited": 1}


def test_a_team_takes_its_own_nodes_first_and_within_its_quota():
    objects = [flavor(), *queue(), *queue("paper", 12), *map(node, "abc"), job("other", at=5)]
    objects += [reservation(0, HOUR, nodeSelector={HOST: "c"}, clusterQueues=["paper"])]
    objects += [job(f"own{n}", 4, queue="paper", at=10 + n) for n in range(4)]
    assert Scene(objects).at(60).nodes() == {"other": ["a"], "own0": ["c"], "own1": ["c"], "own2": ["a"]}


def test_priority_does_not_open_booked_nodes():
    objects = [flavor(), *priorities(9), *queue(preemption={"withinClusterQueue": "LowerPriority"}), node("a")]
    objects += [reservation(HOUR, 2 * HOUR), job("low", 8, limit=600), job("high", 8, priority=9, at=5)]
    scene = Scene([*objects, pod("urgent", 8, priority=9, at=5)]).at(60)
    assert (scene.running(), scene.evictions) == ({"low": 1}, [])


def test_a_job_that_wants_the_nodes_afterwards_does_not_idle_them_for_the_team():
    objects = [*TEAMS, node("a"), node("b"), reservation(0, 9 * HOUR, nodes=1, clusterQueues=["paper"])]
    objects += [job("first", 8, limit=2 * HOUR), job("wide", 8, 2, at=1), job("own", 8, queue="paper", at=HOUR)]
    assert Scene(objects).at(HOUR).running() == {"first": 1, "own": 1}


def test_a_big_job_is_planned_for_after_the_window_and_short_ones_run_until_then():
    objects = [*TEAMS, node("a"), node("b"), reservation(3 * HOUR, 4 * HOUR, nodeSelector={HOST: "a"})]
    objects += [job("first", 8, limit=HOUR, on="b"), job("big", 8, 2, at=1, limit=5 * HOUR)]
    objects += [job("short", 8, at=1000, limit=2 * HOUR), job("slow", 8, at=1001, limit=9 * HOUR)]
    starts = Scene(objects).at().starts
    assert (starts["short"], starts["big"], starts["slow"]) == ([1000], [4 * HOUR], [9 * HOUR])


@pytest.mark.parametrize("loss", ["deleted", "cordoned"])
def test_a_lost_node_is_replaced_by_the_one_that_costs_least(loss):
    objects = [*TEAMS, *map(node, "abcd"), reservation(0, HOUR, nodes=2, clusterQueues=["paper"])]
    scene = Scene([*objects, job("many", 1, 3, on="c", at=1), job("one", on="d", at=1)]).at(10)
    assert status(scene)["nodes"] == ["a", "b"]
    scene.simulation.restart()
    if loss == "deleted":
        scene.store.delete(kinds.NODE, "a")
    else:
        scene.store.patch(kinds.NODE, "a", {"spec": {"unschedulable": True}})
    assert (status(scene.at(20))["nodes"], scene.evictions) == (["b", "d"], ["one"])


def test_maintenance_keeps_a_node_that_is_cordoned_for_it():
    scene = Scene([*TEAMS, node("a"), node("b"), reservation(0, HOUR, nodes=1)]).at(10)
    scene.store.patch(kinds.NODE, "a", {"spec": {"unschedulable": True}})
    assert status(scene.at(20))["nodes"] == ["a"]


def test_a_count_takes_nodes_that_its_queue_can_use_and_spares_running_work():
    objects = [*TEAMS, node("a", 0), node("b"), node("c"), job("endless", on="b", at=1)]
    scene = Scene([*objects, reservation(2 * HOUR, 3 * HOUR, nodes=1, clusterQueues=["paper"], lead="1h")])
    assert status(scene.at(10))["nodes"] == ["b"]
    assert (status(scene.at(2 * HOUR))["nodes"], scene.evictions) == (["c"], [])


def test_a_job_that_runs_pod_after_pod_keeps_its_node_until_the_start():
    scene = Scene([*TEAMS, node("a"), job("waves", 8), reservation(2 * HOUR, 3 * HOUR, lead="1h")])
    for moment in (HOUR + 10, HOUR + 1000):
        scene.store.delete(kinds.POD, f"default/{scene.at(moment).live_pods()[0]['metadata']['name']}")
        if moment > HOUR + 10:
            scene.simulation.restart()
    assert (scene.at(2 * HOUR - 1).running(), scene.evictions) == ({"waves": 1}, [])


def test_a_gang_is_not_repaired_onto_booked_nodes():
    scene = Scene([*TEAMS, *map(node, "abc"), reservation(0, HOUR, nodeSelector={HOST: "b"}), job("gang", 8)]).at(10)
    scene.store.delete(kinds.NODE, "a")
    scene.store.delete(kinds.POD, f"default/{scene.live_pods()[0]['metadata']['name']}")
    assert scene.at(100).nodes() == {"gang": ["c"]}


def test_deleting_a_reservation_opens_its_nodes():
    scene = Scene([*TEAMS, node("a"), reservation(0, HOUR), job("waits")]).at(10)
    scene.store.delete(kinds.RESERVATION, "window")
    assert scene.at(11).running() == {"waits": 1}


@pytest.mark.parametrize(
    ("spec", "reasons"),
    [
        ({"nodeSelector": {"rack": "none"}}, ["NoMatchingNodes"]),
        ({"clusterQueues": ["papers"]}, ["UnknownQueue"]),
        ({"nodeSelector": {HOST: "a"}, "clusterQueues": ["team"]}, ["Overlap"]),
        ({"nodeSelector": {HOST: "a"}, "nodes": 1}, ["Overlap", "TooFewNodes"]),
    ],
)
def test_a_conflict_is_reported_and_changes_nothing_else(spec, reasons):
    objects = [*TEAMS, node("a"), node("b"), reservation(0, HOUR, "first", nodeSelector={HOST: "a"})]
    scene = Scene([*objects, reservation(0, HOUR, **spec), job("one", 8), job("two", 8)]).at(10)
    assert (conflicts(scene), status(scene)["nodeCount"], conflicts(scene, "first")) == (reasons, 0, [])
    assert scene.nodes() == {"one": ["b"]}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"end": stamp(0)}, "spec.end: must be after the start"),
        ({"start": "2026-01-01 10:00"}, "spec.start: .* is not a timestamp"),
        ({"lead": "soon"}, "spec.lead: must be a duration"),
        ({"lead": "999999d"}, "spec.lead: .* longer than"),
        ({"nodes": 0}, "spec.nodes"),
        ({"clusterQueue": ["paper"]}, "did you mean clusterQueues"),
    ],
)
def test_a_bad_spec_is_refused_in_a_file_and_reported_on_a_cluster(spec, words):
    bad = reservation(0, HOUR)
    bad["spec"] |= spec
    with pytest.raises(InputError, match=words):
        Scene([*TEAMS, node("a"), bad])
    scene = Scene([*TEAMS, node("a"), job("runs", at=5)]).at(1)
    scene.store.create(kinds.RESERVATION, bad)
    assert (scene.at(10).running(), conflicts(scene), status(scene)["phase"]) == ({"runs": 1}, ["Invalid"], "Invalid")


def test_an_application_uses_the_nodes_of_a_parent_queue_and_others_are_made_again_unharmed():
    queues = yunikorn.config(yunikorn.leaf("a"), yunikorn.leaf("lab", queues=[yunikorn.leaf("paper")]))
    gang = yunikorn.batch("gang", 2, "a", task_group_name="all", **yunikorn.gang_marks(timeout=9000, all=2))
    gang["spec"]["backoffLimit"] = 0
    booking = reservation(100, 200, clusterQueues=["root.lab"], lead="0s")
    scene = Scene([queues, node("a"), booking, gang, yunikorn.batch("own", 1, "lab.paper", at=110)])
    running = [yunikorn.running(scene.at(moment)) for moment in (99, 150, 200)]
    assert running == [{"gang": 2}, {"own": 1}, {"gang": 2, "own": 1}]


def test_booked_nodes_come_before_the_queues_order_of_flavors():
    objects = [flavor("x", pool="x"), flavor("y", pool="y"), *queue("paper", {"x": 8, "y": 8})]
    objects += [node("a", pool="x"), node("b", pool="y")]
    objects += [reservation(0, HOUR, nodeSelector={"pool": "y"}, clusterQueues=["paper"])]
    objects += [job("first", 8, queue="paper"), job("second", 8, queue="paper", at=1)]
    assert Scene(objects).at(10).nodes() == {"first": ["b"], "second": ["a"]}


def test_a_team_whose_nodes_are_full_does_not_delay_a_job_on_the_others():
    objects = [*TEAMS, node("a"), node("b"), reservation(0, 2 * HOUR, nodes=1, clusterQueues=["paper"])]
    objects += [job("own", 8, queue="paper", limit=2 * HOUR), job("wide", 8, 2, at=1, limit=60)]
    objects += [job("more", 8, queue="paper", at=HOUR, limit=9 * HOUR)]
    assert Scene(objects).at().starts["wide"] == [2 * HOUR]


def test_a_queued_pod_is_said_to_be_deleted():
    queued = pod("queued", labels={"kueue.x-k8s.io/queue-name": "team"})
    scene = Scene([*TEAMS, node("a"), queued, reservation(100, 200, lead="0s")]).at(10)
    assert [(each["name"], each.get("deleted")) for each in status(scene)["requeues"]] == [("queued", True)]
    assert scene.at(100).running() == {}
