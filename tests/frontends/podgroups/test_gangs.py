"""The gang that all PodGroup front ends share, played through scheduler-plugins' objects."""

import pytest

from bayplan.frontends.podgroups.coscheduling import POD_GROUP
from bayplan.objects import kinds
from tests.support import claims
from tests.support.bookings import reservation
from tests.support.pod_groups import LABEL, grouped_job, lose_node, members, pod_group
from tests.support.scenes import GPU, HOST, Scene, explained, flavor, job, node, pod, priorities, queue, together


def nodes(count, gpus=8):
    return [node(f"n{number}", gpus) for number in range(count)]


def test_all_of_the_minimum_start_or_none():
    scene = Scene([*nodes(3), pod("busy", 8, runs=100), pod_group("g", 3), *members("g", 3, at=1)]).at(50)
    assert scene.running() == {"busy": 1}
    assert scene.reason("g-0").startswith("GangDoesNotFit: needs nodes for 3 pods at once; 2 would fit")
    assert scene.at().starts == {"busy": [0], "g-0": [100], "g-1": [100], "g-2": [100]}


def test_two_gangs_whose_pods_come_in_turn_do_not_share_the_nodes():
    pods = [each for n in range(3) for group in "ab" for each in members(group, 1, first=n, at=n + 1, runs=100)]
    starts = Scene([*nodes(4), pod_group("a", 3), pod_group("b", 3), *pods]).at().starts
    assert sorted(map(tuple, starts.values())) == [(3,)] * 3 + [(103,)] * 3


def test_pods_of_differing_shapes_are_packed_together():
    pods = [*members("g", 2, 2), *members("g", 2, 6, first=2)]
    placed = Scene([*nodes(2), pod_group("g", 4), *pods]).at(1).nodes()
    assert placed["g-0"] != placed["g-1"] and placed["g-2"] != placed["g-3"]


def test_rules_between_its_own_pods_hold():
    apart = {"affinity": together("x", HOST, "podAntiAffinity")}
    pods = [pod(f"g-{n}", 1, labels={LABEL: "g", "app": "x"}, **apart) for n in range(3)]
    assert not Scene([*nodes(2), pod_group("g", 3), *pods]).at(1).running()
    assert len({n for (n,) in Scene([*nodes(3), pod_group("g", 3), *pods]).at(1).nodes().values()}) == 3


def test_too_few_pods_wait_and_hold_nothing():
    objects = [*nodes(3), pod_group("g", 3), *members("g", 2), pod("other", 8, at=1), pod("more", 8, at=1)]
    scene = Scene(objects).at(1000)
    assert scene.running() == {"other": 1, "more": 1}
    assert scene.reason("g-0") == "GangIncomplete: default/g starts whole, and 2 of its 3 pods can be bound so far"
    item = explained(objects)["g-1"]
    assert (item.verdict, item.reasons[0].code) == ("not now", "GangIncomplete")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"spec": {"schedulingGates": [{"name": "wait"}]}}, "GangIncomplete"),
        ({"metadata": {"annotations": {"bayplan.dev/hold": "true"}}}, "JobHeld"),
    ],
)
def test_a_pod_that_is_kept_back_does_not_count(change, code):
    pods = members("g", 2)
    for part, fields in change.items():
        pods[1][part] |= fields
    scene = Scene([*nodes(2), pod_group("g", 2), *pods]).at(10)
    assert not scene.running() and scene.reason("g-0").startswith(code)
    undone = {"spec": {"schedulingGates": None}, "metadata": {"annotations": None}}
    scene.store.patch(kinds.POD, "default/g-1", undone)
    assert len(scene.at(11).running()) == 2


def test_pods_beyond_the_minimum_go_one_by_one_once_it_has_started():
    objects = [*nodes(3), pod("a", 8, runs=50), pod("b", 8, runs=100), pod_group("g", 2), *members("g", 4, at=1)]
    scene = Scene(objects).at(200)
    assert scene.starts == {"a": [0], "b": [0], "g-0": [50], "g-1": [50], "g-2": [100]}
    assert scene.reason("g-3").startswith("Resources")


@pytest.mark.parametrize("gpus", [16, 8])
def test_other_pods_make_up_the_minimum_where_the_oldest_do_not_fit(gpus):
    pods = [*members("g", 1, gpus), *members("g", 2, 2, first=1)]
    assert Scene([node("n"), pod_group("g", 2), *pods]).at(5).running() == {"g-1": 1, "g-2": 1}


def test_pods_wait_for_their_group_and_run_on_when_it_is_deleted():
    scene = Scene([*nodes(3), *members("g", 2), *members("g", 1, first=2, at=30)]).at(10)
    assert scene.reason("g-0") == "MissingReference: PodGroup default/g does not exist"
    scene.store.create(POD_GROUP, pod_group("g", 2) | {"metadata": {"name": "g", "namespace": "default"}})
    assert len(scene.at(20).running()) == 2
    scene.store.delete(POD_GROUP, "default/g")
    assert len(scene.at(1000).running()) == 2 and scene.reason("g-2").startswith("MissingReference")


def test_a_replaced_pod_gets_its_room_back_ahead_of_others():
    objects = [*nodes(2), pod_group("g", 2), *members("g", 2), pod("other", 8, at=1), *members("g", 1, first=2, at=70)]
    scene = Scene(objects).at(10)
    scene.store.delete(kinds.POD, "default/g-0")
    assert scene.at(1000).running() == {"g-1": 1, "g-2": 1}


@pytest.mark.parametrize(
    ("spec", "seconds"), [({}, 310), ({"scheduleTimeoutSeconds": 20}, 30), ({"scheduleTimeoutSeconds": 900}, 310)]
)
def test_room_for_a_pod_that_is_not_replaced_is_given_up(spec, seconds):
    scene = Scene([*nodes(2), pod_group("g", 2, **spec), *members("g", 2), pod("other", 8, at=1)]).at(10)
    scene.store.delete(kinds.POD, "default/g-0")
    assert scene.at(1000).starts["other"] == [seconds]


def test_a_replacement_of_another_shape_is_placed_as_it_is():
    scene = Scene([*nodes(2), pod_group("g", 2), *members("g", 2), *members("g", 1, 2, first=2, at=20)]).at(10)
    scene.store.delete(kinds.POD, "default/g-0")
    assert scene.at(20).running() == {"g-1": 1, "g-2": 1}
    assert scene.simulation.controller.engine.view.total_free(GPU) == 6


def test_replacements_start_together_or_not_at_all():
    late = [*members("g", 1, first=3, at=20), *members("g", 1, first=4, at=900)]
    scene = Scene([*nodes(3), pod_group("g", 3, scheduleTimeoutSeconds=5), *members("g", 3), *late]).at(10)
    for name in ("g-0", "g-1"):
        scene.store.delete(kinds.POD, f"default/{name}")
    assert scene.at(1000).starts["g-3"] == scene.starts["g-4"] == [900]


def test_a_pod_that_succeeds_frees_its_room_and_still_counts():
    pods = [*members("g", 1, runs=10), *members("g", 1, first=1), pod("other", 8, at=1)]
    assert Scene([*nodes(2), pod_group("g", 2), *pods]).at(20).starts["other"] == [10]
    tail = grouped_job("j", pods=2)
    tail["spec"] |= {"completions": 3}
    tail["spec"]["template"]["metadata"]["annotations"] = {"bayplan.dev/run-for": "10s"}
    assert Scene([*nodes(2), pod_group("j", 2), tail]).at().status(kinds.JOB, "j")["succeeded"] == 3


def test_an_earlier_run_under_the_same_name_does_not_count():
    runs = [grouped_job("first", group="g", runs=10), grouped_job("second", group="g", at=30)]
    scene = Scene([*nodes(2), pod_group("g", 2), *runs, pod("busy", 8, at=20, runs=80)])
    assert scene.at(50).running() == {"busy": 1}
    assert scene.at(100).running() == {"second": 2}


def test_min_resources_above_the_pods_own_must_be_free():
    objects = [
        *nodes(2),
        pod("busy", 6, runs=100),
        pod_group("g", 1, minResources={GPU: 12}),
        *members("g", 1, 1, at=1),
    ]
    scene = Scene(objects).at(10)
    assert scene.reason("g-0").startswith("MinResources: its PodGroup's minResources ask for 12")
    assert scene.reason("g-0").endswith("all nodes together have 10 free")
    assert scene.at().starts["g-0"] == [100]
    assert explained([*nodes(1), objects[3], objects[4]])["g-0"].verdict == "never"


def test_min_resources_that_the_pods_ask_for_anyway_do_not_stop_preemption():
    objects = [*nodes(2), *priorities(9), pod("a", 8), pod("b", 8), pod_group("g", 2, minResources={GPU: 16})]
    assert Scene([*objects, *members("g", 2, at=1, priority=9)]).at(2).running() == {"g-0": 1, "g-1": 1}


def test_a_gang_that_never_fits_says_so_and_evicts_nobody():
    objects = [*nodes(2), *priorities(9), pod("low", 8), pod_group("g", 3), *members("g", 3, at=1, priority=9)]
    scene = Scene(objects).at(10)
    assert not scene.evictions
    assert "lower its PodGroup's minimum to 2 pods" in scene.reason("g-0")
    assert explained(scene.dump())["g-0"].verdict == "never"


def test_a_gang_evicts_only_what_each_of_its_pods_could():
    pods = [*members("g", 1, at=1, priority=9), *members("g", 1, first=1, at=1, priority=1)]
    assert (
        not Scene([*nodes(2), *priorities(1, 5, 9), pod("x", 8, priority=5), pod_group("g", 2), *pods]).at().evictions
    )


def test_a_gang_is_evicted_whole_and_starts_again_whole():
    objects = [
        *nodes(2),
        *priorities(9),
        pod_group("j", 2),
        grouped_job("j"),
        pod("high", 8, at=5, runs=50, priority=9),
    ]
    scene = Scene(objects)
    assert scene.at(10).running() == {"high": 1}
    assert scene.at(60).running() == {"j": 2}


def test_pods_beyond_the_minimum_are_evicted_first():
    objects = [*nodes(3), *priorities(9), pod_group("g", 2), *members("g", 3), pod("high", 8, at=5, priority=9)]
    assert Scene(objects).at(10).evictions == ["g-2"]


def test_no_pod_is_left_running_below_the_minimum():
    pods = [*members("g", 1, on="n0"), *members("g", 2, first=1)]
    objects = [*nodes(3), *priorities(9), pod_group("g", 2), *pods, pod("high", 8, at=5, priority=9, on="n0")]
    assert Scene(objects).at(10).running() == {"high": 1}


def test_its_priority_does_not_evict_work_that_is_within_its_quota():
    objects = [*nodes(2), flavor(), *queue(gpus=16), *priorities(9), job("queued", 8), pod_group("g", 2)]
    scene = Scene([*objects, *members("g", 2, at=5, priority=9)]).at(10)
    assert scene.running() == {"queued": 1} and "it has no queue" in scene.reason("g-0")


def test_a_big_gang_gets_a_reservation():
    small = [pod(f"s{n}", 8, at=50 * n, runs=100, activeDeadlineSeconds=100) for n in range(20)]
    objects = [*nodes(2), *small, pod_group("g", 2), *members("g", 2, at=1, runs=10)]
    assert Scene(objects, hold_after=200_000).at().starts["g-0"][0] <= 300
    assert Scene(objects, hold_after=None).at().starts["g-0"][0] > 900


def test_a_lost_node_is_repaired_or_else_the_gang_waits_whole():
    scene = Scene([*nodes(3), pod_group("j", 2), grouped_job("j")]).at(10)
    lose_node(scene, scene.nodes()["j"][0])
    assert scene.at(11).running() == {"j": 2}
    lose_node(scene, scene.nodes()["j"][0])
    assert scene.at(130).running() == {"j": 1}
    assert not scene.at(131).running()
    scene.store.create(kinds.NODE, node("new"))
    assert scene.at(132).running() == {"j": 2}


def test_raising_the_minimum_evicts_no_running_pod():
    scene = Scene([*nodes(2), pod_group("j", 2), grouped_job("j", pods=3)]).at(10)
    scene.store.patch(POD_GROUP, "default/j", {"spec": {"minMember": 3}})
    assert scene.at(1000).running() == {"j": 2}


def test_a_half_bound_gang_is_completed_ahead_of_the_queue():
    pods = members("g", 2)
    pods[0]["spec"]["nodeName"], pods[0]["status"] = "n0", {"phase": "Running"}
    scene = Scene([*nodes(2), pod("a-first", 8), pod_group("g", 2), *pods]).at(1)
    assert scene.running() == {"g-0": 1, "g-1": 1}


def test_a_queued_job_with_a_pod_group_is_charged_once_and_waits_for_quota():
    jobs = [grouped_job("a", queue="team", runs=100), grouped_job("b", queue="team", at=1)]
    scene = Scene([*nodes(4), flavor(), *queue(gpus=16), pod_group("a", 2), *jobs])  # b's group is never made
    assert scene.at(50).running() == {"a": 2}
    assert scene.status(POD_GROUP, "a")["phase"] == "Running"
    assert len(scene.simulation.controller.engine.view.runs) == 1
    assert scene.at(100).running() == {"b": 2}


def test_pods_that_are_queued_one_by_one_keep_to_quota_and_their_group_is_told():
    pods = [pod(f"g-{n}", 8, labels={LABEL: "g", "kueue.x-k8s.io/queue-name": "team"}) for n in range(2)]
    scene = Scene([*nodes(2), flavor(), *queue(gpus=8), pod_group("g", 2), *pods]).at(10)
    assert scene.running() == {"g-0": 1}
    (warning,) = scene.simulation.controller.context.warnings
    assert warning.startswith("PodGroup default/g: its minimum is not enforced")


def test_limits_of_size_stop_only_that_group():
    sorts = [pod(f"s-{n}", 0, cpus=f"{n + 1}m", labels={LABEL: "s"}) for n in range(257)]
    objects = [*nodes(4), pod_group("big", 100_001), *members("big", 1), pod_group("s", 257), *sorts]
    scene = Scene([*objects, pod_group("g", 2), *members("g", 2)]).at(1)
    assert scene.running() == {"g-0": 1, "g-1": 1}
    assert "above the limit of 100,000 pods" in scene.reason("big-0")
    assert "more than 256 sorts of pod" in scene.reason("s-0")


def test_nothing_is_kept_of_a_group_that_is_gone():
    scene = Scene([*nodes(2), pod_group("g", 2), *members("g", 3)]).at(10)
    for kind, name in ((POD_GROUP, "g"), *((kinds.POD, f"g-{n}") for n in range(3))):
        scene.store.delete(kind, f"default/{name}")
    controller = scene.at(20).simulation.controller
    assert not any(list(each.gangs()) for each in controller.registry.front_ends.values())
    assert not controller.engine.view.runs and controller.engine.view.total_free(GPU) == 16


def test_input_with_no_group_starts_no_front_end():
    assert not Scene([node("n"), pod("p")]).at(1).simulation.controller.registry.front_ends


def test_each_pod_needs_its_own_devices():
    cards = [claims.devices(name, [claims.device("card")]) for name in ("n0", "n1")]
    objects = [*nodes(2), claims.device_class(), claims.claim_template(), *cards]
    for count, running in ((2, 2), (3, 0)):
        pods = members("g", count, 0, resourceClaims=claims.claiming())
        assert len(Scene([*objects, pod_group("g", count), *pods]).at(10).running()) == running


def test_each_pod_goes_where_its_own_volume_is():
    objects = [*nodes(3), claims.storage_class(), claims.volume("a", "n1"), claims.volume("b", "n2"), pod_group("g", 2)]
    for number in range(2):
        claim = f"data-{number}"
        objects += [claims.volume_claim(claim), *members("g", 1, 1, first=number, volumes=claims.mounting(claim))]
    assert sorted(Scene(objects).at(10).nodes().values()) == [["n1"], ["n2"]]


def test_a_booking_evicts_the_whole_gang():
    window = reservation(100, 200, nodeSelector={HOST: "n0"}, lead="10s")
    scene = Scene([*nodes(2), pod_group("j", 2), grouped_job("j"), window])
    assert [scene.at(moment).running() for moment in (50, 150, 250)] == [{"j": 2}, {}, {"j": 2}]
