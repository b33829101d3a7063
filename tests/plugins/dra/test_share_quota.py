"""A share of a card costs that fraction of a GPU."""

import pytest

from bayplan.model.devices import Measure
from bayplan.objects import kinds
from tests.support.claims import (
    DRIVER,
    claiming,
    device_class,
    partition_template,
    partitioned_card,
    share_template,
    shared_cards,
)
from tests.support.scenes import GPU, Scene, flavor, job, node, priorities, queue

SIZES = [share_template(size) for size in ("10Gi", "20Gi", "40Gi")]
CLUSTER = [node("a", 0), shared_cards("a", 4), device_class(), flavor(), *SIZES]
MAPPED = {"device_resources": {"gpu": GPU}}


def sharer(name, size="10gi", pods=1, **fields):
    return job(name, 0, pods, resourceClaims=claiming(size), **fields)


def covering(resource, quota=1):
    team = queue(gpus=quota)
    (group,) = team[0]["spec"]["resourceGroups"]
    group["coveredResources"][-1] = group["flavors"][0]["resources"][-1]["name"] = resource
    return team


def charged(scene, name, resource=GPU):
    return scene.workload(name)["status"]["admission"]["podSetAssignments"][0]["resourceUsage"][resource]


def in_use(scene, name="team"):
    (row,) = [r for r in scene.status(kinds.CLUSTER_QUEUE, name)["flavorsUsage"][0]["resources"] if r["name"] == GPU]
    return row["total"], row["borrowed"]


@pytest.mark.parametrize(
    ("extra", "settings"),
    [([], MAPPED), ([device_class(extendedResourceName=GPU)], {})],
    ids=["mapped", "behind an extended resource"],
)
def test_a_quarter_of_a_card_costs_a_quarter_of_a_gpu(extra, settings):
    cluster = [each for each in CLUSTER if not (extra and each["kind"] == "DeviceClass")] + extra
    scene = Scene([*cluster, *queue(gpus=1), sharer("x", pods=3), sharer("y", "20gi"), sharer("z")], **settings).at()
    assert scene.running() == {"x": 3, "z": 1}
    assert (charged(scene, "x"), charged(scene, "z"), in_use(scene)) == ("750m", "250m", ("1", "0"))
    assert "needs 0.5 GPUs of quota; ClusterQueue team has 0 free" in scene.reason("y")


def test_quota_itself_can_be_a_fraction_and_be_borrowed():
    queues = [*queue(gpus="500m", cohortName="all"), *queue("other", gpus="250m", cohortName="all")]
    scene = Scene([*CLUSTER, *queues, sharer("x", pods=3), sharer("y", "40gi")], **MAPPED).at()
    assert (scene.running(), in_use(scene)) == ({"x": 3}, ("750m", "250m"))
    assert "needs 1 GPU of quota; ClusterQueue team can get 0.75 at most" in scene.reason("y")


def test_three_thirds_fit_a_quota_of_one():
    cluster = [node("a", 0), shared_cards("a", 1, "30Gi"), device_class(), flavor(), *SIZES]
    assert Scene([*cluster, *queue(gpus=1), sharer("x", pods=3)], **MAPPED).at().running() == {"x": 3}


def test_a_size_is_charged_by_the_cards_of_the_flavor_that_it_gets():
    cards = [node("s", 0, card="small"), shared_cards("s", 1, "20Gi"), node("l", 0, card="large")]
    cards += [shared_cards("l", 1, "80Gi"), flavor("small", card="small"), flavor("large", card="large")]
    jobs = [sharer(name, at=at) for at, name in enumerate("wxyz")]
    scene = Scene([*cards, device_class(), *SIZES, *queue(gpus={"small": "750m", "large": "250m"}), *jobs], **MAPPED)
    assert scene.at().nodes() == {"w": ["s"], "x": ["l"], "y": ["l"]}
    assert [charged(scene, name) for name in "wxy"] == ["500m", "125m", "125m"]
    assert "needs 0.5 GPUs of quota" in scene.reason("z")


def test_only_as_many_shares_are_preempted_as_the_quota_needs():
    evicting = queue(gpus=1, preemption={"withinClusterQueue": "LowerPriority"})
    low = [sharer(f"low{n}", priority=1) for n in range(4)]
    scene = Scene([*CLUSTER, *evicting, *priorities(1, 9), *low, sharer("vip", "20gi", priority=9, at=5)], **MAPPED)
    assert (len(scene.at().evictions), scene.starts["vip"], in_use(scene)[0]) == (2, [5], "1")


@pytest.mark.parametrize(("resource", "cost"), [(GPU, "250m"), ("example.com/mig", "1")])
def test_a_partition_is_a_fraction_only_of_a_resource_that_counts_gpus(resource, cost):
    objects = [
        node("a", 0),
        partitioned_card("a"),
        device_class(),
        flavor(),
        partition_template(10),
        *covering(resource),
    ]
    scene = Scene([*objects, sharer("x", "mig-10")], device_resources={"gpu": resource}).at()
    assert charged(scene, "x", resource) == cost


def test_a_mapping_with_sources_charges_the_capacity():
    measures = {"gpu": (Measure("memory", DRIVER, "", counter=False),)}
    scene = Scene([*CLUSTER, *queue(gpus="15Gi"), sharer("x"), sharer("y")], device_measures=measures, **MAPPED).at()
    assert (scene.running(), charged(scene, "x")) == ({"x": 1}, str(10 * 2**30))


@pytest.mark.parametrize(("stored", "running"), [("750m", {"x": 3, "y": 1}), ("3", {"x": 3})])
def test_a_restart_keeps_the_stored_charge_also_where_each_share_was_charged_as_a_card(stored, running):
    before = Scene([*CLUSTER, *queue(gpus=1), sharer("x", pods=3)], **MAPPED).at(1)
    before.workload("x")["status"]["admission"]["podSetAssignments"][0]["resourceUsage"][GPU] = stored
    after = Scene([*before.dump(), sharer("y")], **MAPPED).at()
    assert (after.running(), after.evictions, charged(after, "x")) == (running, [], stored)


def test_with_no_configuration_a_gpu_is_charged_under_its_drivers_domain():
    jobs = [sharer(name) for name in "xyz"]
    scene = Scene([*CLUSTER, *covering("example.com/gpu", "500m"), *jobs]).at()
    assert (scene.running(), charged(scene, "x", "example.com/gpu")) == ({"x": 1, "y": 1}, "250m")
    assert not scene.simulation.controller.context.warnings

    # Jobs that were admitted free of charge keep running, and get their lost pods again.
    free = Scene([*CLUSTER, *covering("other.io/gpu", "500m"), *jobs]).at(1)
    kept = [each for each in free.dump() if each["kind"] not in ("ClusterQueue", "LocalQueue", "Pod", "ResourceClaim")]
    later = Scene([*kept, *covering("example.com/gpu", "500m")]).at()
    assert (len(later.running()), later.evictions) == (3, [])
