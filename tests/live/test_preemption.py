import pytest

from tests.live.site import write_kind
from tests.support import jobs
from tests.support.scheduler import condition, holds

EVICTION = "PATCH workloads/status Admitted Evicted Preempted QuotaReserved"


def terminating(pods):
    return ["deletionTimestamp" in pod["metadata"] for pod in pods]


@pytest.mark.parametrize("moment", ["between two evictions", "while the victims stop"])
def test_a_kill_in_a_preemption_evicts_nobody_twice_and_keeps_the_room(site, moment):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.job_priority("high", 100), jobs.job_priority("highest", 200))
    site.create(jobs.queue(preemption={"withinClusterQueue": "LowerPriority"}), jobs.queue("other"))
    site.create(jobs.job("one"), jobs.job("two", 2))
    site.scheduler.start()
    site.until_running("one", 1)
    site.until_running("two", 2)
    # It outranks the preemptor and may evict nobody, so only the preemptor's claim keeps it out.
    site.create(jobs.job("thief", queue="other", priority="highest"))
    site.until_waiting("thief", "Resources")
    site.kubelets.hold()

    def evictions():
        return [write for write in site.proxy.writes if write_kind(write) == EVICTION]

    if moment == "between two evictions":
        second = site.proxy.answer(500, when=lambda r: r.is_write and any(r is e for e in evictions()[1:]), times=None)
        site.create(jobs.job("vip", 3, priority="high"))
        site.until(lambda: second.hits and evictions()[0].succeeded)
        site.scheduler.kill()
        site.proxy.before.remove(second)
    else:
        site.create(jobs.job("vip", 3, priority="high"))
    site.until(lambda: terminating(site.pods("one") + site.pods("two")) == [True] * 3)
    site.scheduler.kill()
    # One victim's node comes free while the scheduler is down.
    site.delete("Pod", site.pods("one")[0]["metadata"]["name"], gracePeriodSeconds=0)
    site.until(lambda: "admission" not in site.workload("one")["status"])
    site.until_waiting("vip", "WaitingForVictims")
    site.until_quiet(0.5)
    assert not holds(site.workload("thief"), "Admitted")

    site.kubelets.release()
    assert site.until_running("vip", 3) == ["n1", "n2", "n3"]
    site.until_sound()
    assert sum(write.succeeded for write in evictions()) == 2
    assert not condition(site.workload("thief"), "Admitted")


def test_a_victim_is_told_who_and_why_and_gets_its_job_back_as_it_was(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.job_priority("high", 100))
    site.create(jobs.queue(preemption={"withinClusterQueue": "LowerPriority"}))
    own = jobs.pod_spec(4, tolerations=[{"key": "own", "operator": "Exists"}])
    site.create(jobs.job("victim", 3, at_least=2, template={"spec": own}))
    submitted = site.get("Job", "victim")["spec"]
    site.scheduler.start()
    site.until_running("victim", 2)
    running = site.get("Job", "victim")["spec"]
    assert (running["parallelism"], running["template"]["spec"]["nodeSelector"]) == (2, {"pool": "a"})
    assert [each["key"] for each in running["template"]["spec"]["tolerations"]] == ["own", "pool-a"]

    site.create(jobs.job("vip", priority="high"))
    site.until_running("vip", 1)
    evicted, preempted = (condition(site.workload("victim"), kind) for kind in ("Evicted", "Preempted"))
    assert (evicted["reason"], preempted["reason"]) == ("Preempted", "InClusterQueue")
    assert f"{site.namespace}/vip" in evicted["message"] and "same ClusterQueue" in evicted["message"]
    assert site.until(lambda: site.events("victim", "Preempted")) == [evicted["message"]]
    assert site.get("Job", "victim")["spec"] == submitted

    site.finish("vip")
    site.until_running("victim", 2)
    site.until_sound()


def test_a_lone_pod_preempts_around_a_budget_and_other_schedulers_pods(site):
    site.create(jobs.nodes(3), jobs.pod_priority("urgent", 100), jobs.pod_priority("middling", 10))
    site.create(jobs.pod("foreign", nodeName="n1", schedulerName="default-scheduler"))
    site.create(jobs.pod("guarded", labels={"app": "db"}, nodeName="n2"))
    site.create(jobs.pod("plain", nodeName="n3", priorityClassName="middling"))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    site.create({"kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": budget})
    site.create(jobs.pod("first", priorityClassName="urgent"))
    site.kubelets.hold()
    site.scheduler.start()
    site.until(lambda: terminating([site.get("Pod", "plain")]) == [True])
    site.until(lambda: site.get("Pod", "first")["status"].get("nominatedNodeName") == "n3")
    mark = condition(site.get("Pod", "plain"), "DisruptionTarget")
    assert mark["reason"] == "PreemptionByScheduler" and f"{site.namespace}/first" in mark["message"]
    assert site.until(lambda: site.events("plain", "Preempted")) == [mark["message"]]

    site.scheduler.kill()
    site.create(jobs.pod("bystander"))
    site.until(lambda: condition(site.get("Pod", "bystander"), "PodScheduled"))
    assert terminating(site.get("Pod", name) for name in ("foreign", "guarded")) == [False, False]
    site.kubelets.release()
    assert site.until(lambda: site.node_of("first")) == "n3"

    # As in kube-scheduler, a budget gives way when nothing else will do.
    site.create(jobs.pod("second", priorityClassName="urgent"))
    assert site.until(lambda: site.node_of("second")) == "n2"
    site.create(jobs.pod("third", priorityClassName="urgent"))
    assert site.until(lambda: condition(site.get("Pod", "third"), "PodScheduled"))["reason"] == "Unschedulable"
    assert terminating([site.get("Pod", "foreign")]) == [False]


def test_a_job_is_stopped_at_its_time_limit(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.job("slow", limit=2), jobs.job("next"))
    site.scheduler.start()
    site.until_running("next", 1)
    assert "time limit" in site.until_waiting("slow", "Inactive")
    assert "time limit of 2 seconds" in condition(site.workload("slow"), "Evicted")["message"]
    assert site.get("Job", "slow")["spec"]["suspend"]
    site.until_sound()


def test_waiting_jobs_get_forecasts(site):
    site.create(jobs.nodes(3), jobs.flavor(), [jobs.queue(name, 4) for name in ("timed", "endless", "eternal")])
    site.create(jobs.job("hour", queue="timed", limit=3600), jobs.job("open-ended", queue="endless"))
    site.create(jobs.job("aeon", queue="eternal", activeDeadlineSeconds=10**12))
    site.create([jobs.job(f"after-{name}", queue=name) for name in ("timed", "endless", "eternal")])
    site.create(jobs.job("too-big", 2, queue="timed"))
    site.proxy.answer(500, when=lambda request: b"can never start" in request.body)
    site.scheduler.start()
    for name, words in {
        "after-timed": f"behind {site.namespace}/hour",
        "after-endless": f"unknown, because {site.namespace}/open-ended",
        "after-eternal": f"unknown, because {site.namespace}/aeon",
        "too-big": "can never start",
    }.items():
        site.until(lambda name=name, words=words: words in site.reason(name))
    assert "should start at about" in site.reason("after-timed")


def test_past_usage_outlasts_a_restart(site):
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    site.create(jobs.nodes(1), jobs.flavor(), jobs.cluster_queue(gpus=4, admissionScope=scope))
    site.create(jobs.local_queue("greedy", "team"), jobs.local_queue("frugal", "team"), jobs.job("old", queue="greedy"))
    site.scheduler.start(jobs.kueue_configuration(admissionFairSharing={"usageHalfLifeTime": "1h"}))
    site.until_running("old", 1)
    site.until_sound()
    site.scheduler.stop()
    reading = site.get("LocalQueue", "greedy")["status"]["fairSharing"]["admissionFairSharingStatus"]
    assert reading["consumedResources"][jobs.GPU] != "0"

    site.finish("old")
    site.until(lambda: holds(site.get("Job", "old"), "Complete"))
    site.create(jobs.job("earlier", queue="greedy"), jobs.job("later", queue="frugal"))
    site.scheduler.start()
    site.until_running("later", 1)
    site.until_waiting("earlier", "Quota")


def test_weighted_shares_are_in_status(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.cohort("lab", parentName="all"), jobs.job("borrower", 2))
    site.create(
        jobs.queue(gpus=4, cohortName="lab", fairSharing={"weight": 2}), jobs.queue("idle", 12, cohortName="all")
    )
    site.scheduler.start(jobs.kueue_configuration(fairSharing={"preemptionStrategies": ["LessThanInitialShare"]}))

    def shares():
        named = (("ClusterQueue", "team"), ("ClusterQueue", "idle"), ("Cohort", "lab"))
        return [site.get(*each).get("status", {}).get("fairSharing", {}).get("weightedShare") for each in named]

    site.until(lambda: shares() == [125, 0, 250], shares)
    site.delete("Job", "borrower")
    site.until(lambda: shares() == [0, 0, 0], shares)
