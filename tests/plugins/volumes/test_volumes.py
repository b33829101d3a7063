import pytest

from bayplan.objects import kinds
from bayplan.plugins.volumes.objects.catalog import CLAIM, VOLUME
from tests.support import claims, serving
from tests.support.claims import attach_limit, mounting, scratch, storage_class, volume, volume_claim
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue

SETUP = [flavor(), *queue(preemption={"withinClusterQueue": "LowerPriority"}), *priorities(1, 9), *map(node, "abc")]
DYNAMIC = storage_class("fast", "disk.example.com")


def volumes_of(scene):
    return {each["metadata"]["name"]: each["spec"].get("volumeName") for each in scene.all(CLAIM)}


def test_two_pods_of_a_gang_never_get_one_volume():
    disks = [storage_class(), volume("b1", "b"), volume("c1", "c"), volume("c2", "c")]
    scene = Scene([*SETUP, *disks, job("four", 1, 4, volumes=scratch()), job("three", 1, 3, volumes=scratch())]).at()
    assert scene.nodes() == {"three": ["b", "c", "c"]}
    assert sorted(volumes_of(scene).values()) == ["b1", "c1", "c2"]
    assert "no free PersistentVolume of class local" in scene.reason("four")


def test_two_pods_of_a_gang_never_get_the_last_attach_slot():
    limits = [attach_limit("a", 1), attach_limit("b", 2), attach_limit("c", 0)]
    gangs = [job(name, 1, pods, volumes=scratch(storage_class="fast")) for name, pods in (("four", 4), ("three", 3))]
    assert Scene([*SETUP, DYNAMIC, *limits, *gangs]).at().nodes() == {"three": ["a", "b", "b"]}


def test_the_smallest_volume_that_suits_is_taken():
    disks = [volume("huge", "a", "100Gi"), volume("snug", "a", "5Gi"), volume("tiny", "a", "1Gi")]
    scene = Scene(
        [*SETUP, storage_class(), *disks, volume_claim("data", size="2Gi"), pod("p", volumes=mounting("data"))]
    )
    assert volumes_of(scene.at()) == {"data": "snug"}


def test_pods_that_share_an_unbound_claim_go_where_its_volume_will_be():
    disks = [storage_class(), volume("b1", "b"), volume("c1", "c"), volume_claim("data")]
    scene = Scene(
        [*SETUP, *disks, job("big", 8, 2, volumes=mounting("data")), job("two", 4, 2, volumes=mounting("data"))]
    )
    assert scene.at().nodes() == {"two": ["b", "b"]}


def metered(nodes, **fields):
    driver = {"apiVersion": DYNAMIC["apiVersion"], "kind": "CSIDriver", "metadata": {"name": "disk.example.com"}}
    pools = [
        {"apiVersion": DYNAMIC["apiVersion"], "kind": "CSIStorageCapacity", "metadata": {"name": name}}
        | {"storageClassName": "fast", "capacity": "3Gi", "nodeTopology": {"matchLabels": {claims.HOST: name}}}
        | fields
        for name in nodes
    ]
    return [*SETUP, DYNAMIC, driver | {"spec": {"storageCapacity": True}}, *pools]


def test_storage_that_is_promised_to_one_pod_is_not_promised_to_the_next():
    gang = job("gang", 1, 2, volumes=scratch(storage_class="fast", size="2Gi"))
    scene = Scene([*metered("bc"), gang]).at()
    assert scene.nodes() == {"gang": ["b", "c"]}


@pytest.mark.parametrize("fields", [{}, {"maximumVolumeSize": "2Gi"}])
def test_published_capacity_follows_the_volumes_that_are_made_and_deleted(fields):
    volumes = scratch(storage_class="fast", size="2Gi")
    scene = Scene([*metered("b", **fields), pod("first", volumes=volumes), pod("second", at=5, volumes=volumes)]).at(10)
    assert scene.nodes() == {"first": ["b"]}
    scene.store.delete(kinds.POD, "default/first")
    assert scene.at(20).nodes() == {"second": ["b"]}


def test_a_single_pod_claim_passes_from_a_victim_to_its_preemptor():
    objects = [DYNAMIC, volume_claim("data", storage_class="fast", mode="ReadWriteOncePod")]
    jobs = [job("low", priority=1, volumes=mounting("data")), job("high", priority=9, at=5, volumes=mounting("data"))]
    scene = Scene([*SETUP, *objects, *jobs]).at()
    assert (scene.running(), scene.evictions) == ({"high": 1}, ["low"])
    assert "is ReadWriteOncePod, and a pod on a has it" in scene.reason("low")


def stateful_set(replicas):
    made = serving.stateful_set("db", replicas, 8)
    made["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = "1"
    made["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claims.claim_spec()}]
    return made


def test_each_pod_of_a_stateful_set_goes_to_its_own_claim():
    kept = volume_claim("data-db-0")
    kept["spec"]["volumeName"] = "c1"
    scene = Scene([*SETUP, storage_class(), volume("a1", "a"), volume("c1", "c"), kept, stateful_set(2)]).at()
    assert {each["metadata"]["name"]: each["spec"]["nodeName"] for each in scene.live_pods()} == {
        "db-0": "c",
        "db-1": "a",
    }
    assert Scene([*SETUP, storage_class(), volume("a1", "a"), volume("c1", "c"), stateful_set(3)]).at().running() == {}


def test_each_pod_of_a_group_goes_to_its_own_claim():
    objects = [storage_class(mode="Immediate"), volume("b1", "b"), volume("c1", "c"), *map(volume_claim, "xy")]
    members = [serving.member(name, 2, 8) for name in "xy"]
    for member in members:
        member["spec"]["volumes"] = mounting(member["metadata"]["name"])
    assert Scene([*SETUP, *objects, *members]).at().nodes() == {"x": ["b"], "y": ["c"]}


def test_a_restart_changes_nothing_and_a_provisioned_volume_stays_with_its_claim():
    objects = [
        DYNAMIC,
        volume_claim("data", storage_class="fast"),
        pod("first", on="c", runs=5, volumes=mounting("data")),
    ]
    scene = Scene([*SETUP, *objects, pod("second", at=10, volumes=mounting("data"))]).at(7)
    scene.simulation.restart()
    assert (scene.at().nodes(), len(scene.all(VOLUME))) == ({"second": ["c"]}, 1)


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], "the volume claim data does not exist"),
        ([volume_claim("data")], "the volume claim data is not bound, and its StorageClass local does not exist"),
        ([storage_class(), volume_claim("data")], "3 nodes have no free PersistentVolume of class local"),
        (
            [DYNAMIC, volume_claim("data", storage_class="fast"), *(attach_limit(name, 0) for name in "abc")],
            "needs 1 attach slot",
        ),
    ],
)
def test_a_wait_for_a_volume_says_what_is_missing(objects, message):
    (reason, *_) = explained([*SETUP, *objects, pod("p", volumes=mounting("data"))])["p"].reasons
    assert (reason.code, reason.message[: len(message)]) == ("VolumeClaim", message)
