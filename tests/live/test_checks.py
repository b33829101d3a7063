"""Admission checks, with the test as their controller; flavors whose nodes come later; waiting for pods; resizing."""

from datetime import UTC, datetime

from tests.support import jobs
from tests.support.controlplane import ApiError
from tests.support.queues import manifest
from tests.support.scheduler import condition, holds


def now():
    return datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def declare(site, name, *true):
    conditions = [
        {"type": each, "status": "True", "reason": "Set", "message": "", "lastTransitionTime": now()} for each in true
    ]
    site.patch("AdmissionCheck", name, status={"conditions": conditions})


def check(name):
    return manifest("AdmissionCheck", name=name, controllerName="example.com/budget")


def checked_queue(*rules, **spec):
    return jobs.queue(admissionChecksStrategy={"admissionChecks": list(rules)}, **spec)


def states(site, job):
    return {each["name"]: each for each in site.workload(job).get("status", {}).get("admissionChecks", ())}


def answer(site, job, name, state, **more):
    def written():
        workload = site.workload(job)
        checks = states(site, job)
        if "admission" not in workload.get("status", {}) or checks[name]["state"] != "Pending":
            return False
        checks[name] |= {"state": state, "message": "by the test", "lastTransitionTime": now(), **more}
        version = {"resourceVersion": workload["metadata"]["resourceVersion"]}
        try:
            site.patch_workload(job, metadata=version, status={"admissionChecks": list(checks.values())})
        except ApiError as error:
            assert error.status == 409
            return False
        return True

    site.until(written)


def until_active(site, reason):
    site.until(lambda: condition(site.get("ClusterQueue", "team"), "Active").get("reason") == reason)


def test_a_job_goes_through_each_check_state(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.flavor("b"), check("budget"), check("other"), check("only-b"))
    rules = {"name": "budget"}, {"name": "other"}, {"name": "only-b", "onFlavors": ["b"]}
    site.create(checked_queue(*rules, flavors=("a", "b")), jobs.job("train"))
    for name in ("budget", "other", "only-b"):
        declare(site, name, "Active")
    site.scheduler.start()

    # Pending: it has its quota and its node, and does not run.
    assert site.until(lambda: states(site, "train")).keys() == {"budget", "other"}
    site.create(jobs.pod("lone"))
    assert site.until(lambda: condition(site.get("Pod", "lone"), "PodScheduled"))["reason"] == "Unschedulable"
    site.delete("Pod", "lone")
    answer(site, "train", "other", "Ready")
    assert not holds(site.workload("train"), "Admitted")
    assert site.get("Job", "train")["spec"]["suspend"]

    # Retry: it gives both back, waits as long as asked, and every check starts again.
    answer(site, "train", "budget", "Retry", requeueAfterSeconds=2)
    site.until(lambda: states(site, "train")["budget"].get("retryCount") == 1)
    assert any("requeueAt" in write.json.get("status", {}).get("requeueState", {}) for write in site.proxy.writes)
    assert states(site, "train")["other"]["state"] == "Pending"

    # Ready, across a restart.
    answer(site, "train", "other", "Ready")
    site.scheduler.kill()
    answer(site, "train", "budget", "Ready", podSetUpdates=[{"name": "main", "annotations": {"paid": "yes"}}])
    assert site.until_running("train", 1) == ["n1"]
    assert site.pods("train")[0]["metadata"]["annotations"]["paid"] == "yes"

    # Rejected: it is deactivated.
    site.create(jobs.node("n2"), jobs.job("refused"))
    answer(site, "refused", "budget", "Rejected")
    assert "by the test" in site.until_waiting("refused", "Inactive")
    assert site.workload("refused")["spec"]["active"] is False
    site.until_sound()


def test_a_job_fails_if_a_check_contradicts_its_template(site):
    job = jobs.job("train")
    job["spec"]["template"]["metadata"] = {"labels": {"tier": "mine"}}
    site.create(jobs.nodes(1), jobs.flavor(), check("one"), checked_queue({"name": "one"}), job)
    declare(site, "one", "Active")
    site.scheduler.start()
    answer(site, "train", "one", "Ready", podSetUpdates=[{"name": "main", "labels": {"tier": "theirs"}}])
    assert site.until(lambda: condition(site.workload("train"), "Finished"))["reason"] == "FailedToStart"
    site.create(jobs.job("next"))
    answer(site, "next", "one", "Ready")
    site.until_running("next", 1)
    assert site.get("Job", "train")["spec"]["suspend"]


def test_a_stopped_queue_takes_back_a_reservation_and_a_waiting_job_lists_its_checks(site):
    site.create(jobs.nodes(1), jobs.flavor(), check("one"), check("two"), checked_queue({"name": "one"}))
    site.create(jobs.job("train"), jobs.job("big", 2))
    for name in ("one", "two"):
        declare(site, name, "Active")
    site.scheduler.start()
    site.until(lambda: holds(site.workload("train"), "QuotaReserved") and list(states(site, "big")) == ["one"])
    site.patch("ClusterQueue", "team", spec={"admissionChecksStrategy": {"admissionChecks": [{"name": "two"}]}})
    site.until_equal(lambda: list(states(site, "big")), ["two"])

    site.patch("ClusterQueue", "team", spec={"stopPolicy": "Hold"})
    site.until_waiting("train", "QueueInactive")
    assert not holds(site.workload("train"), "Requeued")
    site.patch("ClusterQueue", "team", spec={"stopPolicy": "None"})
    site.until_equal(lambda: condition(site.workload("train"), "Requeued")["reason"], "ClusterQueueRestarted")


def test_a_queue_is_inactive_until_its_checks_are_in_order(site):
    site.create(jobs.nodes(1), jobs.flavor(), checked_queue({"name": "one"}, {"name": "two"}), jobs.job("train"))
    site.scheduler.start()
    until_active(site, "AdmissionCheckNotFound")
    site.create(check("one"), check("two"))
    until_active(site, "AdmissionCheckInactive")
    declare(site, "one", "Active", "SingleInstanceInClusterQueue")
    declare(site, "two", "Active")
    until_active(site, "MultipleSingleInstanceControllerAdmissionChecks")
    site.until_waiting("train", "QueueInactive")

    site.patch("ClusterQueue", "team", spec={"admissionChecksStrategy": {"admissionChecks": [{"name": "one"}]}})
    until_active(site, "Ready")
    answer(site, "train", "one", "Ready")
    site.until_running("train", 1)


def test_on_an_autoscaled_flavor_pods_ask_for_nodes_and_start_whole(site):
    flavor = jobs.flavor()
    flavor["metadata"]["annotations"] = {"bayplan.dev/autoscaled": "true"}
    site.create(jobs.nodes(1), flavor, jobs.queue(), jobs.job("train", 2))
    site.scheduler.start(jobs.settings(repairTimeout="1s"))
    site.until(
        lambda: [condition(pod, "PodScheduled").get("reason") for pod in site.pods("train")] == ["Unschedulable"] * 2
    )
    assert site.nodes_of("train") == []
    site.create(jobs.node("n2"))
    assert site.until_running("train", 2) == ["n1", "n2"]
    assert not condition(site.workload("train"), "Evicted")


def test_a_job_whose_pods_are_never_ready_backs_off_and_is_deactivated(site):
    site.kubelets.down.add("n1")
    site.create(jobs.nodes(1), jobs.node("b1", pool="b"), jobs.flavor(), jobs.flavor("b"), jobs.queue())
    site.create(jobs.queue("other", flavors=["b"]), jobs.job("stuck"))
    requeuing = {"backoffLimitCount": 1, "backoffBaseSeconds": 1}
    waiting = {"timeout": "3s", "blockAdmission": True, "requeuingStrategy": requeuing}
    site.scheduler.start(jobs.kueue_configuration(waitForPodsReady=waiting))

    def evictions():
        for pod in site.pods("stuck"):  # its kubelet is down
            if "deletionTimestamp" in pod["metadata"]:
                site.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
        stats = site.workload("stuck").get("status", {}).get("schedulingStats", {})
        return {each["reason"]: each["count"] for each in stats.get("evictions", ())}

    site.until(lambda: evictions() == {"PodsReadyTimeout": 1, "Deactivated": 1})
    site.until(lambda: evictions() and "not ready in time on 2 tries" in site.reason("stuck"))


def test_an_elastic_job_grows_through_its_queue_and_shrinks_without_a_restart(site):
    elastic = jobs.job("train", 1, completions=100)
    elastic["metadata"]["annotations"] = {"kueue.x-k8s.io/elastic-job": "true"}
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(gpus=12), elastic, jobs.job("other"))
    site.scheduler.start()
    site.until_running("train", 1)
    site.until_running("other", 1)
    first = site.pods("train")[0]["metadata"]["uid"]

    def granted():
        return site.workload("train")["status"]["admission"]["podSetAssignments"][0]["count"]

    site.patch("Job", "train", spec={"parallelism": 3})
    site.until(lambda: sum(condition(pod, "PodScheduled").get("status") == "False" for pod in site.pods("train")) == 2)
    assert granted() == 1
    site.finish("other")
    site.until_running("train", 3)
    assert granted() == 3
    assert first in [pod["metadata"]["uid"] for pod in site.pods("train")]

    site.kubelets.hold()
    site.patch("Job", "train", spec={"parallelism": 2})
    site.until(lambda: any("deletionTimestamp" in pod["metadata"] for pod in site.pods("train")))
    site.scheduler.kill()
    site.create(jobs.job("next"))
    site.until_waiting("next", "Quota")
    site.kubelets.release()
    site.until_running("next", 1)
    assert (granted(), condition(site.workload("train"), "Evicted")) == (2, {})
