import json

import pytest

from tests.support import jobs
from tests.support.proxy import Reply
from tests.support.scheduler import condition, holds


def health(site, kind, name):
    return condition(site.get(kind, name), "Active").get("reason")


def test_a_local_queue_starts_working_when_its_cluster_queue_comes(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.local_queue(), [jobs.job(name) for name in "abc"])
    site.scheduler.start()
    assert "ClusterQueue team" in site.until_waiting("c", "MissingReference")
    site.until_sound()
    assert health(site, "LocalQueue", "team") == "ClusterQueueDoesNotExist"
    assert site.plane.kubectl("get", "localqueue", "-n", site.namespace).split()[-4:] == ["team", "team", "3", "0"]

    site.create(jobs.cluster_queue())
    site.until_running("a", 1)
    site.until_waiting("c", "Resources")
    site.until_sound()
    assert health(site, "LocalQueue", "team") == "Ready"
    assert site.plane.kubectl("get", "localqueue", "-n", site.namespace).split()[-4:] == ["team", "team", "2", "1"]


@pytest.mark.parametrize("kind", ["ClusterQueue", "LocalQueue"])
def test_a_queue_holds_drains_and_resumes(site, kind):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("old"))
    site.scheduler.start()
    site.until_running("old", 1)
    site.patch(kind, "team", spec={"stopPolicy": "Hold"})
    site.until(lambda: health(site, kind, "team") == "Stopped")
    site.create(jobs.job("new"))
    site.until_waiting("new", "QueueInactive")
    assert not condition(site.workload("old"), "Evicted")

    site.patch(kind, "team", spec={"stopPolicy": "HoldAndDrain"})
    site.until_waiting("old", "QueueInactive")
    assert condition(site.workload("old"), "Evicted")["reason"] == f"{kind}Stopped"
    assert not site.pods("old")

    site.patch(kind, "team", spec={"stopPolicy": "None"})
    assert sorted(site.until_running("old", 1) + site.until_running("new", 1)) == ["n1", "n2"]
    site.until_sound()


def test_a_workload_is_deactivated_and_reactivated(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), [jobs.job(name) for name in "abcd"])
    site.scheduler.start()
    site.until_running("a", 1)
    for name in "da":
        site.patch_workload(name, spec={"active": False})
        site.until_waiting(name, "Inactive")
    site.until_running("b", 1)
    site.until_waiting("c", "Resources")
    for name in "da":
        site.patch_workload(name, spec={"active": True})
        site.until_waiting(name, "Resources")
    site.finish("b")
    site.until_running("a", 1)
    site.until_sound()


def test_reasons_follow_the_labels_of_the_namespace(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(namespaceSelector={"matchLabels": {"paid": "yes"}}))
    site.create(jobs.job("a", gpus=8), jobs.job("b", gpus=8))
    site.scheduler.start()
    for paid, code in (("no", "NamespaceNotSelected"), ("yes", "NodeSize"), ("no", "NamespaceNotSelected")):
        site.plane.api("PATCH", f"/api/v1/namespaces/{site.namespace}", {"metadata": {"labels": {"paid": paid}}})
        site.until_waiting("a", code)
        site.until_waiting("b", code)


def test_reasons_are_rewritten_when_their_code_changes_and_an_idle_scheduler_writes_nothing(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.job("big", gpus=8), jobs.pod("lone", 8))
    site.scheduler.start()

    def scheduled():
        return condition(site.get("Pod", "lone"), "PodScheduled")

    def reasons_written():
        writes = (write for write in site.proxy.writes if write.succeeded and "queues" not in write.path)
        return sum(write.path.endswith("/status") for write in writes)

    # The first refresh adds the forecasts. The next is not due for 30 seconds.
    site.until(lambda: "never" in site.reason("big") and "never" in scheduled().get("message", ""))
    assert (scheduled()["status"], scheduled()["reason"]) == ("False", "Unschedulable")
    assert "needs 8 GPUs on one node" in site.reason("big")
    before = reasons_written()
    for index in range(5):
        site.create(jobs.node(f"small{index}"))
        site.until_quiet(0.2)
    assert reasons_written() - before <= 2  # a slow machine may reach the next refresh

    for each in site.all("Node"):
        site.delete("Node", each["metadata"]["name"])
    site.until_waiting("big", "NoNodes")
    site.until(lambda: scheduled()["message"].startswith("NoNodes"))
    for name, reason in (("big", "Pending"), ("lone", "FailedScheduling")):
        site.until(lambda name=name, reason=reason: len(site.events(name, reason)) >= 2)
        assert sorted(message.partition(":")[0] for message in site.events(name, reason)) == ["NoNodes", "NodeSize"]
    site.until_quiet(3)


def test_bad_objects_say_what_is_wrong_and_the_rest_goes_on(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue())
    site.create(jobs.queue("negative", "-1"), jobs.job("in-negative", queue="negative"))
    site.create(jobs.cohort("egg", parentName="hen"), jobs.cohort("hen", parentName="egg"))
    site.create(jobs.queue("cyclic", cohortName="egg"), jobs.job("in-cycle", queue="cyclic"))
    site.create(jobs.job("bad-limit", limit="soon"), jobs.workload("bad-amount", "lots"))
    site.create(jobs.workload("no-pods") | {"spec": {"queueName": "team"}}, jobs.job("good"))
    site.scheduler.start()
    site.until_running("good", 1)

    def says(kind, name, which, words):
        site.until(lambda: words in condition(site.get(kind, name), which).get("message", ""))

    says("ClusterQueue", "negative", "Active", "nominalQuota")
    says("LocalQueue", "negative", "Active", "nominalQuota")
    says("ClusterQueue", "cyclic", "Active", "egg")
    says("Workload", "bad-amount", "QuotaReserved", "lots")
    says("Workload", "no-pods", "QuotaReserved", "Invalid: spec.podSets")
    assert "max-exec-time-seconds" in site.until_waiting("bad-limit", "Invalid")
    site.until_waiting("in-negative", "QueueInactive")
    site.until_waiting("in-cycle", "QueueInactive")

    site.patch("Cohort", "hen", spec={"parentName": None})
    site.until_running("in-cycle", 1)


@pytest.mark.parametrize("plan", ["{not json", '{"v":1,"podSets":[{"nodes":{"nowhere":1,"n1":99}}]}'])
def test_garbage_in_the_plan_is_planned_over(site, plan):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    site.proxy.answer(500, when=lambda request: request.path.endswith("/binding"), times=None)
    site.scheduler.start()
    site.until(lambda: len(site.pods("train")) == 2)
    site.scheduler.stop()
    site.proxy.before.clear()
    site.patch_workload("train", metadata={"annotations": {"bayplan.dev/plan": plan}})
    site.scheduler.start()
    assert site.until_running("train", 2) == ["n1", "n2"]
    site.until(lambda: site.workload("train")["metadata"]["annotations"]["bayplan.dev/plan"] != plan)
    if "json" in plan:
        site.until(lambda: site.events("train", "NotHonoured"))


def test_an_admitted_workload_that_cannot_be_read_says_so_and_keeps_its_quota(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(gpus=4), jobs.job("train"))
    site.scheduler.start()
    site.until_running("train", 1)
    site.scheduler.stop()
    sound = site.workload("train")["status"]["admission"]
    garbled = [sound["podSetAssignments"][0] | {"resourceUsage": {jobs.GPU: "lots"}}]
    litter = {"requeueState": {"count": -1}, "schedulingStats": {"evictions": "none"}}
    site.patch_workload("train", status={"admission": {"podSetAssignments": garbled}} | litter)
    site.create(jobs.job("next"))
    site.scheduler.start()
    site.until_waiting("next", "Quota")
    assert site.until(lambda: condition(site.workload("train"), "Invalid"))["message"].startswith("status.")
    site.until_sound()

    site.patch_workload("train", status={"admission": sound, "requeueState": None})
    site.until(lambda: not holds(site.workload("train"), "Invalid"))
    site.patch_workload("train", spec={"active": False})
    site.until_running("next", 1)


def test_pods_with_rules_from_a_newer_api_server_are_counted_and_not_placed(site):
    site.create(jobs.nodes(2), jobs.pod("running", nodeName="n1"), jobs.pod("newer"))
    site.until(lambda: site.get("Pod", "running")["status"]["phase"] == "Running")
    listed = site.plane.api("GET", "/api/v1/pods")
    for pod in listed["items"]:
        pod["spec"]["tolerations"] = [{"key": "tier", "operator": "Gt", "value": "3"}]
    reply = Reply(200, json.dumps(listed).encode())
    site.proxy.before.append(lambda request: reply if request.path == "/api/v1/pods" and not request.is_watch else None)
    # Its first reason is kept from being stored, or the reply would bring the pod as it really is.
    told = site.proxy.answer(500, when=lambda r: "/newer/" in r.path and b"Invalid: spec.tol" in r.body, times=None)
    site.scheduler.start()
    site.until(lambda: told.hits)
    site.create(jobs.pod("first"))
    assert site.until(lambda: site.node_of("first")) == "n2"
    site.create(jobs.pod("second"))
    site.until(lambda: condition(site.get("Pod", "second"), "PodScheduled"))
    assert not site.node_of("second") and not site.node_of("newer")
