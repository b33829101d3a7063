"""Racks, volumes and devices, with the real volume and claim controllers."""

import pytest

from bayplan.objects.volume_claims import SELECTED_NODE
from tests.support import claims, jobs
from tests.support.claims import allocated, close, with_spec
from tests.support.scheduler import condition


def gang(name, pods, gpus=0, **spec):
    return with_spec(jobs.job(name, pods, gpus), **spec)


def given(site):
    return allocated(site.all("ResourceClaim"))


def test_a_gang_with_late_binding_volumes_starts_whole(site):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(), claims.storage_class())
    site.create(claims.volume("two", "n2"), claims.volume("three", "n3"))
    site.create(gang("big", 3, 1, volumes=claims.scratch()), gang("pair", 2, 1, volumes=claims.scratch()))
    site.scheduler.start()
    assert site.until_running("pair", 2) == ["n2", "n3"]
    assert sorted(each["spec"]["volumeName"] for each in site.all("PersistentVolumeClaim")) == ["three", "two"]
    assert "no free PersistentVolume of class local" in site.until_waiting("big", "VolumeClaim")


@pytest.mark.parametrize("trouble", ["gives up", "times out"])
def test_a_failed_provisioning_is_planned_anew_and_holds_up_nobody(site, trouble):
    def selected():
        found = site.all("PersistentVolumeClaim")
        return found and found[0]["metadata"].get("annotations", {}).get(SELECTED_NODE)

    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), claims.storage_class("fast", "disk.example.com"))
    site.create(claims.volume_claim("data", storage_class="fast"), gang("gang", 2, 1, volumes=claims.mounting("data")))
    site.scheduler.start(jobs.settings(volumeTimeout="4s" if trouble == "times out" else "10m"))
    assert site.until(selected) == "n1"
    site.create(jobs.pod("other", 1))
    site.until(lambda: site.node_of("other"))
    if trouble == "gives up":
        assert site.nodes_of("gang") == []
        site.patch("PersistentVolumeClaim", "data", metadata={"annotations": {SELECTED_NODE: None}})
    site.until(lambda: selected() == "n2")
    volume, meta = (
        claims.volume("made", "n2", storage_class="fast"),
        site.get("PersistentVolumeClaim", "data")["metadata"],
    )
    volume["spec"]["claimRef"] = {key: meta[key] for key in ("name", "namespace", "uid")}
    site.create(volume)
    assert site.until_running("gang", 2) == ["n2", "n2"]


def two_nodes_of_devices(site):
    site.create(jobs.nodes(2), jobs.flavor(), claims.device_class(), claims.claim_template())
    site.create(claims.devices("n1", 2), claims.devices("n2", 2), jobs.job_priority("high", 9))
    site.create(jobs.queue(preemption={"withinClusterQueue": "LowerPriority"}))

    def audit(request):
        if request.is_write and "resourceclaims" in request.path and len(found := given(site)) > len(set(found)):
            site.violations.append(f"a device is given twice: {found}")

    site.proxy.after.append(audit)


MAPPED = jobs.kueue_configuration(resources={"deviceClassMappings": [{"name": jobs.GPU, "deviceClassNames": ["gpu"]}]})


def test_a_gang_with_claim_templates_starts_whole_and_preemption_frees_its_devices(site):
    two_nodes_of_devices(site)
    site.create(gang("five", 5, resourceClaims=claims.claiming()), gang("three", 3, resourceClaims=claims.claiming()))
    site.scheduler.start(MAPPED)
    site.until_running("three", 3)
    assert len(given(site)) == 3
    assert site.workload("three")["status"]["admission"]["podSetAssignments"][0]["resourceUsage"] == {jobs.GPU: "3"}
    assert "needs nodes for 5 pods at once; 4 would fit" in site.until_waiting("five", "GangDoesNotFit")
    site.create(with_spec(jobs.job("vip", 4, 0, priority="high"), resourceClaims=claims.claiming()))
    assert site.until_running("vip", 4) == ["n1", "n1", "n2", "n2"]
    site.finish("vip")
    site.until_running("three", 3)


def allocates(request):
    return request.path.endswith("/status") and bool(request.json.get("status", {}).get("allocation"))


def test_a_kill_between_allocation_and_binding_leaks_no_device(site):
    two_nodes_of_devices(site)
    site.create(
        gang("gang", 3, resourceClaims=claims.claiming()), jobs.pod("lone", 0, resourceClaims=claims.claiming())
    )
    kills = site.proxy.on_reply(lambda _: site.scheduler.kill(), when=allocates, times=2, drop=True)
    site.scheduler.start(MAPPED)
    site.until_running("gang", 3)
    site.until(lambda: site.node_of("lone"))
    assert (kills.hits, len(set(given(site)))) == (2, 4)
    for claim in site.all("ResourceClaim"):
        (pod,) = claim["status"]["reservedFor"]
        assert allocated([claim])[0].startswith(site.node_of(pod["name"]))


def test_devices_are_given_back_when_their_pod_cannot_be_bound(site):
    two_nodes_of_devices(site)
    site.create(claims.device_claim("mine"), jobs.pod("lone", 0, resourceClaims=claims.sharing("mine")))
    site.proxy.answer(422, when=lambda request: request.path.endswith("/binding"), times=None)
    site.scheduler.start()
    site.until(lambda: any(map(allocates, site.proxy.writes)) and not given(site))
    site.until(lambda: "WriteRefused" in condition(site.get("Pod", "lone"), "PodScheduled").get("message", ""))


def test_the_features_that_are_behind_gates(site_with_every_dra_feature):
    site = site_with_every_dra_feature
    shared = claims.device("big", allowMultipleAllocations=True, capacity={"memory": {"value": "8Gi"}})
    site.create(jobs.nodes(3, gpus=0), claims.device_class(extendedResourceName=jobs.GPU))
    site.create(claims.devices("n1", 2), claims.devices("n2", 2), claims.devices("n3", [shared]))
    spec = {"deviceSelector": {"pool": "n1"}, "taint": {"key": "hot", "effect": "NoSchedule"}}
    rule = {
        "apiVersion": "resource.k8s.io/v1alpha3",
        "kind": "DeviceTaintRule",
        "metadata": {"name": "r"},
        "spec": spec,
    }
    site.plane.api("POST", "/apis/resource.k8s.io/v1alpha3/devicetaintrules", rule)
    site.create(claims.claim_template("gpus", claims.asking(capacity={"requests": {"memory": "4Gi"}})))
    site.create(jobs.pod("extended", 2), [jobs.pod(name, 0, resourceClaims=claims.claiming()) for name in "xy"])
    site.scheduler.start()
    site.until(lambda: [site.node_of(name) for name in ("extended", "x", "y")] == ["n2", "n3", "n3"])
    assert given(site) == ["n2/gpu-0", "n2/gpu-1", "n3/big", "n3/big"]
    (mapping,) = site.get("Pod", "extended")["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert (mapping["containerName"], mapping["resourceName"]) == ("main", jobs.GPU)


def test_shares_are_bound_charged_and_preempted_with_a_restart_in_the_middle(site_with_every_dra_feature):
    site = site_with_every_dra_feature

    def sharer(name, size, pods=1, **fields):
        return with_spec(jobs.job(name, pods, 0, **fields), resourceClaims=claims.claiming(size))

    def in_use():
        usage = site.get("ClusterQueue", "team").get("status", {}).get("flavorsUsage")
        return usage and usage[0]["resources"][0]["total"]

    def audit(request):
        if request.is_write and "resourceclaims" in request.path:
            site.violations += claims.overcommitted_devices(site.all("ResourceSlice"), site.all("ResourceClaim"))

    site.proxy.after.append(audit)
    site.create(jobs.node("gpus", 0), jobs.flavor(), claims.device_class(), claims.shared_cards("gpus", 2))
    site.create([claims.share_template(size) for size in ("10Gi", "20Gi", "30Gi")], jobs.job_priority("high", 9))
    site.create(jobs.queue(gpus=2, preemption={"withinClusterQueue": "LowerPriority"}), sharer("large", "30gi"))
    site.scheduler.start(MAPPED)
    site.until_running("large", 1)
    site.create(sharer("half", "20gi"))
    site.until_running("half", 1)
    site.create(sharer("quarters", "10gi", 2))
    site.until_running("quarters", 2)
    granted = site.workload("quarters")["status"]["admission"]["podSetAssignments"][0]
    assert granted["resourceUsage"] == {jobs.GPU: "500m"}
    site.until_equal(in_use, "1750m")

    site.scheduler.stop()
    site.create(sharer("late", "20gi"))
    site.scheduler.start()
    assert "needs 0.5 GPUs of quota; ClusterQueue team has 0.25 free" in site.until_waiting("late", "Quota")
    site.delete("Job", "late", propagationPolicy="Background")

    # It is killed again as it allocates the share that the victim has left.
    kills = site.proxy.on_reply(lambda _: site.scheduler.kill(), when=allocates, times=1, drop=True)
    site.create(sharer("vip", "30gi", priority="high"))
    site.until_running("vip", 1)
    names = ("large", "half", "quarters")
    assert (kills.hits, [name for name in names if "schedulingStats" in site.workload(name)["status"]]) == (1, ["half"])
    site.finish("vip")
    site.until(lambda: [len(site.nodes_of(name)) for name in names] == [1, 1, 2])
    site.until_equal(in_use, "1750m")


def test_ranks_keep_their_racks_and_kueues_crd_takes_the_assignment(site_with_kueue_crds):
    site, nodes = site_with_kueue_crds, jobs.nodes(5)
    for node, rack in zip(nodes, "babab", strict=True):
        node["metadata"]["labels"]["rack"] = rack
    site.create(nodes, claims.topology("rack", claims.HOST), claims.racked_flavor("a"), jobs.queue())
    job = close(jobs.job("gang", 4, completionMode="Indexed"), slice_required_topology="rack", slice_size=2)
    site.create(with_spec(job, schedulingGates=[{"name": "kueue.x-k8s.io/topology"}]))  # as Kueue leaves its jobs
    site.scheduler.start()

    def by_rank():
        return [
            pod["spec"].get("nodeName") for pod in sorted(site.pods("gang"), key=lambda pod: pod["metadata"]["name"])
        ]

    def roots():
        (assigned,) = site.workload("gang")["status"]["admission"]["podSetAssignments"]
        return assigned["topologyAssignment"]["slices"][0]["valuesPerLevel"][0]["individual"]["roots"]

    site.until_running("gang", 4)
    assert (by_rank(), roots()) == (["n2", "n4", "n1", "n3"], list("2413"))
    site.delete("Node", "n1")
    site.fail(next(pod for pod in site.pods("gang") if pod["spec"]["nodeName"] == "n1"))
    site.until(lambda: by_rank() == ["n2", "n4", "n5", "n3"] and roots() == list("2435"))
