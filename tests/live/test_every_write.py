"""One day that calls for every kind of write, with something going wrong at each."""

from collections import Counter

import pytest

from tests.live.site import write_kind
from tests.support import jobs
from tests.support.proxy import DROP
from tests.support.scheduler import condition, holds


def busy_day(site):
    """Three nodes of pool a, quota for four, and more gangs than fit. Nodes x and y are for the rest."""
    site.create(jobs.nodes(3), jobs.node("x", pool="x"), jobs.node("y", pool="y"), jobs.flavor(), jobs.flavor("y"))
    site.create(jobs.cohort("all"), jobs.job_priority("high", 100), jobs.pod_priority("urgent", 100))
    site.create(jobs.queue(gpus=16, cohortName="all", preemption={"withinClusterQueue": "LowerPriority"}))
    site.create(jobs.queue("side", flavors=["y"]))
    site.create(jobs.job("shrunk", 5, at_least=2), jobs.job("second", 2), jobs.job("third", 2))
    site.create(jobs.job("timed", queue="side", limit=1), jobs.job("unqueued", queue="nowhere"))
    site.create(jobs.pod("modest", nodeSelector={"pool": "x"}), jobs.pod("huge", 64))
    site.scheduler.start(jobs.kueue_configuration(fairSharing={"preemptionStrategies": ["LessThanInitialShare"]}))
    site.until_running("shrunk", 3)
    site.until(lambda: site.node_of("modest"))
    site.until_waiting("second", "Quota")
    site.until_waiting("unqueued", "MissingReference")

    site.create(jobs.job("vip", 3, priority="high"))
    site.create(jobs.pod("pushy", nodeSelector={"pool": "x"}, priorityClassName="urgent"))
    site.patch("Job", "unqueued", metadata={"labels": None})
    site.until_running("vip", 3)
    site.until(lambda: site.node_of("pushy"))
    site.until(lambda: not site.workload("unqueued"))

    site.patch_workload("shrunk", spec={"active": False})
    site.until_waiting("shrunk", "Inactive")
    site.finish("vip", 2)
    site.until_running("second", 2)
    site.finish("vip")
    site.until(lambda: holds(site.workload("vip"), "Finished"))
    site.until_waiting("timed", "Inactive")
    site.until(lambda: condition(site.get("Pod", "huge"), "PodScheduled"))
    site.until(lambda: "status" in site.get("Cohort", "all"))
    site.until_sound()
    site.until_quiet(1.5)

    assert site.nodes_of("third") == []
    assert [each["count"] for each in site.workload("shrunk")["status"]["schedulingStats"]["evictions"]] == [1]
    put_back = site.get("Job", "shrunk")["spec"]
    assert (put_back["suspend"], put_back["parallelism"]) == (True, 5)
    assert not put_back["template"]["spec"].keys() & {"nodeSelector", "tolerations"}


def assert_covers_all_that_jobs_and_pods_need(kinds):
    statuses = {f"{name}/status" for name in ("pods", "jobs", "workloads", "clusterqueues", "localqueues", "cohorts")}
    written = {kind.split()[1] for kind in kinds} - {"configmaps"}  # run times are stored on a timer
    assert written == {"pods", "pods/binding", "events", "jobs", "workloads", *statuses}


def test_a_kill_after_each_kind_of_write_leaves_whole_gangs_and_true_counts(site):
    killed_after, let_through = set(), []

    def is_new(request):
        return request.is_write and write_kind(request) not in killed_after

    def must_wait(request):
        """New kinds go through one at a time, so that each gets a kill of its own."""
        if not is_new(request):
            return False
        if not site.scheduler.process or any(each.status is None for each in let_through):
            return True
        let_through.append(request)
        return False

    def kill(write):
        killed_after.add(write_kind(write))
        site.scheduler.kill()

    site.proxy.answer(429, when=must_wait, times=None)
    site.proxy.on_reply(kill, when=is_new, times=None, drop=True)
    busy_day(site)
    assert killed_after == {write_kind(write) for write in site.proxy.writes if write.succeeded}
    assert_covers_all_that_jobs_and_pods_need(killed_after)
    assert {write.status for write in site.proxy.writes} <= {None, 200, 201, 404, 409}


def test_each_kind_of_write_outlasts_409_429_and_500(site):
    tries = Counter()

    def count(request):
        if request.is_write:
            tries[write_kind(request)] += 1

    site.proxy.before.append(count)
    for turn, status in enumerate((409, 429, 500), 1):
        site.proxy.answer(status, when=lambda r, turn=turn: r.is_write and tries[write_kind(r)] == turn, times=None)
    busy_day(site)
    assert_covers_all_that_jobs_and_pods_need(tries)


@pytest.mark.parametrize("where", ["site", "site_with_kueue_crds"])
def test_each_kind_of_write_outlasts_a_lost_reply(where, request):
    site, lost = request.getfixturevalue(where), set()

    def lose(request):
        if request.is_write and request.succeeded and write_kind(request) not in lost:
            lost.add(write_kind(request))
            return DROP
        return None

    site.proxy.after.append(lose)
    busy_day(site)
    assert_covers_all_that_jobs_and_pods_need(lost)
