"""What a pod gains against queued work by leaving the queue out: only room that nobody else can use."""

import pytest

from bayplan.configuration import read_configuration
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from tests.support import jobs
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue
from tests.support.wire import Wire
from tests.support.yunikorn import config, leaf, task

CRITICAL = {"priorityClassName": "system-cluster-critical"}


def cluster(nominal=1000, nodes=1):
    queues = [*queue("team", nominal, cohortName="all"), *queue("lender", cohortName="all")]
    return [*priorities(1, 9), flavor(), *queues, *(node(f"n{index}") for index in range(nodes))]


def within(namespace, body):
    return body | {"metadata": body["metadata"] | {"namespace": namespace}}


@pytest.mark.parametrize(
    ("namespace", "nominal", "evicted"),
    [
        pytest.param("default", 16, [], id="within its quota"),
        pytest.param("default", 15, ["gang"], id="it borrows"),
        pytest.param("kube-system", 16, ["gang"], id="kube-system"),
        pytest.param("monitoring", 16, ["gang"], id="a namespace in the settings"),
    ],
)
def test_who_may_evict_a_gang(tmp_path, namespace, nominal, evicted):
    path = tmp_path / "settings.yaml"
    path.write_text("{apiVersion: bayplan.dev/v1alpha1, kind: Settings, preemption: {trustedNamespaces: [monitoring]}}")
    objects = [*cluster(nominal, nodes=2), job("gang", 8, 2), within(namespace, pod("vip", 8, at=5, **CRITICAL))]
    scene = Scene(objects, read_configuration(path)[0]).at(10)
    assert (scene.evictions, scene.running()) == (evicted, {"vip": 1} if evicted else {"gang": 2})


def test_one_borrower_exposes_nobody_else_in_its_queue():
    running = [*cluster(8, nodes=2), job("owner", 8, on="n0"), job("borrower", 1, at=1, on="n1")]
    assert Scene([*running, pod("vip", 8, at=5, on="n0", **CRITICAL)]).at(10).evictions == []
    assert Scene([*running, pod("vip", 8, at=5, **CRITICAL)]).at(10).evictions == ["borrower"]


@pytest.mark.parametrize(
    ("queues", "path", "evicted"),
    [
        pytest.param(leaf("a", 4), "a", [], id="its own guarantee"),
        pytest.param(leaf("a", 4, queues=[leaf("b")]), "a.b", [], id="its parent's"),
        pytest.param(leaf("a", 3), "a", ["work"], id="beyond it"),
        pytest.param(leaf("a"), "a", ["work"], id="none"),
    ],
)
def test_a_yunikorn_guarantee_counts_as_nominal_quota(queues, path, evicted):
    vip = pod("vip", 0, at=5, schedulerName="bayplan", **CRITICAL) | {"status": {"phase": "Pending"}}  # not routed
    objects = [config(queues), node("n", cpus=4), task("work", path, cpus=4), vip]
    assert Scene(objects, scheduler_names=("bayplan", "yunikorn")).at(10).evictions == evicted


def test_it_is_told_why_it_waits_and_is_bound_once_there_is_room():
    scene = Scene([*cluster(), job("gang", 8, runs=60), pod("vip", 8, at=5, **CRITICAL), pod("plain", 8, at=5)]).at(10)
    assert "it has no queue, so its priority cannot evict" in scene.reason("vip")
    answers = explained(scene.dump())
    assert [each.code for each in answers["vip"].reasons] == ["Resources", "NoQueue"]
    assert "list default under preemption.trustedNamespaces" in answers["vip"].reasons[1].remedy
    assert [each.code for each in answers["plain"].reasons] == ["Resources"]
    assert scene.at().starts["vip"] == [60]


def test_freed_room_goes_to_every_job_that_has_quota_first():
    waiting = [job("huge", 8, 2, at=6), job("one", 4, at=7), job("two", 4, at=8)]
    scene = Scene([*cluster(), job("first", 8, runs=60), pod("vip", 4, at=5, **CRITICAL), *waiting]).at(100)
    assert scene.running() == {"one": 1, "two": 1}


@pytest.mark.parametrize(("trusted", "nominated", "admitted"), [((), None, ["next"]), (("ml",), "n1", [])])
def test_it_cannot_claim_the_room_of_a_job_that_is_stopping(trusted, nominated, admitted):
    objects = [jobs.node("n1"), jobs.flavor(), *jobs.queue()]
    wire = Wire(jobs.job("old"), cluster=objects, settings=Settings(trusted_namespaces=frozenset(trusted)))
    wire.run(1)
    wire.make_pods("old", 1)
    wire.create(jobs.job("next"))
    wire.run(1)
    (old,) = (key for key in wire.store.objects[kinds.WORKLOAD] if "old" in key)
    wire.delete(kinds.JOB, "old")
    wire.delete(kinds.WORKLOAD, old.removeprefix("ml/"))
    wire.create(jobs.pod("vip", priority=1000))
    wire.run(1)
    assert wire.store.objects[kinds.POD]["ml/vip"]["status"].get("nominatedNodeName") == nominated
    wire.delete(kinds.POD, "old-0")
    wire.run(1)
    assert wire.admitted() == admitted


def test_it_cannot_take_room_that_is_held_for_a_job():
    objects = [*cluster(), job("half", 4, limit=3600), job("big", 8, at=1)]
    pods = [pod("vip", 2, at=700, **CRITICAL), pod("brief", 2, at=700, runs=60, activeDeadlineSeconds=60)]
    scene = Scene([*objects, *pods]).at(3700)
    assert (scene.starts["brief"], scene.starts["big"], "vip" in scene.starts) == ([700], [3600], False)


def test_room_that_is_held_for_it_is_kept_only_from_other_pods_with_no_queue():
    objects = [*cluster(), job("half", 4, limit=3600), pod("vip", 8, at=1, **CRITICAL)]
    scene = Scene([*objects, pod("small", 1, at=700), job("queued", 1, at=750)])
    assert scene.at(740).running() == {"half": 1}
    assert scene.at(800).starts["queued"] == [750]
