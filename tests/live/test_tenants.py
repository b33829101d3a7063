"""What a tenant gains by editing what is theirs: nothing. No webhook is installed here."""

import json
import sys
from copy import copy
from functools import reduce

import pytest

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.plans import PLAN
from bayplan.jobs import pod_marks
from tests.support import jobs
from tests.support.random_scenes import elastic
from tests.support.scheduler import condition, holds, is_live
from tests.support.tenants import as_tenant, foreign_names
from tests.support.unedited import refusal

# More than docs/access.md advises, so that the plan can be edited too.
WORKLOADS = {"apiGroups": ["kueue.x-k8s.io"], "resources": ["workloads"], "verbs": ["create", "patch"]}
BY_PRIORITY = {"withinClusterQueue": "LowerPriority"}


@pytest.fixture
def tenant(site):
    return as_tenant(site, WORKLOADS)


def noted(body, annotations):
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def plan(**pod_set):
    return {PLAN: json.dumps({"v": 1, "podSets": [pod_set]})}


def reason(site, workload):
    return condition(site.get("Workload", workload), "QuotaReserved").get("message", "")


def unscheduled(site, pod):
    return condition(site.get("Pod", pod), "PodScheduled").get("message", "")


def on_nodes(site):
    return {pod["metadata"]["name"] for pod in site.all("Pod") if is_live(pod) and pod["spec"].get("nodeName")}


def test_claims_to_priority_and_room_that_nothing_backs(site, tenant):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(gpus=5, preemption=BY_PRIORITY), jobs.job("honest"))
    site.scheduler.start()
    site.until_running("honest", 1)

    tenant.create(jobs.job("urgent", template={"spec": jobs.pod_spec(4, priority=10**9)}))
    site.until_waiting("urgent", "Quota")
    assert site.workload("urgent")["spec"]["priority"] == 0

    tenant.create(noted(jobs.workload("roomy", gpus=1), plan(requests={jobs.GPU: 4, "pods": 0})))
    site.until(lambda: "needs 4 GPUs of quota" in reason(site, "roomy"))

    unqueued = noted(jobs.pod("unqueued"), {labels.WORKLOAD: "none"})
    tenant.create(unqueued | {"status": {"nominatedNodeName": "n2"}})
    site.until(lambda: "Workload none does not exist" in unscheduled(site, "unqueued"))
    assert "nominatedNodeName" not in site.get("Pod", "unqueued")["status"]
    for kind, name in (("Pod", "unqueued"), ("Workload", "roomy"), ("Job", "urgent")):
        assert "forbidden" in refusal(tenant.patch, kind, name, status={"conditions": []})

    tenant.create(jobs.workload("small", gpus=1))
    site.until(lambda: holds(site.get("Workload", "small"), "Admitted"))
    tenant.create(noted(jobs.pod("large", gpus=4), {labels.WORKLOAD: "small"}))
    site.until(lambda: condition(site.get("Workload", "small"), "Evicted").get("reason") == "PodsExceedQuota")
    assert f'"{jobs.GPU}":4' in site.get("Workload", "small")["metadata"]["annotations"][PLAN]
    assert on_nodes(site) == {pod["metadata"]["name"] for pod in site.pods("honest")}


def test_a_plan_that_is_edited_during_a_restart_takes_no_other_gangs_node(site, tenant):
    pinned = jobs.workload("pinned")
    pinned["spec"]["priority"] = 1
    pinned["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "n1"}
    site.create(jobs.nodes(2), jobs.node("b1", pool="b"), jobs.flavor(), jobs.queue(), pinned)
    tenant.create(jobs.workload("thief"))
    site.scheduler.start()
    site.until(lambda: all(holds(each, "Admitted") for each in site.all("Workload")))
    site.scheduler.stop()

    tenant.patch("Workload", "thief", metadata={"annotations": plan(nodes={"n1": 1, "b1": 1}, requests={jobs.GPU: 8})})
    site.scheduler.start()
    mended = {"v": 1, "podSets": [{"nodes": {"n2": 1}}]}
    site.until(lambda: json.loads(site.get("Workload", "thief")["metadata"]["annotations"][PLAN]) == mended)
    site.create(noted(jobs.pod("own"), {labels.WORKLOAD: "pinned"}))
    assert site.until(lambda: site.node_of("own")) == "n1"


def test_a_pod_that_is_cut_loose_keeps_its_jobs_allocation_and_goes_with_its_admission(site, tenant):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(gpus=4, preemption=BY_PRIORITY), jobs.job_priority("high", 1))
    tenant.create(jobs.job("train"))
    site.scheduler.start()
    site.until_running("train", 1)
    (loose,) = on_nodes(site)
    tenant.patch("Pod", loose, metadata={"labels": None, "ownerReferences": None})
    site.until(lambda: holds(site.get("Pod", loose), "bayplan.dev/Charged"))
    site.scheduler.stop()

    tenant.patch("Job", "train", metadata={"labels": {labels.QUEUE: "elsewhere"}})
    site.until(lambda: site.pods("train"))  # the job controller has replaced it
    site.create(jobs.job("next"))
    site.scheduler.start()
    site.until_waiting("next", "Quota")
    assert on_nodes(site) == {loose}

    site.create(jobs.job("vip", priority="high"))
    site.until_running("vip", 1)
    assert loose not in on_nodes(site)


def test_a_group_that_understates_its_size_keeps_paying_for_the_pods_that_run(site, tenant):
    marks = {labels.QUEUE: "team", pod_marks.GROUP: "group"}
    members = [noted(jobs.pod(name, gpus, marks), {pod_marks.TOTAL: "2"}) for name, gpus in (("a", 1), ("b", 4))]
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(gpus=5))
    tenant.create(members)
    site.scheduler.start()
    site.until(lambda: on_nodes(site) == {"a", "b"})
    tenant.patch("Pod", "b", metadata={"annotations": {pod_marks.TOTAL: "1"}})
    site.kubelets.finish(site.namespace, "a")
    site.create(jobs.job("fits", gpus=1))
    site.until_running("fits", 1)
    site.create(jobs.job("next"))
    site.until_waiting("next", "Quota")
    assert not holds(site.get("Workload", "group"), "Finished")


def test_an_elastic_job_that_names_its_node_is_charged_for_every_pod_or_stopped(site, tenant):
    site.create(jobs.nodes(1, gpus=16), jobs.flavor(), jobs.queue(gpus=2))
    tenant.create(elastic(jobs.job("pinned", template={"spec": jobs.pod_spec(1, nodeName="n1")}, completions=None)))
    site.scheduler.start()
    site.until_running("pinned", 1)
    tenant.patch("Job", "pinned", spec={"parallelism": 2})
    site.until(lambda: site.workload("pinned")["status"]["admission"]["podSetAssignments"][0]["count"] == 2)

    tenant.patch("Job", "pinned", spec={"parallelism": 6})
    evicted = site.until(lambda: condition(site.workload("pinned"), "Evicted"))
    assert evicted["reason"] == "PodsExceedQuota" and "charged for 2 pods, and has 6" in evicted["message"]
    site.until(lambda: site.get("Job", "pinned")["spec"]["suspend"] and not on_nodes(site))


def test_a_neighbour_neither_evicts_a_gang_from_outside_the_queue_nor_learns_its_name(site, tenant):
    other = copy(site)
    other.namespace = site.plane.api("POST", "/api/v1/namespaces", {"metadata": {"generateName": "o"}})["metadata"][
        "name"
    ]
    theirs, own = f"hush-{other.namespace}-", f"hush-{site.namespace}-"
    site.create(jobs.nodes(2), jobs.flavor(), jobs.job_priority("high", 1))
    site.create(jobs.queue(preemption=BY_PRIORITY, queueingStrategy="StrictFIFO"))
    try:
        other.create(jobs.local_queue(), jobs.job(f"{theirs}gang", 2, limit=3600))
        site.scheduler.start()
        other.until_running(f"{theirs}gang", 2)
        tenant.create(jobs.pod(f"{own}critical", priorityClassName="system-cluster-critical"))
        site.until(lambda: "it has no queue, so its priority cannot evict" in unscheduled(site, f"{own}critical"))
        assert len(on_nodes(other)) == 2

        other.create(jobs.job(f"{theirs}next", 2))
        other.until(lambda: other.reason(f"{theirs}next"))
        tenant.create(jobs.job(f"{own}last"))
        assert "a job of queue team is ahead of it" in site.until_waiting(f"{own}last", "BehindInQueue")
        site.kubelets.hold()
        tenant.create(jobs.job(f"{own}urgent", 2, priority="high"))
        assert "1 left: a job of queue team" in site.until_waiting(f"{own}urgent", "WaitingForVictims")
        site.kubelets.release()
        site.until_running(f"{own}urgent", 2)
        assert "for a job of queue team" in other.until(lambda: other.events(f"{theirs}gang", "Preempted"))[0]
        site.until(lambda: site.events(f"{own}last", "Pending"))

        readable = ("Job", "Pod", "Workload", "Event", "LocalQueue", "ClusterQueue", "ResourceFlavor", "Node")
        bodies = [body for each in (site, other) for kind in readable for body in each.all(kind)]
        assert set().union(*map(foreign_names, bodies)) == set()
    finally:
        site.scheduler.stop()
        other.clear()


def test_a_job_that_was_lent_held_room_cannot_keep_it_by_raising_its_deadline(site, tenant):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("long", limit=3600))
    site.scheduler.start(jobs.settings(holding={"after": "0s"}, repairTimeout="1s"))
    site.until_running("long", 1)
    site.create(jobs.job("big", 2))
    site.until(lambda: site.reason("big"))
    tenant.create(jobs.job("short", activeDeadlineSeconds=1800))
    site.until_running("short", 1)
    site.scheduler.stop()

    tenant.patch("Job", "short", spec={"activeDeadlineSeconds": None})
    conditions = site.workload("short")["status"]["conditions"]
    for each in conditions:  # as if the half hour were nearly over
        each["message"] = each["message"].replace('"timeLimitSeconds":1800', '"timeLimitSeconds":1')
    site.patch_workload("short", status={"conditions": conditions})
    site.scheduler.start()
    site.until(lambda: condition(site.workload("short"), "Evicted").get("reason") == "Overstayed")
    site.finish("long")
    site.until_running("big", 2)


@pytest.fixture
def deep():
    """1,200 levels, which is past what the scheduler's interpreter would decode."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    yield reduce(lambda inner, _: {"f:a": inner}, range(1200), {})
    sys.setrecursionlimit(limit)


def test_objects_past_a_limit_say_so_and_stop_nobody(deep, site, tenant):
    nested = jobs.workload("nested")
    nested["spec"]["podSets"][0]["template"]["spec"]["extra"] = deep
    crowd = jobs.workload("crowd", gpus=0)
    crowd["spec"]["podSets"] = [crowd["spec"]["podSets"][0] | {"name": name, "count": 60_000} for name in "ab"]
    cohorts = [jobs.cohort(f"c{level}", parentName=f"c{level + 1}") for level in range(64)]
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), cohorts, jobs.cluster_queue("buried", cohortName="c0"))
    tenant.create(jobs.pod("foreign", 0, schedulerName="other"), nested, crowd)
    site.scheduler.start()
    site.until(lambda: "deeper than the limit of 200 levels" in reason(site, "nested"))
    site.until(lambda: "it has 120,000 pods; the limit is 100,000" in reason(site, "crowd"))
    site.until(lambda: "more than 64 deep" in str(condition(site.get("ClusterQueue", "buried"), "Active")))

    fields = {"manager": "me", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": deep}
    tenant.patch("Pod", "foreign", metadata={"managedFields": [fields]})
    site.create(jobs.job("ordinary"))
    site.until_running("ordinary", 1)
