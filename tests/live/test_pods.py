"""Plain pods, pod groups, and the kinds that are queued through their pods."""

import json
from collections import Counter

import pytest

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.plans import read_plan
from bayplan.jobs import pod_marks as marks
from tests.support import jobs, serving
from tests.support.scheduler import condition, holds, is_live
from tests.support.serving import member

QUEUED = {labels.QUEUE: "team"}


def running(site, prefix=""):
    pods = (pod for pod in site.all("Pod") if pod["metadata"]["name"].startswith(prefix))
    steady = (pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"])
    return {pod["metadata"]["name"]: pod for pod in steady}


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods.values()}


def until_running(site, count, prefix=""):
    return site.until(lambda: len(pods := running(site, prefix)) == count and pods)


def until_told(site, pod, code):
    def message():
        found = (each for each in site.all("Pod") if each["metadata"]["name"] == pod)
        return condition(next(found, {}), "PodScheduled").get("message", "")

    return site.until(lambda: (told := message()).startswith(f"{code}:") and told, message)


def until_used(site, gpus):
    def used():
        flavors = site.get("ClusterQueue", "team").get("status", {}).get("flavorsReservation", ())
        return [int(each["resources"][0]["total"]) for each in flavors]

    site.until(lambda: used() == [gpus], used)


def admitted(site):
    return [each for each in site.all("Workload") if holds(each, "Admitted") and not holds(each, "Finished")]


def assert_as_planned(workloads, pods):
    planned = Counter()
    for each in workloads:
        for plan in read_plan(each["metadata"]["annotations"], len(each["spec"]["podSets"])):
            planned.update(plan.nodes)
    assert planned == Counter(pod["spec"]["nodeName"] for pod in pods.values())


def set_active(site, workload, active):
    site.patch("Workload", workload["metadata"]["name"], spec={"active": active})


def start(site, gpus, nodes=3):
    site.create(jobs.nodes(nodes), jobs.flavor(), jobs.job_priority("high", 100))
    site.create(jobs.queue(gpus=gpus, preemption={"withinClusterQueue": "LowerPriority"}))
    site.scheduler.start()


def test_a_plain_pod_waits_for_quota_is_preempted_and_finishes(site):
    start(site, 4, nodes=2)
    for node in ("n1", "n2"):
        site.patch("Node", node, spec={"taints": [{"key": "pool-a", "effect": "NoSchedule"}]})
    site.create(jobs.pod("first", labels=QUEUED, schedulingGates=[{"name": marks.GATE}]))
    pods = until_running(site, 1)
    assert_as_planned(admitted(site), pods)
    assert pods["first"]["spec"]["nodeSelector"] == {"pool": "a"}
    assert "finalizers" not in pods["first"]["metadata"]

    site.create(jobs.pod("second", labels=QUEUED))
    until_told(site, "second", "NotAdmitted")
    site.until_waiting("second", "Quota")
    site.create(jobs.pod("vip", labels=QUEUED | {labels.PRIORITY_CLASS: "high"}))
    site.until(lambda: list(running(site)) == ["vip"])
    site.kubelets.finish(site.namespace, "vip")
    site.until(lambda: list(running(site)) == ["second"])
    site.until_equal(lambda: condition(site.workload("vip"), "Finished").get("reason"), "Succeeded")
    site.delete("Pod", "second")
    until_used(site, 0)


def test_a_group_starts_whole_keeps_its_allocations_and_frees_them_as_it_ends(site):
    start(site, 10)
    site.create(member("lead", 3, gpus=2), member("w1", 3))
    site.until(lambda: "2 of its 3 pods" in until_told(site, "lead", "GangIncomplete"))
    assert not site.all("Workload")
    site.create(member("w2", 3))
    pods = until_running(site, 3)
    assert_as_planned(admitted(site), pods)
    assert sorted(each["count"] for each in site.get("Workload", "group")["spec"]["podSets"]) == [1, 2]

    site.scheduler.kill()
    site.fail(pods["w1"])
    site.create(member("w3", 3))
    assert until_running(site, 1, "w3")["w3"]["spec"]["nodeName"] == pods["w1"]["spec"]["nodeName"]
    site.until(lambda: "w3" in [each["name"] for each in site.get("Workload", "group")["metadata"]["ownerReferences"]])
    site.create(member("excess", 3))
    until_told(site, "excess", "NoSeat")

    site.kubelets.finish(site.namespace, "w2")
    until_used(site, 6)
    site.delete("Pod", "w2")
    for name in ("lead", "w3"):
        site.kubelets.finish(site.namespace, name)
    site.until(lambda: condition(site.get("Workload", "group"), "Finished").get("message") == "Pods succeeded: 3/3.")
    until_used(site, 0)
    assert not site.node_of("excess")


def test_a_preempted_group_goes_whole_and_runs_again_with_new_pods(site):
    start(site, 8)
    site.create(member("a1", 2), member("a2", 2))
    until_running(site, 2)
    site.create(jobs.job("vip", priority="high"))
    site.until_running("vip", 1)
    site.until(lambda: len(site.all("Pod")) == 1)
    site.create(member("b1", 2), member("b2", 2))
    until_told(site, "b2", "NotAdmitted")
    site.finish("vip")
    until_running(site, 2, "b")


def test_each_pod_of_a_deployment_is_queued_by_itself(site):
    start(site, 8)
    site.create(marks.mark_parent(serving.deployment("web", 3)))
    pods = until_running(site, 2)
    site.until(lambda: len(site.all("Workload")) == 3)
    assert_as_planned(admitted(site), pods)

    set_active(site, admitted(site)[0], False)
    site.until(lambda: len(uids(running(site)) - uids(pods)) == 1)
    site.patch("Deployment", "web", spec={"replicas": 1})
    until_used(site, 4)
    site.patch("Deployment", "web", spec={"template": {"spec": serving.template(2)["spec"]}})
    until_used(site, 2)
    site.delete("Deployment", "web")
    until_used(site, 0)


def test_a_stateful_set_is_admitted_whole_scales_in_place_and_rolls(site):
    start(site, 10)
    site.create(serving.stateful_set("db", 2, gpus=2))  # as with no webhook
    pods = until_running(site, 2)
    (workload,) = admitted(site)
    assert_as_planned([workload], pods)
    assert workload["metadata"]["name"].startswith("statefulset-db-")

    site.scheduler.kill()
    site.patch("StatefulSet", "db", spec={"replicas": 3})
    assert uids(pods) < uids(until_running(site, 3))
    until_used(site, 6)
    site.patch("StatefulSet", "db", spec={"replicas": 2})
    until_used(site, 4)
    site.patch("StatefulSet", "db", spec={"template": {"metadata": {"annotations": {"release": "2"}}}})
    site.until(lambda: len(uids(running(site)) - uids(pods)) == 2)
    assert "schedulingStats" not in admitted(site)[0]["status"]

    site.patch("StatefulSet", "db", spec={"template": {"spec": serving.template(4)["spec"]}})
    until_used(site, 8)
    site.until(lambda: json.dumps(running(site)).count(f'"limits": {{"{jobs.GPU}": "4"}}') == 2)
    set_active(site, workload, False)
    until_told(site, "db-0", "NotAdmitted")
    until_used(site, 0)
    set_active(site, workload, True)
    until_running(site, 2)

    site.patch("StatefulSet", "db", spec={"replicas": 0})
    site.until(lambda: not site.all("Workload"))
    site.patch("StatefulSet", "db", spec={"replicas": 1})
    until_running(site, 1)
    until_used(site, 4)


@pytest.fixture
def leaders(site):
    site.plane.install_crds(json.dumps(serving.LEADER_WORKER_SET_CRD))
    operator = serving.LeaderWorkerOperator(site)
    yield operator
    site.plane.api("DELETE", operator.path)


def test_a_leader_worker_set_has_one_workload_for_each_group(site, leaders):
    start(site, 10)
    site.plane.api("POST", leaders.path, marks.mark_parent(serving.leader_worker_set("llm", 3)))

    def until_groups(*indexes):
        names = {f"llm-{index}{worker}" for index in indexes for worker in ("", "-1", "-2")}
        return site.until(lambda: leaders.step() and (pods := running(site)).keys() == names and pods)

    pods = until_groups(0, 1)
    assert_as_planned(admitted(site), pods)
    first = admitted(site)[0]
    assert [(each["name"], each["count"]) for each in first["spec"]["podSets"]] == [("leader", 1), ("worker", 2)]

    set_active(site, first, False)
    until_groups(1, 2)
    site.plane.api("PATCH", f"{leaders.path}/llm", {"spec": {"replicas": 2}})
    until_groups(1)
    until_used(site, 5)
    site.until(lambda: len(site.all("Workload")) == 2)


@pytest.mark.parametrize("kind", ["Job", "StatefulSet"])
def test_quota_is_in_use_until_the_pods_of_a_deleted_job_have_stopped(site, kind):
    start(site, 4)
    site.create(jobs.job("old") if kind == "Job" else serving.stateful_set("old", 1))
    until_running(site, 1)
    site.create(jobs.job("next"))
    site.until_waiting("next", "Quota")
    name = admitted(site)[0]["metadata"]["name"]
    site.kubelets.hold()
    site.delete(kind, "old")
    # The garbage collector does the same, once it has found the CRD.
    site.plane.api("DELETE", f"{site.path('Workload')}?fieldSelector=metadata.name%3D{name}")
    site.until_quiet(1.2)
    assert not admitted(site) and any(map(is_live, site.all("Pod")))
    until_used(site, 4)
    site.kubelets.release()
    site.until_running("next", 1)
    site.until_sound()
