import json

import pytest

from tests.live.site import write_kind
from tests.support import jobs
from tests.support.scheduler import bayplan, condition, holds


def test_an_ordinary_job_starts_with_three_writes_and_its_bindings(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    site.scheduler.start()
    site.until_running("train", 2)
    site.until_sound()
    kinds = [write_kind(write) for write in site.proxy.writes if write.succeeded]
    assert [
        kind for kind in kinds if not any(word in kind for word in ("queues", "events", "pods/status", "PodsReady"))
    ] == [
        "POST workloads",
        "PATCH workloads/status Admitted QuotaReserved",
        "PATCH jobs suspend=False template",
        "POST pods/binding",
        "POST pods/binding",
    ]


def test_live_and_simulated_agree(site):
    objects = [*jobs.nodes(3, 8), jobs.node("b1", 8, "b"), jobs.node("b2", 4, "b"), jobs.flavor(), jobs.flavor("b")]
    objects += [*jobs.queue("ml", 12, flavors=["a", "b"], cohortName="all"), *jobs.queue("hpc", 12, cohortName="all")]
    objects += [jobs.job_priority("high", 100), jobs.pod("foreign", 2, nodeName="n2", schedulerName="other")]
    sizes = [("ml", 2, 4), ("hpc", 1, 8), ("ml", 3, 4), ("hpc", 2, 8), ("ml", 1, 8), ("hpc", 3, 1), ("ml", 4, 2)]
    objects += [jobs.job(f"j{index}", pods, gpus, queue) for index, (queue, pods, gpus) in enumerate(sizes)]
    objects += [jobs.job("vip", 1, 2, "hpc", priority="high"), jobs.job("elastic", 9, 1, "hpc", at_least=1)]
    site.create([body for body in objects if body["kind"] != "Job"])
    site.scheduler.start()
    # Each Job is answered before the next arrives, in both.
    for second, body in enumerate(body for body in objects if body["kind"] == "Job"):
        site.create(body)
        site.until(lambda body=body: site.reason(body["metadata"]["name"]))
        body["metadata"].setdefault("annotations", {})["bayplan.dev/submit-at"] = f"{second + 1}s"
    site.until_sound()

    def outcome(workloads, pods):
        def owner(body):
            return body["metadata"].get("ownerReferences", [{"name": ""}])[0]["name"]

        admissions = {owner(each): each["status"].get("admission") for each in workloads}
        return admissions, sorted((owner(pod), pod["spec"]["nodeName"]) for pod in pods)

    printed = json.loads(bayplan("simulate", "-f", "-", "-o", "json", stdin="\n---\n".join(map(json.dumps, objects))))
    simulated = outcome(*([each for each in printed["items"] if each["kind"] == kind] for kind in ("Workload", "Pod")))
    assert outcome(site.all("Workload"), site.all("Pod")) == simulated
    assert 4 <= sum(map(bool, simulated[0].values())) < len(simulated[0])


def test_quota_is_freed_as_pods_finish(site):
    site.create(jobs.nodes(4), jobs.flavor(), jobs.queue(gpus=12), jobs.job("first", 3), jobs.job("second", 2))
    site.scheduler.start()
    site.until_running("first", 3)
    site.until_waiting("second", "Quota")
    site.finish("first", 2)
    site.until_running("second", 2)
    assert site.workload("first")["status"]["reclaimablePods"] == [{"name": "main", "count": 2}]
    site.until_sound()


def test_a_failed_pods_replacement_gets_its_allocation(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    site.scheduler.start()
    site.until_running("train", 2)
    site.create(jobs.job("rival"), jobs.pod("lone"))
    site.until_waiting("rival", "Resources")
    site.fail(site.pods("train")[0])
    assert site.until_running("train", 2) == ["n1", "n2"]

    site.scheduler.stop()
    site.fail(site.pods("train")[0])
    site.scheduler.start()
    assert site.until_running("train", 2) == ["n1", "n2"]
    assert not site.node_of("lone") and not condition(site.workload("rival"), "Admitted")


def test_a_gang_that_loses_a_node_is_repaired(site):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    site.scheduler.start()
    lost, kept = site.until_running("train", 2)
    (spare,) = {"n1", "n2", "n3"} - {lost, kept}
    site.delete("Node", lost)
    site.until(lambda: spare in site.workload("train")["metadata"]["annotations"]["bayplan.dev/plan"])
    site.create(jobs.job("rival"))
    site.until_waiting("rival", "Resources")
    site.fail(next(pod for pod in site.pods("train") if pod["spec"]["nodeName"] == lost))
    assert site.until_running("train", 2) == sorted([kept, spare])
    assert not condition(site.workload("train"), "Evicted")


def test_a_gang_that_cannot_be_repaired_is_requeued_whole(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    site.scheduler.start(jobs.settings(repairTimeout="1s"))
    site.until_running("train", 2)
    site.delete("Node", "n1")
    site.until_waiting("train", "GangDoesNotFit")
    assert condition(site.workload("train"), "Evicted")["reason"] == "NodeFailures"
    site.until_sound()
    site.create(jobs.node("n3"))
    assert site.until_running("train", 2) == ["n2", "n3"]


def test_a_held_allocation_that_another_scheduler_takes_is_moved(site):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    resuming = site.proxy.answer(
        409, when=lambda request: request.method == "PATCH" and "/jobs/" in request.path, times=None
    )
    site.scheduler.start()
    site.until(lambda: resuming.hits)

    def planned():
        return set(
            json.loads(site.workload("train")["metadata"]["annotations"]["bayplan.dev/plan"])["podSets"][0]["nodes"]
        )

    taken = min(planned())
    site.create(jobs.pod("intruder", 1, nodeName=taken, schedulerName="default-scheduler"))
    site.until(lambda: taken not in planned())
    site.proxy.before.remove(resuming)
    assert set(site.until_running("train", 2)) == {"n1", "n2", "n3"} - {taken}


def test_a_gang_whose_pods_are_refused_gives_up_its_nodes_and_backs_off(site):
    # To a scheduler that cannot see it, a ResourceQuota is as a webhook that refuses some pods.
    site.proxy.answer(404, when=lambda request: request.path.endswith("/resourcequotas"), times=None)
    hard = {"count/pods": "2"}
    site.create({"kind": "ResourceQuota", "metadata": {"name": "pods"}, "spec": {"hard": hard}})
    site.patch("ResourceQuota", "pods", status={"hard": hard, "used": {"count/pods": "0"}})  # as its controller would
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(), jobs.job("train", 3), jobs.workload("next"))
    site.scheduler.start(jobs.settings(podsTimeout="2s"))
    assert "1 try" in site.until_waiting("train", "Backoff")
    status = site.workload("train")["status"]
    assert condition({"status": status}, "Evicted")["reason"] == "PodsReadyTimeout"
    assert "of the 3 pods of its pod set main that are due" in condition({"status": status}, "Evicted")["message"]
    assert status["requeueState"]["count"] == 1
    site.until(lambda: not site.pods("train"))
    site.until(lambda: holds(site.get("Workload", "next"), "Admitted"))


def test_a_gang_with_a_binding_that_is_refused_does_not_stay_half_bound(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train", 2), jobs.pod("lone", 0))

    def is_refused(request):
        return request.path.endswith("/binding") and (
            request.json["target"]["name"] == "n2" or "/lone/" in request.path
        )

    site.proxy.answer(403, when=is_refused, times=None, message="denied by policy")
    site.scheduler.start(jobs.settings(podsTimeout="2s"))
    site.until_waiting("train", "Backoff")
    site.until_sound()
    site.until(lambda: "denied by policy" in condition(site.get("Pod", "lone"), "PodScheduled").get("message", ""))


@pytest.mark.parametrize("nodes", [2, 1])
def test_pods_that_are_larger_than_their_template(site, nodes):
    # To a scheduler that cannot see it, a LimitRange is as a webhook that adds to each pod.
    site.proxy.answer(404, when=lambda request: request.path.endswith("/limitranges"), times=None)
    limits = [{"type": "Container", "defaultRequest": {"cpu": "5"}}]
    site.create({"kind": "LimitRange", "metadata": {"name": "sidecar"}, "spec": {"limits": limits}})
    site.create(jobs.nodes(nodes), jobs.flavor(), jobs.queue(), jobs.job("train", 2, 1))
    site.scheduler.start(jobs.settings(repairTimeout="1s"))
    if nodes == 2:
        assert site.until_running("train", 2) == ["n1", "n2"]
    else:
        site.until_waiting("train", "Backoff")
        assert condition(site.workload("train"), "Evicted")["reason"] == "PodsDoNotFit"
        site.patch_workload("train", status={"requeueState": None})
        assert "5 CPUs" in site.until_waiting("train", "GangDoesNotFit")
        assert not [write for write in site.proxy.writes if write.path.endswith("/binding")]
    site.until_sound()


def test_a_job_created_unsuspended_does_not_slip_past_quota(site):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(gpus=8))
    site.create(jobs.job("fits", 2, suspend=False), jobs.job("too-big", 3, suspend=False))
    site.until(lambda: len(site.all("Pod")) == 5)
    site.scheduler.start()
    site.until_running("fits", 2)
    site.until_waiting("too-big", "QuotaLimit")
    site.until(lambda: not site.pods("too-big"))
    assert sum(write.path.endswith("/binding") for write in site.proxy.writes) == 2
    site.until_sound()


@pytest.mark.parametrize("how", ["deleted", "admission cleared"])
def test_a_running_job_that_loses_its_workload_keeps_quota_until_it_stops_and_queues_again(site, how):
    site.create(jobs.nodes(4), jobs.flavor(), jobs.queue(gpus=8), jobs.job_priority("high", 100))
    site.create(jobs.job("train", 3, at_least=2))
    submitted = site.get("Job", "train")["spec"]
    site.scheduler.start()
    site.until_running("train", 2)
    site.create(jobs.job("next", 2, priority="high"))
    site.until_waiting("next", "Quota")
    site.kubelets.hold()
    if how == "deleted":
        site.delete("Workload", site.workload("train")["metadata"]["name"])
    else:
        site.patch_workload("train", status={"admission": None, "conditions": None})
    site.until(lambda: site.get("Job", "train")["spec"] == submitted)
    site.until_quiet(0.5)
    assert not holds(site.workload("next"), "Admitted")
    site.kubelets.release()
    site.until_running("next", 2)
    site.until_waiting("train", "Quota")
    assert site.workload("train")["spec"]["podSets"][0]["count"] == 3
    site.until_sound()


@pytest.mark.parametrize("policy", ["Background", "Foreground", "Orphan"])
def test_a_deleted_job_frees_its_quota(site, policy):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(gpus=4), [jobs.job(name) for name in ("a", "b", "c")])
    site.scheduler.start()
    site.until_running("a", 1)
    site.until_waiting("b", "Quota")
    site.delete("Job", "b", propagationPolicy=policy)
    site.until(lambda: not site.workload("b") or holds(site.workload("b"), "Finished"))
    site.delete("Job", "a", propagationPolicy=policy)
    if policy == "Orphan":  # its pod runs on, and is charged until it ends
        site.until(lambda: holds(site.pods("a")[0], "bayplan.dev/Charged"))
        assert not holds(site.workload("c"), "Admitted")
        site.finish("a")
    site.until_running("c", 1)
    site.until_sound()
