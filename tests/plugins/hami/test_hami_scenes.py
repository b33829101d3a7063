"""Pods and jobs that share HAMi's cards, with the stand-in for its device plugin."""

import itertools
import random
from fractions import Fraction

import pytest

import bayplan
from bayplan.jobs.jobset import JOB_SET
from bayplan.model.settings import Transformation
from bayplan.objects import kinds
from tests.support import hami, job_kinds
from tests.support.hami import GPU, LOCK, PHASE, annotated, container, given, registered, sharing
from tests.support.numa import foreign_topology
from tests.support.scenes import Scene, flavor, job, node, pod, priorities, queue
from tests.support.seeds import SEEDS

PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def cards(scene):
    """By pod, the cards of all its containers."""
    return {
        each["metadata"]["name"]: [uuid for entry in given(each) for uuid, _, _ in entry] for each in scene.live_pods()
    }


def is_sound(scene):
    pods, nodes = scene.all(kinds.POD), scene.all(kinds.NODE)
    assert not hami.overcommitted_cards(nodes, pods)
    assert not [each for each in pods if each["status"].get("reason") == "UnexpectedAdmissionError"]
    return True


def test_a_bound_pod_has_what_the_device_plugin_and_the_monitor_read():
    wanted = pod("p", initContainers=[{"name": "fetch", "image": "none"}])
    scene = Scene([registered(node("n")), sharing(wanted, cards=2, percent=25, cores=30)]).at(1)
    (bound,) = scene.live_pods()
    assert bound["metadata"]["annotations"] == {
        "hami.io/vgpu-node": "n",
        "hami.io/vgpu-time": "1767225600",
        "hami.io/bind-time": "1767225600",
        "hami.io/bind-phase": "success",
        "hami.io/vgpu-devices-allocated": ";n-0,NVIDIA,4000,30:n-1,NVIDIA,4000,30:;",
        "hami.io/vgpu-devices-to-allocate": ";;;",
    }
    assert bound["metadata"]["labels"]["hami.io/vgpu-node"] == "n"
    assert LOCK not in scene.all(kinds.NODE)[0]["metadata"]["annotations"]


def test_a_gang_shares_the_cards_of_one_node_and_is_charged_by_the_fraction():
    jobs = sharing(job("a", pods=6), memory=4000), sharing(job("b", pods=2, at=1), percent=10, cores=25)
    scene = Scene([flavor(), registered(node("n")), *queue(gpus="1750m"), *jobs]).at(5)
    assert scene.running() == {"a": 6}
    assert scene.workload("a")["status"]["admission"]["podSetAssignments"][0]["resourceUsage"][GPU] == "1500m"
    assert scene.reason("b").startswith("Quota")
    assert is_sound(scene)


def usage(scene, name):
    found = scene.workload(name)["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]
    return {resource: amount for resource, amount in found.items() if "/" in resource}


def test_sizes_are_charged_as_in_kueue_where_a_transformation_or_the_queue_names_them():
    total = "nvidia.com/total-gpumem"
    rule = Transformation(hami.MEMORY, {total: Fraction(1)}, replaces=True, multiply_by=GPU)
    queues = queue()
    (group,) = queues[0]["spec"]["resourceGroups"]
    for name, quota in ((total, 10000), (hami.CORES, 150)):
        group["coveredResources"].append(name)
        group["flavors"][0]["resources"].append({"name": name, "nominalQuota": quota})
    jobs = [
        sharing(job("shares"), cards=2, memory=4000, cores=20),
        sharing(job("whole", at=1), percent=100, cores=100),
        sharing(job("over", at=2), memory=4000),
    ]
    scene = Scene([flavor(), registered(node("n"), 4), *queues, *jobs], transformations=(rule,)).at(30)
    assert usage(scene, "shares") == {GPU: "500m", total: "8000", hami.CORES: "20"}
    assert usage(scene, "whole") == {GPU: "1", hami.CORES: "100"}
    assert scene.running().keys() == {"shares", "whole"}
    assert total in scene.reason("over")


def test_a_job_keeps_its_charge_when_a_smaller_card_comes():
    serial = sharing(job("j", runs=30), memory=8000)
    serial["spec"]["completions"] = 3
    scene = Scene([flavor(), registered(node("big"), devmem=80000), *queue(), serial]).at(1)
    scene.store.create(kinds.NODE, registered(node("small")))
    scene.at(25)
    assert (usage(scene, "j"), scene.evictions, scene.running()) == ({GPU: "100m"}, [], {"j": 1})


def test_whole_cards_are_taken_on_any_node_and_a_shared_card_is_not_whole():
    pods = sharing(pod("small"), memory=1), pod("one", 1, at=1, on="n"), pod("two", 1, at=2), pod("three", 1, at=3)
    scene = Scene([registered(node("n")), node("plain", gpus=1), *pods]).at(5)
    assert cards(scene) == {"small": ["n-0"], "one": ["n-1"], "two": []}
    assert given(scene.store.objects[kinds.POD]["default/one"]) == [[("n-1", 16000, 100)]]
    assert "needs 1 card to itself; the most with no pod is 0, on n" in scene.reason("three")


def test_containers_are_fitted_together_and_init_containers_reuse_their_cards():
    first = sharing(pod("first"), memory=6000)
    inits = [container("side", memory=4000) | {"restartPolicy": "Always"}, container("warm", memory=10000)]
    containers = [container("small", memory=6000), container("big", memory=16000)]
    both = pod("both", at=1, initContainers=inits, containers=containers)
    scene = Scene([registered(node("n")), first, both]).at(2)
    assert cards(scene) == {"first": ["n-0"], "both": ["n-0", "n-1", "n-0", "n-1"]}


@pytest.mark.parametrize(
    ("annotations", "count", "expected"),
    [
        ({"nvidia.com/use-gputype": "h100, a100"}, 1, ["n-2"]),
        ({"nvidia.com/nouse-gputype": "t4"}, 1, ["n-2"]),
        ({"nvidia.com/use-gpuuuid": "n-1"}, 1, ["n-1"]),
        ({"nvidia.com/nouse-gpuuuid": "n-0, n-1"}, 1, ["n-2"]),
        ({"nvidia.com/vgpu-mode": "mps"}, 1, ["n-2"]),
        ({"nvidia.com/numa-bind": "true"}, 2, ["n-1", "n-2"]),
        ({"hami.io/gpu-scheduler-policy": "binpack"}, 1, ["n-0"]),
        ({"hami.io/gpu-scheduler-policy": "spread"}, 1, ["n-1"]),
        ({"hami.io/gpu-scheduler-policy": "mutex,binpack"}, 1, ["n-1"]),
    ],
)
def test_a_jobs_annotations_choose_its_cards(annotations, count, expected):
    gpus = registered(node("n"), [{}, {"numa": 1}, {"numa": 1, "type": "NVIDIA A100", "mode": "mps"}])
    first = sharing(pod("first"), {"nvidia.com/use-gpuuuid": "n-0"}, memory=1000)
    scene = Scene([flavor(), gpus, *queue(), first, sharing(job("j", at=1), annotations, cards=count, memory=1000)]).at(
        2
    )
    assert [own for name, own in cards(scene).items() if name != "first"] == [expected]


def test_a_job_is_planned_by_its_templates_annotations():
    nodes = registered(node("a")), registered(node("b"), type="NVIDIA A100"), node("c")
    wants = sharing(job("j", pods=3), {"nvidia.com/use-gputype": "A100"})
    scene = Scene([flavor(), *nodes, *queue(), wants]).at(1)
    assert not scene.starts
    assert scene.reason("j").startswith("GangDoesNotFit")


@pytest.mark.parametrize(
    ("fields", "held", "size", "reason"),
    [
        (
            {},
            {"memory": 10000},
            {"memory": 8000},
            "needs 8,000 MiB of the memory of one card; the most free is 6,000 MiB",
        ),
        (
            {},
            {"memory": 1, "cores": 80},
            {"memory": 1, "cores": 30},
            "30% of the cores of one card; the most free is 20%",
        ),
        ({}, {"memory": 1, "cores": 100}, {"memory": 1}, "1% of the cores of one card; the most free is 0%"),
        ({}, {"memory": 1}, {"memory": 1, "cores": 100}, "needs 1 card to itself"),
        ({"count": 1}, {"memory": 1}, {"memory": 1}, "no slice free"),
        ({}, None, {"memory": "3Gi"}, "at most 16,000 MiB"),
        ({}, None, {"cards": 2, "memory": 1}, "needs 2 cards; 1 node has at most 1 that it can use"),
        ({"health": False}, None, {"memory": 1}, "the others are unhealthy"),
        ({"mode": "mig"}, None, {}, "cards in HAMi's mig mode, which bayplan does not allocate"),
    ],
)
def test_a_pod_that_does_not_fit_is_told_why(fields, held, size, reason):
    pods = [*([sharing(pod("first"), **held)] if held else []), sharing(pod("p", at=1), **size)]
    scene = Scene([registered(node("n"), 1, **fields), *pods]).at(2)
    assert scene.reason("p").startswith("VirtualGPU")
    assert reason in scene.reason("p")


def test_nodes_whose_devices_cannot_be_allocated_say_so():
    cordoned = annotated(registered(node("cordoned"), 1), {"hami.io/device-cordon": "x, cordoned-0"})
    broken = annotated(node("broken"), {hami.REGISTER: "[{"})
    dcu = annotated(node("dcu"), {"hami.io/node-dcu-register": "DCU-0,4,32768,100,DCU,0,true:"})
    dcu["status"]["allocatable"]["hygon.com/dcunum"] = "4"
    hygon = pod("dcu", containers=[{"name": "main", "image": "none", "resources": {"limits": {"hygon.com/dcunum": 1}}}])
    pods = [sharing(pod(name, on=name), memory=1) for name in ("cordoned", "broken", "plain")]
    scene = Scene([cordoned, broken, dcu, node("plain"), *pods, hygon]).at(1)
    assert "the others are cordoned" in scene.reason("cordoned")
    assert "cards that cannot be read" in scene.reason("broken")
    assert "none registered by HAMi's device plugin" in scene.reason("plain")
    assert "hygon.com/dcunum is HAMi's" in scene.reason("dcu")


def test_scaled_cards_take_more_and_a_size_with_no_count_gets_one_card():
    pods = [sharing(pod(f"p{n}"), cards=None, memory=16000, cores=100) for n in range(4)]
    scene = Scene([registered(node("n"), 1, devmem=48000, devcore=300), *pods]).at(1)
    assert list(cards(scene).values()) == [["n-0"]] * 3


def test_the_webhook_adds_what_hamis_would_to_a_pod_that_it_routes():
    queued = sharing(job("j", schedulerName="hami-scheduler"), cards=None, memory=4000)
    queued["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/priority"] = 0
    scene = Scene([flavor(), registered(node("n")), *queue(), queued]).at(1)
    (main,) = scene.all(kinds.JOB)[0]["spec"]["template"]["spec"]["containers"]
    assert (main["resources"]["limits"][GPU], main["env"]) == ("1", [{"name": "CUDA_TASK_PRIORITY", "value": "0"}])
    assert [(given(each), each["spec"]["containers"][0]["env"]) for each in scene.live_pods()] == [
        ([[("n-0", 4000, 0)]], main["env"])
    ]


def test_a_pod_gets_a_card_on_the_numa_node_of_its_cpus():
    gpus, report = registered(node("n"), [{}, {"numa": 1}]), foreign_topology(free_cpus=(0, 32))
    for zone in report["zones"]:
        del zone["resources"][1]  # by default the kubelet does not know where HAMi's slices are
    assert cards(Scene([gpus, report, sharing(pod("p"), memory=1)]).at(1)) == {"p": ["n-1"]}


def test_no_pod_is_sent_to_a_kubelet_whose_device_plugin_is_down():
    down = registered(node("n"))
    down["status"]["allocatable"][GPU] = "0"
    scene = Scene([down, sharing(pod("p"), memory=1)]).at(1)
    assert "no slice free" in scene.reason("p")
    scene.store.patch(kinds.NODE, "n", {"status": {"allocatable": {GPU: "20"}}})
    assert cards(scene.at(2)) == {"p": ["n-0"]}


def test_what_is_not_honoured_is_reported():
    wishes = {"hami.io/gpu-scheduler-policy": "topology-aware"}
    objects = [flavor(), registered(node("n")), *queue(), sharing(job("j"), wishes), sharing(pod("p"), wishes)]
    quota = {"metadata": {"name": "q"}, "spec": {"hard": {"limits.nvidia.com/gpumem": "3000"}}}
    notes = bayplan.simulate([*objects, {"apiVersion": "v1", "kind": "ResourceQuota", **quota}]).notes
    reported = sorted(each.split(":")[0] for each in notes if "not honoured" in each)
    assert reported == ["Job default/j", "Pod default/p", "ResourceQuota default/q"]


def test_preemption_clears_one_card_and_keeps_its_room_for_the_preemptor():
    held = [("a", "n-0", 6000), ("b", "n-0", 6000), ("c", "n-1", 5000), ("d", "n-1", 11000)]
    jobs = [
        sharing(job(name, priority=9 if name in "ac" else 1), {"nvidia.com/use-gpuuuid": card}, memory=memory)
        for name, card, memory in held
    ]
    vip, small = sharing(job("vip", at=5, priority=9), memory=10500), sharing(job("small", at=5), memory=4000)
    scene = Scene([flavor(), registered(node("n")), *priorities(1, 9), *queue(**PREEMPTS), *jobs, vip, small]).at(9)
    assert scene.evictions == ["d"]
    assert scene.running().keys() == {"a", "b", "c", "vip", "small"}
    assert is_sound(scene)


def test_a_pod_on_a_node_holds_the_cards_that_it_records_and_one_that_records_none_closes_the_node():
    def running(name, on, annotations, **status):
        return sharing(pod(name, nodeName=on), annotations, memory=9000) | {"status": {"phase": "Running", **status}}

    recorded = running("recorded", "a", {"hami.io/vgpu-node": "a", hami.ALLOCATED: "a-1,NVIDIA,9000,0:;"})
    by_hand, silent = running("by-hand", "b", {}), running("silent", "c", {}, startTime="2026-01-01T00:00:00Z")
    pods = [sharing(pod(f"on-{name}", on=name), memory=9000) for name in "abc"]
    scene = Scene([*(registered(node(name)) for name in "abc"), recorded, by_hand, silent, *pods]).at(1)
    assert cards(scene) == {"recorded": ["a-1"], "on-a": ["a-0"], "by-hand": ["b-0"], "on-b": ["b-1"], "silent": []}
    assert "a GPU pod with no hami.io/vgpu-devices-allocated" in scene.reason("on-c")


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ("n-0,NVIDIA,1,0:;", "the most free is 4,000 MiB"),
        ("n-9,NVIDIA,12000,0:;", "or a false one"),
        ("n-0,NVIDIA,1,0:;n-0,NVIDIA,1,0:;", "or a false one"),
        (";", "or a false one"),
    ],
)
def test_an_edited_record_frees_nothing_after_a_restart(record, reason):
    scene = Scene([registered(node("n"), 1), sharing(pod("first"), memory=12000), sharing(pod("p", at=5), memory=8000)])
    scene.at(1).store.patch(kinds.POD, "default/first", {"metadata": {"annotations": {hami.ALLOCATED: record}}})
    scene.simulation.restart()
    assert reason in scene.at(6).reason("p")


def test_a_record_counts_again_once_its_card_is_registered_again():
    gpus = registered(node("n"), 1)
    scene = Scene([gpus, sharing(pod("first"), memory=12000), sharing(pod("p", at=5), memory=4000)]).at(1)
    scene.store.patch(kinds.NODE, "n", {"metadata": {"annotations": {hami.REGISTER: "[{"}}})
    scene.simulation.restart()
    scene.at(2).store.patch(kinds.NODE, "n", {"metadata": {"annotations": gpus["metadata"]["annotations"]}})
    assert cards(scene.at(6)) == {"first": ["n-0"], "p": ["n-0"]}


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ("resourceCountName: nvidia.com/gpu, defaultMemory: 0, memoryFactor: 1, runtimeClassName: ''", []),
        ("resourceCountName: nvidia.com/vgpu", ["ConfigMap"]),
        ("memoryFactor: 1024", ["ConfigMap", "Job default/sized"]),
        ("defaultMemory: 5000", ["ConfigMap", "Job default/whole"]),
        ("defaultCores: 10", ["ConfigMap", "Job default/sized"]),
        ("[", ["ConfigMap"]),
    ],
)
def test_hamis_settings_that_are_not_honoured_are_reported_with_the_jobs_that_they_would_resize(settings, told):
    work = sharing(job("sized"), memory=4), sharing(job("whole")), sharing(job("exact"), percent=10, cores=10)
    notes = bayplan.simulate([flavor(), registered(node("n")), *queue(), hami.device_config(settings), *work]).notes
    assert [each.split(":")[0].removesuffix(" default/hami-scheduler-device") for each in notes] == told


@pytest.mark.parametrize(
    ("lock", "start"),
    [
        ("2025-12-31T23:59:00Z,default,starting", 240),
        ("2025-12-31T23:50:00Z,default,starting", 0),
        ("2036-01-01T00:00:00Z,default,starting", 300),
        ("2025-12-31T23:59:00Z", 240),
        ("nonsense", 300),
        ("2026-01-01T00:00:00Z,default,gone", 10),
        ("2026-01-01T00:00:00Z,default,done", 10),
        ("2026-01-01T00:00:00Z,default,p", 0),
    ],
)
def test_a_lock_is_waited_for_until_it_expires_or_is_seen_to_be_abandoned(lock, start):
    status = {"status": {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}}
    others = [
        pod("starting", 0, nodeName="n") | status,
        annotated(pod("done", 0, nodeName="n"), {PHASE: "success"}) | status,
    ]
    scene = Scene([annotated(registered(node("n")), {LOCK: lock}), *others, sharing(pod("p"), memory=1)]).at(400)
    assert scene.starts == {"p": [start]}
    assert is_sound(scene)


def test_the_stand_in_rejects_a_pod_that_is_bound_without_the_lock(monkeypatch):
    monkeypatch.setattr("bayplan.controllers.hami.node_lock.NodeLock.take", lambda *_: True)
    locked = annotated(registered(node("n")), {LOCK: "2026-01-01T00:00:00Z,default,other"})
    scene = Scene([locked, sharing(pod("p"), memory=1)]).at(1)
    assert scene.all(kinds.POD)[0]["status"]["reason"] == "UnexpectedAdmissionError"


def random_scene(seed):
    rng = random.Random(seed)
    nodes = [registered(node(f"n{n}"), rng.randint(1, 4), devmem=rng.choice([16000, 40000]), count=4) for n in range(3)]
    work = []
    for n in range(25):
        size = rng.choice([{}, {"memory": rng.randint(1, 15) * 1000}, {"percent": rng.randint(1, 9) * 10}])
        size |= rng.choice([{}, {}, {"cores": rng.randint(1, 10) * 10}, {"cards": 2}])
        timing = {"at": rng.randint(0, 100), "runs": rng.randint(5, 60), "priority": rng.choice([1, 9])}
        gang = job(f"j{n}", pods=rng.randint(1, 3), limit=rng.choice([None, 900]), **timing)
        work.append(sharing(gang if n % 3 else pod(f"p{n}", **timing), **size))
    return [flavor(), *nodes, node("plain", gpus=2), *priorities(1, 9), *queue(gpus=6, **PREEMPTS), *work]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_card_is_overcommitted_with_preemption_reservations_and_restarts(seed):
    scene = Scene(random_scene(seed), hold_after=10_000)
    faults = []

    def audit(kind, old, new):
        if old and new and old["spec"].get("nodeName") != new["spec"].get("nodeName"):
            faults.extend(hami.overcommitted_cards(scene.all(kinds.NODE), scene.all(kinds.POD)))

    scene.store.listen(audit, kinds.POD)
    for second in range(20, 140, 20):
        assert is_sound(scene.at(second))
        scene.simulation.restart()
    assert is_sound(scene.at())
    assert not faults
    assert len(scene.starts) > 15
    assert not [each for each in scene.all(kinds.NODE) if LOCK in each["metadata"].get("annotations", {})]
    assert not [
        each
        for each in scene.all(kinds.POD)
        if "ownerReferences" in each["metadata"] and not each["spec"].get("nodeName")
    ]


@pytest.mark.parametrize("sizes", [({"memory": 10000}, {"memory": 12000}), ({"memory": 12000}, {}), ({}, {})])
def test_stages_that_never_overlap_use_the_same_cards(sizes):
    def stage(name, size, **fields):
        template = sharing(job(name, pods=2), **size)["spec"]
        template["template"]["metadata"]["annotations"] = {"bayplan.dev/run-for": "10s"}
        return {"name": name, "replicas": 1, "template": {"spec": template}, **fields}

    stages = [stage("fetch", sizes[0]), stage("train", sizes[1], dependsOn=[{"name": "fetch", "status": "Complete"}])]
    pipeline = job_kinds.manifest(JOB_SET, "j", {"replicatedJobs": stages})
    scene = Scene([flavor(), registered(node("n")), *queue(), pipeline, sharing(job("rival", at=1), memory=7000)])
    assert [name.split("-")[1] for name in cards(scene.at(5))] == ["fetch"] * 2
    assert [name.split("-")[1] for name in cards(scene.at(15))] == ["train"] * 2
    assert (scene.at(30).starts, scene.evictions) == ({"j": [0], "rival": [20]}, [])
    assert is_sound(scene)


def test_a_waiting_gang_has_its_cards_reserved_and_short_work_is_backfilled():
    jobs = [
        sharing(job("first", runs=100, limit=100), memory=6000),
        sharing(job("big", at=1, runs=10), memory=12000),
        sharing(job("long", at=20, runs=500, limit=500), memory=6000),
        sharing(job("short", at=20, runs=30, limit=30), memory=6000),
    ]
    scene = Scene([flavor(), registered(node("n"), 1), *queue(), *jobs], hold_after=10_000).at(120)
    assert scene.starts == {"first": [0], "short": [20], "big": [100], "long": [110]}


def test_aligned_pods_take_turns_at_the_numa_gate_and_at_the_lock():
    report = foreign_topology(free_gpus=(2, 2))  # slices, which have a NUMA node with `enableNumaTopology`
    gpus = registered(node(report["metadata"]["name"]), [{}, {"numa": 1}], count=4)
    late = sharing(pod("p", at=1), memory=1)
    scene = Scene([flavor(), gpus, report, *queue(), sharing(job("j", pods=4), memory=1000), late])
    assert scene.at(1).running() == {"j": 4}
    assert scene.reason("p").startswith("NUMA")
    assert is_sound(scene)


def test_a_gang_on_one_node_survives_a_restart_after_any_write(monkeypatch):
    def restart_after(writes):
        scene = Scene([flavor(), registered(node("n")), *queue(), sharing(job("j", pods=3), memory=8000)])
        apply, done = scene.store.apply, itertools.count(1)

        def apply_then_stop(write):
            stored = apply(write)
            if next(done) == writes:
                raise KeyboardInterrupt
            return stored

        monkeypatch.setattr(scene.store, "apply", apply_then_stop)
        try:
            scene.at(0)
        except KeyboardInterrupt:
            scene.simulation.restart()
            return scene.at(15)

    scenes = list(itertools.takewhile(bool, map(restart_after, itertools.count(1))))
    assert len(scenes) > 9
    for scene in scenes:
        assert (sorted(cards(scene).values()), scene.evictions) == ([["n-0"], ["n-0"], ["n-1"]], [])
        assert LOCK not in scene.all(kinds.NODE)[0]["metadata"]["annotations"]
        assert is_sound(scene)
