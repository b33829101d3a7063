"""What controllers and tools that were written for Kueue expect of a Workload."""

from datetime import UTC, datetime

from tests.support import jobs
from tests.support.scheduler import condition, holds

PREEMPTS = {"withinClusterQueue": "LowerPriority"}
PRIORITY_CLASS = "kueue.x-k8s.io/priority-class"


def outside(name, priority=0, **spec):
    made = jobs.workload(name)
    made["spec"] |= {"priority": priority, **spec}
    return made


def status(site, name):
    return site.get("Workload", name).get("status", {})


def has(site, name, kind):
    return holds(site.get("Workload", name), kind)


def reason(site, name, kind):
    return condition(site.get("Workload", name), kind).get("reason")


def tell(site, name, *changes, **fields):
    """As its controller would: each change is a condition's type, truth and reason."""
    new = {
        kind: {"type": kind, "status": str(true), "reason": why, "message": "", "lastTransitionTime": now()}
        for kind, true, why in changes
    }
    old = {each["type"]: each for each in status(site, name).get("conditions", ())}
    site.patch("Workload", name, status={"conditions": list((old | new).values()), **fields})


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def release(site, name, why="Pending"):
    tell(site, name, ("QuotaReserved", False, why), ("Admitted", False, "NoReservation"), admission=None)


def evictions(site, name):
    tallies = status(site, name).get("schedulingStats", {}).get("evictions", ())
    return {(each["reason"], each["underlyingCause"]): each["count"] for each in tallies}


def test_an_outside_victim_keeps_its_quota_until_its_controller_releases_it(site):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(gpus=8, preemption=PREEMPTS))
    site.create(outside("low"), outside("spared", 1))
    site.scheduler.start()
    site.until(lambda: has(site, "low", "Admitted") and has(site, "spared", "Admitted"))
    site.create(outside("high", 100))
    site.until(lambda: site.events("low", "EvictedDueToPreempted"))

    # Neither a restart nor a change of the queues makes the preemptor look for another victim.
    site.scheduler.kill()
    site.create(jobs.queue("other"), outside("later", queueName="nowhere"))
    site.until(lambda: reason(site, "later", "QuotaReserved") == "Inadmissible")
    assert has(site, "low", "Evicted")
    assert "admission" in status(site, "low")
    assert not has(site, "high", "QuotaReserved")

    release(site, "low")
    site.until(lambda: has(site, "high", "Admitted"))
    assert evictions(site, "low") == {("Preempted", ""): 1}
    assert not evictions(site, "spared")
    site.until_sound()


def test_an_outside_victim_that_is_never_released_holds_up_nobody_for_ever(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(preemption=PREEMPTS), outside("low"))
    site.scheduler.start(jobs.settings(podsTimeout="2s"))
    site.until(lambda: has(site, "low", "Admitted"))
    site.create(outside("high", 100))
    site.until(lambda: has(site, "high", "Admitted"))
    assert "admission" not in status(site, "low")


def test_an_outside_workload_that_is_never_ready_blocks_admission_and_times_out(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), outside("one", 1), outside("two"))
    waiting = {"timeout": "2s", "blockAdmission": True, "requeuingStrategy": {"backoffBaseSeconds": 600}}
    site.scheduler.start(jobs.kueue_configuration(waitForPodsReady=waiting))
    site.until(lambda: has(site, "two", "Admitted"))
    assert reason(site, "one", "Evicted") == "PodsReadyTimeout"
    assert evictions(site, "one") == {("PodsReadyTimeout", "WaitForStart"): 1}
    assert status(site, "one")["requeueState"]["count"] == 1


def test_an_outside_workload_is_ready_by_its_controllers_word_or_else_by_its_pods(site):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(), outside("told", 2), outside("seen", 1), outside("last"))
    site.scheduler.start(jobs.kueue_configuration(waitForPodsReady={"blockAdmission": True, "recoveryTimeout": "1s"}))
    site.until(lambda: has(site, "told", "Admitted") and reason(site, "seen", "QuotaReserved") == "Pending")
    tell(site, "told", ("PodsReady", True, "Started"))
    site.until(lambda: has(site, "seen", "Admitted"))
    pod = jobs.pod("seen-0")
    pod["metadata"]["annotations"] = {"kueue.x-k8s.io/workload": "seen"}
    site.create(pod)
    site.until(lambda: has(site, "seen", "PodsReady") and has(site, "last", "Admitted"))
    tell(site, "told", ("PodsReady", False, "WaitForRecovery"))
    site.until_equal(lambda: evictions(site, "told"), {("PodsReadyTimeout", "WaitForRecovery"): 1})


def test_a_controller_has_its_workload_deactivated_or_put_on_hold(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), outside("first", 1), outside("second"))
    site.scheduler.start()
    site.until(lambda: has(site, "first", "Admitted") and reason(site, "second", "QuotaReserved"))
    site.patch("Workload", "second", spec={"active": False})
    site.until_equal(lambda: reason(site, "second", "Evicted"), "Deactivated")
    tell(site, "first", ("DeactivationTarget", True, "OutOfBudget"))
    site.until_equal(lambda: reason(site, "first", "Evicted"), "DeactivatedDueToOutOfBudget")
    assert site.get("Workload", "first")["spec"]["active"] is False
    assert not reason(site, "first", "DeactivationTarget")

    release(site, "first", "OnHold")
    for name in ("first", "second"):
        site.patch("Workload", name, spec={"active": True})
    site.until(lambda: has(site, "second", "Admitted"))
    assert reason(site, "first", "QuotaReserved") == "OnHold"


def test_a_running_jobs_priority_follows_its_label_and_its_class(site):
    classes = [jobs.job_priority(name, value) for name, value in {"high": 100, "mid": 50, "low": 1}.items()]
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(preemption=PREEMPTS), classes, jobs.job("a", priority="high"))
    site.scheduler.start()
    site.until_running("a", 1)
    site.create(jobs.job("b", priority="mid"))
    site.until_waiting("b", "Resources")
    site.patch("Job", "a", metadata={"labels": {PRIORITY_CLASS: "low"}})
    site.until_running("b", 1)
    assert site.workload("a")["spec"]["priority"] == 1

    # A restart keeps a priority that was edited, and does not miss a class that changed meanwhile.
    site.until_waiting("a", "Resources")
    site.scheduler.stop()
    site.patch_workload("a", spec={"priority": 7})
    site.patch("WorkloadPriorityClass", "mid", value=5)
    site.scheduler.start()
    site.until_running("a", 1)
    assert [site.workload(name)["spec"]["priority"] for name in "ab"] == [7, 5]
    site.until_waiting("b", "Resources")
    site.patch("WorkloadPriorityClass", "low", value=0)
    site.until_running("b", 1)  # it may evict the job that has just evicted it

    reference = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}
    site.create(outside("theirs", 2, priorityClassRef=reference))
    sent = outside("sent", 2, priorityClassRef=reference)  # by a manager cluster, whose own class decides
    site.create(sent | {"metadata": sent["metadata"] | {"labels": {"kueue.x-k8s.io/multikueue-origin": "hub"}}})
    site.until(lambda: reason(site, "theirs", "QuotaReserved") and reason(site, "sent", "QuotaReserved"))
    assert site.get("Workload", "theirs")["spec"]["priority"] == 2
    site.patch("WorkloadPriorityClass", "high", value=3)
    site.until_equal(lambda: site.get("Workload", "theirs")["spec"]["priority"], 3)
    site.until_quiet(0.3)
    assert site.get("Workload", "sent")["spec"]["priority"] == 2


def test_a_managed_job_with_no_queue_has_a_workload_that_waits_for_one(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.job("train", queue=None))
    site.scheduler.start(jobs.kueue_configuration(manageJobsWithoutQueueName=True))
    assert "names no queue" in site.until_waiting("train", "Invalid")
    assert "queueName" not in site.workload("train")["spec"]
    site.patch("Job", "train", metadata={"labels": {"kueue.x-k8s.io/queue-name": "team"}})
    site.until_running("train", 1)
    assert not site.events("train", "WriteRefused")


def test_a_waiting_workload_has_kueues_reason_and_its_requests(site):
    gated = jobs.job("gated")
    gated["metadata"]["annotations"] = {"kueue.x-k8s.io/admission-gated-by": "example.com/gate"}
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(gpus=4), gated, jobs.job("big", 2))
    site.create(
        jobs.job("lost", queue="nowhere"), jobs.queue("held", stopPolicy="Hold"), jobs.job("held", queue="held")
    )
    site.scheduler.start()

    def reasons():
        return [
            condition(site.workload(name), "QuotaReserved").get("reason") for name in ("lost", "held", "gated", "big")
        ]

    def requests():
        return site.workload("big")["status"].get("resourceRequests")

    site.until_equal(reasons, ["Inadmissible", "Inadmissible", "AdmissionGated", "Pending"])
    site.until(lambda: site.events("gated", "AdmissionGated"))
    assert requests() == [{"name": "main", "resources": {jobs.GPU: "8"}}]
    site.patch("Job", "big", spec={"parallelism": 1})
    site.until_running("big", 1)
    assert not requests()
