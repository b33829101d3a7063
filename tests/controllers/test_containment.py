"""An exception for one object sets that object aside, and the rest go on."""

import json

import pytest

import bayplan
from bayplan.controllers.catalog import READERS
from bayplan.controllers.job.workload_builder import WorkloadBuilder
from bayplan.kube.informer import Informer, as_json
from bayplan.model.faults import Faults, Stage
from bayplan.objects import kinds
from bayplan.scheduler.promises import check_usage
from bayplan.scheduler.queue.manager import QueueManager
from tests.support.injection import PLACES, Injected, inject
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue, true
from tests.support.yunikorn import config, gang_marks, leaf, task

PREEMPTING = {"withinClusterQueue": "LowerPriority"}


def cluster(*objects):
    return [node("n"), flavor(), *priorities(1, 2), *queue(preemption=PREEMPTING, gpus=8), *objects]


def scene_with(monkeypatch, place, *objects):
    inject(place, monkeypatch.setattr)
    return Scene(cluster(*objects), validating=False, hold_after=0)


def faults(scene):
    engine = scene.simulation.controller.engine
    check_usage(engine._cache)
    return {stage.value: count for stage, count in engine.faults.counts.items() if count}


def warnings(scene):
    return scene.simulation.controller.context.warnings


@pytest.mark.parametrize("place", ["intake", "ask", "submit", "search", "seats", "decision", "admission"])
def test_a_job_that_cannot_be_started_takes_nothing_from_the_rest(monkeypatch, place):
    bad, stage = f"bad-{place}", PLACES[place].stage
    scene = scene_with(monkeypatch, place, job(bad, 4, 2), job("good", 4, 2, at=1, runs=5)).at(3600)
    assert scene.starts == {"good": [1]}
    assert faults(scene).keys() == {stage}
    assert faults(scene)[stage] < 50  # it backs off
    told = f"Job default/{bad}: set aside after a fault in bayplan while {stage}: Injected('secret of {place}')"
    assert warnings(scene) == [told]
    if place not in ("intake", "ask"):  # those fail before it has a Workload
        said = f"it is set aside after a fault in bayplan while {stage} (Injected), and will be tried again"
        assert true(scene.workload(bad), "SetAside")["message"] == said
        assert scene.reason(bad).startswith(f"SetAside: {said}")

    monkeypatch.undo()
    assert scene.at(3600 + 600).running() == {bad: 2}
    assert not true(scene.workload(bad), "SetAside")
    assert not scene.simulation.controller.engine._cache.aside


def test_it_is_tried_again_as_soon_as_it_changes(monkeypatch):
    scene = scene_with(monkeypatch, "search", job("bad-search")).at(1)
    monkeypatch.undo()
    assert scene.at(2).running() == {}
    scene.store.patch(kinds.JOB, "default/bad-search", {"metadata": {"labels": {"mended": "yes"}}})
    assert scene.at(3).running() == {"bad-search": 1}


def test_it_does_not_block_a_strict_queue(monkeypatch):
    strict = queue("strict", queueingStrategy="StrictFIFO")
    jobs = job("bad-search", queue="strict"), job("good", queue="strict")
    assert scene_with(monkeypatch, "search", *strict, *jobs).at(1).running() == {"good": 1}


def test_a_fault_in_a_hold_is_blamed_on_the_holder(monkeypatch):
    jobs = job("first", 4, limit=100), job("bad-hold", 8, at=1), job("small", 4, at=2)
    scene = scene_with(monkeypatch, "hold", *jobs).at(3)
    assert scene.starts == {"first": [0], "small": [2]}
    assert true(scene.workload("bad-hold"), "SetAside")
    assert faults(scene) == {"deciding": 1}


@pytest.mark.parametrize("place", ["seats", "victims"])
def test_nobody_is_evicted_for_a_preemptor_that_fails(monkeypatch, place):
    jobs = job("low", 4, 2), job(f"bad-{place}", 8, at=1, priority=2), job("high", 8, at=100, priority=1)
    scene = scene_with(monkeypatch, place, *jobs).at(99)
    assert (scene.running(), scene.evictions) == ({"low": 2}, [])
    assert scene.at(101).running() == {"high": 1}
    assert faults(scene).keys() == {"deciding"}


@pytest.mark.parametrize(("place", "make"), [("eviction", job), ("mark", pod)])
def test_a_preemptor_passes_over_a_victim_that_cannot_be_told(monkeypatch, place, make):
    bad = f"bad-{place}"
    scene = scene_with(monkeypatch, place, make(bad, 4), make("low", 4, priority=1), make("high", 4, at=1, priority=2))
    assert scene.at(3600).running() == {bad: 1, "high": 1}
    assert (scene.starts["high"], scene.evictions, faults(scene).keys()) == ([1], ["low"], {"writing"})


@pytest.mark.parametrize("place", ["verdict", "reason"])
def test_a_fault_in_one_reason_leaves_the_others(monkeypatch, place):
    scene = scene_with(monkeypatch, place, job("first", 8), job(f"bad-{place}", 4), job("good", 2)).at(1)
    assert scene.reason("good").startswith("Quota:")
    assert scene.reason(f"bad-{place}").startswith("SetAside: it is set aside after a fault in bayplan while expl")
    assert faults(scene).keys() == {"explaining"}


@pytest.mark.parametrize("place", ["ask", "tend", "timer", "written", "store"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_running_job_keeps_its_quota_and_nodes_until_it_ends(monkeypatch, place, restart):
    bad = f"bad-{place}"
    jobs = job(bad, 4, 2, runs=100), job("next", 4, 2, at=2), job("other", 0, at=3)
    scene = Scene(cluster(node("spare"), *jobs), validating=False).at(1)
    inject(place, monkeypatch.setattr)
    if restart:
        scene.simulation.restart()
    scene.store.patch(kinds.JOB, f"default/{bad}", {"metadata": {"labels": {"touched": "yes"}}})
    assert scene.at(99).running() == {bad: 2, "other": 1}
    if place in ("ask", "tend", "timer"):  # nothing is written for a job while it runs
        assert true(scene.workload(bad), "SetAside")
        assert faults(scene).keys() == {PLACES[place].stage}
    assert scene.at(101).starts["next"] == [100]
    assert scene.evictions == []
    check_usage(scene.simulation.controller.engine._cache)


def test_a_running_job_that_recovers_after_a_restart_can_be_preempted_again(monkeypatch):
    scene = Scene(cluster(job("bad-ask", 4, 2), job("high", 8, at=2, priority=1)), validating=False).at(1)
    inject("ask", monkeypatch.setattr)
    scene.simulation.restart()
    assert scene.at(5).running() == {"bad-ask": 2}
    monkeypatch.undo()
    assert scene.at(20).running() == {"high": 1}


def test_a_write_that_the_driver_fails_on_is_made_later(monkeypatch):
    scene = scene_with(monkeypatch, "store", job("bad-store"), job("good")).at(5)
    assert scene.running() == {"good": 1}
    assert true(scene.workload("bad-store"), "SetAside")
    monkeypatch.undo()
    assert scene.at(60).running() == {"good": 1, "bad-store": 1}


@pytest.mark.parametrize("place", ["pod", "search", "decision", "binding", "group"])
def test_a_pod_is_set_aside_too(monkeypatch, place):
    bad = f"bad-{place}"
    labels = {"kueue.x-k8s.io/queue-name": "team"} if place == "group" else None
    scene = scene_with(monkeypatch, place, pod(bad, 8, labels=labels), pod("good", 8, at=1, runs=5)).at(3600)
    assert scene.starts == {"good": [1]}
    assert scene.reason(bad).startswith("SetAside:")
    assert len(warnings(scene)) == 1
    assert sum(faults(scene).values()) < 50
    monkeypatch.undo()
    assert scene.at(3600 + 600).running() == {bad: 1}


def test_an_application_is_set_aside_too(monkeypatch):
    inject("search", monkeypatch.setattr)
    gang = task("driver", app="bad-search", task_group_name="driver", **gang_marks("Hard", 3600, driver=1, executor=2))
    scene = Scene([config(leaf("a")), node("n", cpus=3), gang, task("good", cpus=3, runs=5)], validating=False).at(6)
    assert scene.starts == {"good": [0]}
    assert scene.reason("driver").startswith("SetAside:")
    monkeypatch.undo()
    assert scene.at(60).running() == {"driver": 1}


def test_a_queue_that_cannot_be_read_closes_alone(monkeypatch):
    read = READERS[kinds.CLUSTER_QUEUE]

    def failing(data):
        if b'"bad"' in data:
            raise Injected
        return read(data)

    objects = cluster(*queue("bad"), job("held", queue="bad"), job("good"))
    scene = Scene(objects, validating=False)
    monkeypatch.setitem(READERS, kinds.CLUSTER_QUEUE, failing)
    assert scene.at(1).running() == {"good": 1}
    assert "a fault in bayplan while reading" in scene.reason("held")
    monkeypatch.undo()
    assert scene.at(60).running() == {"good": 1, "held": 1}


@pytest.mark.parametrize("place", ["forecast", "status"])
def test_a_fault_in_a_forecast_or_a_status_sets_no_job_aside(monkeypatch, place):
    jobs = job("first", 8, runs=5, limit=5), job("second", 8)
    scene = scene_with(monkeypatch, place, *queue("bad-status"), *jobs).at(1)
    assert scene.reason("second").startswith("Quota:")
    assert scene.status(kinds.CLUSTER_QUEUE, "team")["pendingWorkloads"] == 1
    assert faults(scene).keys() == {"reporting"}
    assert scene.at(6).running() == {"second": 1}


def test_a_fault_with_no_culprit_is_blamed_on_whoever_came_last(monkeypatch):
    heads = QueueManager.heads

    def failing(self):
        if any(self.get(key).name == "default/bad" for key in self.eq_classes):
            raise Injected
        return heads(self)

    monkeypatch.setattr(QueueManager, "heads", failing)
    assert Scene(cluster(job("good"), job("bad")), validating=False).at(1).running() == {"good": 1}


def test_a_job_that_the_direct_path_cannot_read_stops_no_other(monkeypatch):
    read = WorkloadBuilder.read

    def failing(self, *arguments):
        if self._meta.name == "bad":
            raise Injected
        return read(self, *arguments)

    monkeypatch.setattr(WorkloadBuilder, "read", failing)
    report = bayplan.simulate(cluster(job("bad", 2), job("good", runs=5)))
    assert {each.name: each.state for each in report.jobs}["good"] == "finished"
    assert any("Job default/bad: set aside" in note for note in report.notes)
    assert any(note.endswith("run again on the full path") for note in report.notes)


def test_the_report_and_the_explanation_say_what_was_set_aside(monkeypatch):
    inject("search", monkeypatch.setattr)
    objects = cluster(job("bad-search"), job("good", runs=5))
    report = bayplan.simulate(objects)
    assert {each.name: (each.state, [r.code for r in each.reasons]) for each in report.jobs} == {
        "bad-search": ("waiting", ["SetAside"]),
        "good": ("finished", []),
    }
    assert any("Job default/bad-search: set aside" in note for note in report.notes)
    assert report.duration == 5
    assert explained(objects)["good"].start.when == "now"


@pytest.mark.parametrize("place", ["intake", "ask", "search", "admission", "store"])
def test_the_validating_mode_contains_nothing(monkeypatch, place):
    inject(place, monkeypatch.setattr)
    with pytest.raises(Injected):
        Scene(cluster(job(f"bad-{place}"))).at(1)


def test_a_check_and_the_webhooks_follow_the_objects_that_they_can_read(caplog):
    seen = []

    def read(name):
        if name == "bad":
            raise Injected
        seen.append(name)
        return name

    checks = Informer(None, kinds.WORKLOAD, as_json)
    checks.on_change.append(lambda change: read(change.key))
    webhooks = Informer(None, kinds.WORKLOAD, lambda data: read(json.loads(data)["metadata"]["name"]))
    for informer in (checks, webhooks):
        for name in ("bad", "good"):
            informer.changed(json.dumps({"metadata": {"name": name, "resourceVersion": "1"}}).encode())
    assert (seen, list(webhooks.items)) == (["good", "good"], ["good"])
    assert [each.object for each in caplog.records] == ["bad", "bad"]


def test_one_line_of_code_is_logged_once():
    faults = Faults(strict=False)
    for number in range(3):
        with faults.guard(f"thing {number}"):
            raise Injected
    assert ([each.what for each in faults.firsts], faults.counts[Stage.REPORTING]) == (["thing 0"], 3)
