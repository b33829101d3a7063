"""Placeholders, elastic victims and repair: who gives way, and by how much."""

import pytest

from bayplan.frontends.kueue.workload_status import SHRINKING
from bayplan.model.refusals import Code
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.scheduler.preemption.unqueued import MOST_RETAKES
from tests.support import job_kinds, jobs
from tests.support.numa import foreign_topology
from tests.support.random_scenes import elastic
from tests.support.scenes import GPU, HOST, Scene, explained, flavor, job, node, pod, priorities, queue, true
from tests.support.wire import Wire

RECLAIMS = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
BY_PRIORITY = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def cluster(nodes=1, **spec):
    return [*priorities(-5, -1, 1, 9), flavor(), *queue(**spec), *(node(f"n{index}") for index in range(nodes))]


def lenders(nodes, owned, gpus=8):
    queues = [*queue("team", owned, **RECLAIMS), *queue("guest", 0, **RECLAIMS)]
    return [*priorities(-1), flavor(), *queues, *(node(f"n{index}", gpus) for index in range(nodes))]


def foreign(name, gpus=8, on="n0", priority=-1, **spec):
    made = pod(name, gpus, priority=priority, schedulerName="other", nodeName=on, **spec)
    return made | {"status": {"phase": "Running"}}


def marked(body, **annotations):
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def granted(scene, name):
    return [each["count"] for each in scene.workload(name)["status"]["admission"]["podSetAssignments"]]


@pytest.mark.parametrize(
    ("sitting", "coming", "yields"),
    [
        pytest.param(pod("old", 8, priority=-1), job("new", 8, at=5), True, id="placeholder"),
        pytest.param(foreign("old"), job("new", 8, at=5), True, id="another scheduler's placeholder"),
        pytest.param(foreign("old"), pod("new", 8, at=5), True, id="that, to a lone pod"),
        pytest.param(pod("old", 8), job("new", 8, at=5, priorityClassName="p9"), True, id="lower pod priority"),
        pytest.param(pod("old", 8), job("new", 8, at=5, priority=9), False, id="a Workload's priority does not count"),
        pytest.param(foreign("old"), job("new", 8, at=5, priorityClassName="p-5"), False, id="the job is lower still"),
        pytest.param(foreign("old"), job("new", 8, at=5, preemptionPolicy="Never"), False, id="never preempts"),
        pytest.param(foreign("old"), job("new", 8, 2, at=5), False, id="the gang would not be whole"),
        pytest.param(
            marked(foreign("old"), **{"kubernetes.io/config.mirror": "x"}), job("new", 8, at=5), False, id="static pod"
        ),
    ],
)
def test_a_pod_with_no_queue_gives_way_by_pod_priority(sitting, coming, yields):
    scene = Scene([*cluster(), sitting, coming]).at(10)
    assert (scene.running(), scene.evictions) == (({"new": 1}, ["old"]) if yields else ({"old": 1}, []))


def test_no_placeholder_goes_for_a_job_that_has_no_quota():
    scene = Scene([*cluster(2, gpus=8), job("first", 8, on="n1"), foreign("old"), job("new", 8, at=5)]).at(10)
    assert scene.running() == {"first": 1, "old": 1}


def test_placeholders_go_before_queued_work_and_only_as_many_as_needed():
    sitting = [job("low", 8, on="n1"), foreign("a", 4, priority=-5), foreign("b", 4)]
    scene = Scene([*cluster(2, **BY_PRIORITY), *sitting, job("new", 4, at=5, priority=9)]).at(10)
    assert scene.evictions == ["a"]


def test_a_placeholder_has_no_minimum_run_time():
    assert Scene([*cluster(), foreign("old"), job("new", 8, at=5)], min_run_time=3_600_000).at(6).evictions == ["old"]


def test_a_placeholder_gives_way_to_an_application_and_no_other_pod_does():
    config = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "yunikorn-configs", "namespace": "yunikorn"},
    }
    config["data"] = {
        "queues.yaml": "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: a}]}]}]"
    }
    apps = [
        pod(name, 8, at=5, priority=9, schedulerName="yunikorn", labels={"applicationId": name, "queue": "root.a"})
        for name in ("one", "two")
    ]
    kept = pod("kept", 8, on="n1", schedulerName="bayplan") | {"status": {"phase": "Pending"}}  # past the webhooks
    objects = [*cluster(2), config, foreign("old"), kept, *apps]
    assert Scene(objects, scheduler_names=("bayplan", "yunikorn")).at(10).running() == {"one": 1, "kept": 1}


def test_room_is_held_and_a_start_is_forecast_across_a_placeholder():
    stream = [job(f"small{index}", 4, at=1 + 100 * index, limit=250) for index in range(8)]
    objects = [*cluster(2), foreign("old", on="n1"), job("first", 4, limit=300), job("big", 8, 2), *stream]
    for each in objects[-8:]:
        each["spec"]["template"]["spec"]["nodeSelector"] = {HOST: "n0"}
    objects[-9]["metadata"]["annotations"]["bayplan.dev/submit-at"] = "1s"
    scene = Scene(objects, hold_after=0).at(50)
    forecast = explained(scene.dump(), Settings(hold_after=0))["big"].start.in_seconds
    assert scene.at(2000).starts["big"] == [300] == [50 + forecast]


class Slow(Wire):
    """Pods take until `let_go` to terminate, and Jobs' pods are made again."""

    def __init__(self, *objects, **given):
        super().__init__(*objects, checked=False, **given)
        self.deleted, self._serial, delete = [], 0, self.store.delete
        self._remove = delete

        def gracefully(kind, key):
            if kind is not kinds.POD or not self.store.objects[kind][key]["spec"].get("nodeName"):
                return delete(kind, key)
            self.deleted.append(key.removeprefix("ml/"))
            return self.store.patch(kind, key, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})

        self.store.delete = gracefully

    def play(self, seconds=5):
        self.run(seconds, 1, self._control)

    def _control(self):
        for made in self.all(kinds.JOB):
            name = made["metadata"]["name"]
            own = [each for each in self.pods(name) if "deletionTimestamp" not in each["metadata"]]
            for each in own if made["spec"]["suspend"] else ():
                self.store.delete(kinds.POD, f"ml/{each['metadata']['name']}")
            for _ in range(0 if made["spec"]["suspend"] else made["spec"]["parallelism"] - len(own)):
                self._serial += 1
                self.make_pods(name, 1, name=f"{name}-{self._serial}")

    def let_go(self):
        for each in self.all(kinds.POD):
            if "deletionTimestamp" in each["metadata"]:
                self._remove(kinds.POD, f"ml/{each['metadata']['name']}")

    def pods(self, name):
        return [each for each in self.all(kinds.POD) if each["metadata"]["name"].rpartition("-")[0] == name]

    def nodes(self, name):
        return sorted(filter(None, (each["spec"].get("nodeName") for each in self.pods(name))))

    def workload(self, name):
        return next(w for w in self.all(kinds.WORKLOAD) if w["metadata"]["ownerReferences"][0]["name"] == name)

    def charged(self, name):
        admission = self.workload(name).get("status", {}).get("admission")
        return admission["podSetAssignments"][0]["count"] if admission else 0


def filler(number, **spec):
    return jobs.pod(f"filler-{number}", priority=-1, **spec)


@pytest.mark.parametrize(("priority", "allowed", "goes"), [(-1, False, True), (0, False, False), (0, True, True)])
def test_other_schedulers_pods_go_only_if_they_are_placeholders_or_that_is_set(priority, allowed, goes):
    sitting = jobs.pod("old", priority=priority, schedulerName="other", nodeName="n1")
    objects = [*jobs.nodes(1), jobs.flavor(), *jobs.queue(), jobs.pod_priority("high", 9), sitting]
    new = jobs.job("new", template={"spec": jobs.pod_spec(4, priorityClassName="high")})
    wire = Slow(new, cluster=objects, settings=Settings(evict_foreign_pods=allowed))
    wire.play()
    assert wire.deleted == ["old"] * goes


@pytest.mark.parametrize("restart", [False, True])
def test_a_placeholder_that_is_made_again_does_not_take_the_room_back(restart):
    wire = Slow(filler(0), cluster=[*jobs.nodes(1), jobs.flavor(), *jobs.queue()])
    wire.play()
    wire.create(jobs.job("train"))
    wire.play()
    wire.create(filler(1))
    if restart:
        wire.restart()
    wire.play()
    wire.let_go()
    wire.play()
    assert (wire.nodes("train"), wire.nodes("filler"), wire.deleted) == (["n1"], [], ["filler-0"])


def test_pod_priority_and_a_queues_priority_do_not_chase_each_other():
    """The pod outranks `urgent` by pod priority, that outranks `dear` in their queue, and that outranks the pod."""
    both = [job("urgent", 8, priority=9), job("dear", 8, priority=1, priorityClassName="p9")]
    objects = [*cluster(2, **BY_PRIORITY), *both, pod("server", 8, at=5, priority=1)]
    scene = Scene(objects, trusted_namespaces=frozenset({"default"})).at(100)
    assert (scene.evictions, scene.running()) == (["urgent", "dear"], {"server": 1, "urgent": 1})


@pytest.mark.parametrize(
    ("gpus", "evictions", "running"),
    [
        pytest.param(8, [], {"server": 1}, id="it would lose the node"),
        pytest.param(4, ["server"], {"urgent": 1, "dear": 1}, id="both fit"),
    ],
)
def test_no_pod_is_evicted_for_a_job_that_its_own_queue_would_then_evict(gpus, evictions, running):
    both = [job("urgent", gpus, priority=9, at=5, ends=50), job("dear", gpus, priority=1, priorityClassName="p9", at=6)]
    scene = Scene([*cluster(**BY_PRIORITY), pod("server", 8, priority=1), *both]).at(40)
    assert (scene.evictions, scene.running()) == (evictions, running)
    assert scene.at(60).running() == {"dear": 1}


def test_a_node_that_another_scheduler_keeps_refilling_is_left_alone_for_ever_longer():
    wire = Slow(jobs.job("train"), cluster=[*jobs.nodes(1), jobs.flavor(), *jobs.queue()])
    made = 0

    def refill():
        nonlocal made
        wire.let_go()
        if not wire.pods("filler"):
            made += 1
            wire.create(filler(made, schedulerName="other", nodeName="n1"))

    refill()
    wire.run(500, 10, refill)
    assert len(wire.deleted) == MOST_RETAKES
    wire.run(3000, 10, refill)
    assert len(wire.deleted) == MOST_RETAKES + 2


def test_an_elastic_victim_gives_up_what_is_needed_and_grows_back_as_room_comes():
    owners = [job("a", 2, at=10, runs=100), job("b", 3, at=20, runs=200)]
    scene = Scene([*lenders(1, 8), elastic(job("wide", 1, 8, queue="guest")), *owners])
    sizes = []
    for moment in (5, 15, 25, 115, 225):
        sizes.append((scene.at(moment).running()["wide"], *granted(scene, "wide")))
        scene.simulation.restart()
    assert sizes == [(8, 8), (6, 6), (3, 3), (5, 5), (8, 8)]
    assert (scene.evictions, scene.starts["wide"]) == ([], [0])


def test_the_pods_that_it_gave_up_wait_for_quota_and_ask_for_no_node():
    scene = Scene([*lenders(2, 8), elastic(job("wide", 1, 8, queue="guest")), job("a", 2, at=10)]).at(20)
    waiting = [each for each in scene.dump() if each["kind"] == "Pod" and each["status"]["phase"] == "Pending"]
    assert [each["status"]["conditions"][0]["reason"] for each in waiting] == [Code.QUOTA.value] * 2
    told = [(item.verdict, item.reasons[0].code) for item in explained(scene.dump()).values()]
    assert told == [("not now", Code.QUOTA.value)] * 2


def test_it_loses_the_pods_on_the_node_where_it_has_fewest():
    scene = Scene([*cluster(2, **BY_PRIORITY), elastic(job("wide", 1, 10)), job("vip", 8, at=10, priority=9)]).at(20)
    assert scene.nodes() == {"wide": ["n0"] * 8, "vip": ["n1"]}


def test_an_elastic_victim_that_could_keep_no_pod_is_evicted_whole():
    scene = Scene([*cluster(**BY_PRIORITY), elastic(job("wide", 1, 8)), job("vip", 8, at=10, priority=9)]).at(20)
    assert (scene.running(), scene.evictions) == ({"vip": 1}, ["wide"])


@pytest.mark.parametrize(("needed", "workers"), [(2, 2), (3, None)])
def test_a_ray_cluster_keeps_its_head_and_its_min_replicas(needed, workers):
    ray = job_kinds.ray_cluster()
    spec = ray["spec"]
    spec["workerGroupSpecs"][0] |= {"replicas": 4, "minReplicas": 2, "maxReplicas": 4}
    for role in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        role["template"]["spec"]["containers"][0]["resources"] = {"limits": {GPU: 1}}
    scene = Scene([*cluster(gpus=5, **BY_PRIORITY), elastic(ray), job("vip", needed, at=10, priority=9)]).at(20)
    assert scene.running()["vip"] == 1
    assert granted(scene, "j") == [1, workers] if workers else scene.evictions == ["j"]


def borrowed(*objects, nodes=3):
    queues = [*jobs.queue("team", 4 * nodes, **RECLAIMS), *jobs.queue("guest", 0, cohortName="all")]
    wire = Slow(cluster=[*jobs.nodes(nodes), jobs.flavor(), *queues])
    for each in objects:
        wire.create(each)
        wire.play()
    return wire


@pytest.mark.parametrize("restart", ["never", "while its pod stops", "as its pod goes"])
def test_quota_stays_with_a_pod_until_it_has_gone(restart):
    wire = borrowed(elastic(jobs.job("wide", 3, queue="guest")), jobs.job("one"))
    if restart == "while its pod stops":
        wire.restart()
    wire.play(200)
    assert (wire.charged("wide"), wire.charged("one"), len(wire.deleted)) == (3, 0, 1)
    assert "for job ml/one " in true(wire.workload("wide"), SHRINKING)["message"]
    wire.let_go()
    if restart == "as its pod goes":
        wire.restart()
    wire.play()
    assert (wire.charged("wide"), len(wire.nodes("wide")), len(wire.nodes("one")), len(wire.deleted)) == (2, 2, 1, 1)
    assert not true(wire.workload("wide"), SHRINKING)


def test_a_job_that_is_evicted_while_it_shrinks_starts_again_whole():
    wire = borrowed(elastic(jobs.job("wide", 3, queue="guest")), jobs.job("one"))
    key = f"ml/{wire.workload('wide')['metadata']['name']}"
    for active in (False, True):
        wire.store.patch(kinds.WORKLOAD, key, {"spec": {"active": active}})
        wire.play()
        wire.let_go()
        wire.play()
    assert len(wire.nodes("one")) == 1
    wire.create(jobs.node("n4"), jobs.cluster_queue("more", 4, cohortName="all"))
    wire.play()
    wire.restart()
    wire.play()
    assert (wire.charged("wide"), len(wire.nodes("wide")), len(wire.deleted)) == (3, 3, 3)


def lose(wire, name):
    wire.store.delete(kinds.NODE, name)
    for each in wire.all(kinds.POD):
        if each["spec"].get("nodeName") == name:
            wire.store.delete(kinds.POD, f"ml/{each['metadata']['name']}")
    wire.let_go()
    wire.deleted.clear()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("sitting", [jobs.job("other", queue="guest"), filler(0)], ids=["borrower", "placeholder"])
def test_repair_evicts_and_keeps_the_room_for_as_long_as_the_victim_takes(sitting, restart):
    wire = borrowed(jobs.job("gang", 2), sitting)
    kept = wire.pods("gang")[0]
    lose(wire, "n2")
    wire.create(jobs.pod("thief-0", priority=0, preemptionPolicy="Never") if sitting["kind"] == "Job" else filler(1))
    wire.play()
    if restart:
        wire.restart()
    wire.play(200)
    wire.let_go()
    wire.play()
    assert (wire.nodes("gang"), kept in wire.pods("gang"), len(wire.deleted)) == (["n1", "n3"], True, 1)


def test_repair_evicts_nobody_unless_the_gang_is_then_whole():
    wire = borrowed(jobs.job("gang", 3), jobs.job("other", queue="guest"), nodes=4)
    lose(wire, "n2")
    lose(wire, "n3")
    wire.play(100)
    assert wire.deleted == []
    wire.play(30)
    assert true(wire.workload("gang"), "Evicted")["reason"] == "NodeFailures"
    assert not true(wire.workload("other"), "Evicted")


def test_repair_shrinks_an_elastic_borrower():
    wire = borrowed(jobs.job("gang", 2), elastic(jobs.job("wide", 2, queue="guest")), nodes=4)
    lose(wire, "n2")
    wire.play()
    wire.let_go()
    wire.play()
    assert (len(wire.nodes("gang")), len(wire.nodes("wide")), wire.charged("wide")) == (2, 1, 1)


def aligned(name, pods, cpus, **given):
    spec = jobs.pod_spec(0)
    spec["containers"][0]["resources"] = {"limits": {"cpu": str(cpus), "memory": "1Gi"}}
    return jobs.job(name, pods, template={"spec": spec}, **given)


@pytest.mark.parametrize("late", [3, 30])
def test_a_younger_gang_never_takes_the_numa_nodes_of_one_whose_pods_come_late(late):
    """Two NUMA nodes of 32 CPUs. The kubelet would put both small pods on the first, where a large one must go."""
    machine = [node("n1", cpus=64, pool="a"), foreign_topology() | {"metadata": {"name": "n1"}}]
    wire = Slow(aligned("large", 2, 24), cluster=[*machine, flavor(), *queue()])
    wire.run(2, 1)
    wire.create(aligned("small", 2, 8))
    wire.run(2, 1)
    wire.make_pods("small", 2)
    wire.run(late, 1)
    assert len(wire.nodes("small")) < 2
    wire.make_pods("large", 2)
    wire.run(60, 1)
    assert (wire.nodes("large"), wire.nodes("small"), wire.deleted) == (["n1"] * 2, ["n1"] * 2, [])
