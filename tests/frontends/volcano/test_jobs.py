import pytest

from bayplan.frontends.volcano import keys
from bayplan.jobs.hold import HOLD
from bayplan.objects import kinds
from bayplan.objects.errors import InputError
from tests.support import autoscalers, scenes
from tests.support.pod_groups import lose_node
from tests.support.scenes import explained, node, priorities, true
from tests.support.volcano import Scene, conf, job, queue, task

RESTART = [{"event": "PodEvicted", "action": "RestartJob"}]


def test_a_job_is_inqueue_only_when_its_pods_have_nodes():
    """Six GPUs are free in all, and Volcano would enqueue `b` by that sum."""
    scene = Scene([node("x"), node("y"), job("a", 2, 5, runs=60), job("b", 1, 6, at=1)]).at(10)
    assert scene.made() == {"a": 2}
    assert (scene.phase("a"), scene.phase("b")) == ("Running", "Pending")
    assert "needs 6 GPUs on one node; the most free is 3" in scene.why("b")
    assert scene.group("a")["status"]["running"] == 2 and true(scene.group("a"), "Scheduled")
    assert scene.at(60).running() == {"b": 1}
    assert scene.job_phase("a") == "Completed" and not true(scene.group("b"), "Unschedulable")


def test_pods_beyond_the_minimum_take_what_is_left():
    scene = Scene([node("n"), job("a", 6, 2, minAvailable=3)]).at(1)
    assert (scene.running(), scene.made()) == ({"a": 4}, {"a": 6})


def test_each_task_has_its_own_minimum():
    tasks = [task("small", 8, 1, minAvailable=1), task("big", 1, 6)]
    scene = Scene([node("n"), job("a", tasks=tasks)]).at(1)
    assert sorted(each["metadata"]["name"] for each in scene.live_pods()) == ["a-big-0", "a-small-0", "a-small-1"]


def test_room_is_held_for_a_task_that_depends_on_another():
    tasks = [task("launcher", 1, 4, after=["worker"], runs=50), task("worker", 2, 2)]
    tasks[0]["policies"] = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    scene = Scene([node("n"), job("mpi", tasks=tasks), job("next", 1, 4)]).at(1)
    assert scene.running() == {"mpi": 3}
    assert scene.at(50).running() == {"next": 1} and scene.job_phase("mpi") == "Completed"


def test_a_small_minimum_is_made_of_pods_that_wait_for_no_other():
    tasks = [task("last", 1, 8, after=["first"], runs=10), task("first", 2, 1, runs=10)]
    scene = Scene([node("n"), job("a", tasks=tasks, minAvailable=1)]).at(5)
    assert scene.running() == {"a": 2}
    assert scene.at(15).running() == {"a": 1} and scene.at(20).job_phase("a") == "Completed"


def test_no_room_is_held_for_a_task_that_can_no_longer_start():
    tasks = [task("first", 1, 4), task("second", 1, 4, after=["first"])]
    scene = Scene([node("n"), job("a", tasks=tasks), job("b", 1, 8)])

    def reject(kind, old, new):
        if new and new["metadata"]["name"] == "a-first-0" and new["spec"].get("nodeName") and "done" not in seen:
            seen.append("done")
            scene.store.soon(lambda: scene.store.patch(kind, "default/a-first-0", {"status": {"phase": "Failed"}}))

    seen = []
    scene.store._listeners[kinds.POD].insert(0, reject)
    assert scene.at(5).running() == {"b": 1}


def test_min_success_ends_a_job_early():
    tasks = [task("quick", 1, runs=10), task("slow", 2, runs=99)]
    scene = Scene([node("n"), job("a", tasks=tasks, minSuccess=1)]).at(10)
    assert (scene.running(), scene.job_phase("a")) == ({}, "Completed")


def test_a_policy_acts_after_its_timeout():
    policies = [{"event": "PodPending", "action": "AbortJob", "timeout": "30s"}]
    jobs = [job("fits", 2, 1, policies=policies), job("partly", 2, 4, minAvailable=1, policies=policies)]
    scene = Scene([node("n"), *jobs])
    assert scene.at(29).running() == {"fits": 2, "partly": 1}
    assert scene.at(30).running() == {"fits": 2} and scene.job_phase("partly") == "Aborted"


@pytest.mark.parametrize(
    ("more", "phase"),
    [({}, "Running"), ({"policies": RESTART}, "Running"), ({"policies": RESTART, "maxRetry": 1}, "Failed")],
)
def test_an_evicted_job_waits_with_no_pods_and_starts_again(more, phase):
    low, high = job("low", 2, 4, runs=100, **more), job("high", 1, 4, at=10, runs=20, priorityClassName="p9")
    scene = Scene([node("n"), *priorities(9), conf("gangpreempt", "gang"), low, high]).at(15)
    assert scene.made() == {"high": 1}
    assert scene.at(129).job_phase("low") == phase
    assert scene.at(130).running() == {}


def test_a_restart_changes_nothing():
    objects = [
        node("n"),
        queue("q", capability=6),
        job("a", 3, 2, minAvailable=2, queue="q", runs=50),
        job("b", 2, 2, queue="q"),
    ]
    scene = Scene(objects).at(10)
    before = scene.dump()
    scene.simulation.restart()
    assert scene.at(10).dump() == before
    assert Scene(before).at(1).running() == {"a": 3}
    assert scene.at(50).running() == {"b": 2}


def test_a_job_that_loses_a_pod_and_finds_no_room_is_unknown_and_then_waits_whole():
    scene = Scene([node("x"), node("y"), job("a", 2, 8)]).at(1)
    lose_node(scene, "y")
    assert (scene.at(2).phase("a"), scene.running()) == ("Unknown", {"a": 1})
    assert (scene.at(3600).phase("a"), scene.running()) == ("Pending", {})


def test_a_held_job_waits_for_its_release():
    scene = Scene([node("n"), job("a", annotations={HOLD: "true"})]).at(1)
    assert not scene.made() and scene.why("a").startswith("JobHeld")
    scene.store.patch(keys.JOB, "default/a", {"metadata": {"annotations": {HOLD: None}}})
    assert scene.at(2).running() == {"a": 1}


def test_a_job_that_lacks_nodes_shows_placeholders_to_an_autoscaler():
    scene = Scene([node("n"), autoscalers.status(), job("a", 2, 8)]).at(10)
    assert [each["metadata"]["namespace"] for each in scene.all(kinds.POD)] == ["bayplan-system"] * 2


def test_a_jobs_volumes_are_part_of_its_gang():
    scene = Scene([node("n"), job("a", volumes=[{"mountPath": "/data", "volumeClaimName": "data"}])]).at(1)
    assert not scene.made() and "data" in scene.why("a")


def test_a_job_for_another_scheduler_is_let_go_and_says_so():
    scene = Scene([node("n"), job("a", schedulerName="default-scheduler")]).at(1)
    assert scene.made() == {"a": 1}
    assert "the queue of pods that default-scheduler places is not honoured" in scene.warnings[0]


def test_a_batch_job_of_the_same_name_is_another_job():
    scene = Scene([node("n"), job("a", 2, runs=10), scenes.job("a", queue=None, runs=20)])
    assert scene.at(5).running() == {"a": 3} and scene.at(15).running() == {"a": 1}


def test_what_is_not_honoured_is_reported_and_stops_no_other():
    vgpu = job("vgpu")
    vgpu["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]["volcano.sh/vgpu-number"] = 1
    jobs = [
        job("hard", networkTopology={"highestTierAllowed": 1}),
        job("soft", networkTopology={"mode": "soft"}, annotations={"volcano.sh/sla-waiting-time": "1h"}),
        job("numa", tasks=[task(topologyPolicy="single-numa-node")]),
        vgpu,
    ]
    scene = Scene([node("n"), *jobs]).at(1)
    assert scene.running() == {"soft": 1, "numa": 1}
    assert scene.why("hard") == "Invalid: spec.networkTopology: network topology is not honoured, and is required"
    assert "volcano.sh/vgpu-number" in scene.why("vgpu")
    said = {each["type"]: each for each in scene.group("soft")["status"]["conditions"]}["bayplan.dev/Honoured"]
    assert said["status"] == "False" and "sla-waiting-time" in said["message"] and "networkTopology" in said["message"]
    assert "Job default/numa: spec.tasks[0].topologyPolicy: a NUMA policy is not honoured" in scene.warnings


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (job("a", 2, minAvailable=3), "spec.minAvailable: is 3, above the 2 replicas"),
        (job("a", tasks=[task(), task()]), r"spec.tasks\[1\].name: an earlier task"),
        (job("a", tasks=[task(minAvailable=2)]), r"spec.tasks\[0\].minAvailable"),
        (job("a", tasks=[task("x", after=["y"]), task("y", after=["x"])]), "dependsOn forms a cycle"),
        (job("a", tasks=[task(after=["y"])]), "no task is named y"),
        (job("a", policies=RESTART * 2), "an earlier policy has the event PodEvicted"),
        (job("a", policies=[{"event": "PodEvict", "action": "RestartJob"}]), "PodEvict is no event"),
        (job("a", tasks=[task(policies=[{"event": "*", "action": "Restart"}])]), r"policies\[0\].action: must be"),
        (job("a", policies=[{"action": "RestartJob"}]), "either an event or an exitCode"),
        (job("a", policies=[{"exitCode": 0, "action": "RestartJob"}]), "exitCode: must not be 0"),
        (job("a", policies=[*RESTART, {"event": "*", "action": "AbortJob"}]), "no other may be named"),
        (job("a", 100_001), "more than the limit of 100,000 pods"),
        (job("a", tasks=[task(f"t{n}") for n in range(1001)]), "from 1 to 1,000 tasks"),
        (job("a", 1, "many"), r"spec.tasks\[0\].template.*not a quantity"),
        (job("a", minAvaliable=1), "did you mean minAvailable"),
        (job("a", "two"), r"spec.tasks\[0\].replicas: expected int"),
        (job("a", tasks=[{"replicas": 1}]), "containers: is required"),
        (job("a", tasks=[{"replicas": 1, "template": {"spec": 3}}]), r"tasks\[0\].template.spec: expected object"),
    ],
)
def test_a_bad_job_is_an_error_that_names_its_field(bad, problem):
    with pytest.raises(InputError, match=problem):
        Scene([bad])


def test_a_job_with_no_pods_is_explained():
    answers = explained([node("n"), job("fits", 2, 4), job("wide", 3, 4), job("lost", queue="nowhere")])
    assert {name: (each.kind, each.verdict) for name, each in answers.items()} == {
        "fits": (keys.JOB.name, "fits"),
        "wide": ("Job", "never"),
        "lost": ("Job", "never"),
    }
    assert answers["lost"].reasons[0].message == "Queue nowhere does not exist"
