from bayplan.frontends.kueue.workload_status import SHRINKING
from tests.support import jobs
from tests.support.random_scenes import elastic
from tests.support.scheduler import holds


def test_an_elastic_job_shrinks_across_a_kill_counts_no_failure_and_grows_back(site):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.job_priority("high", 100))
    site.create(jobs.queue(preemption={"withinClusterQueue": "LowerPriority"}))
    site.create(elastic(jobs.job("wide", 3, backoffLimit=0)))
    site.scheduler.start()
    site.until_running("wide", 3)
    before = {pod["metadata"]["uid"] for pod in site.pods("wide")}
    site.kubelets.hold()

    def charged():
        return site.workload("wide")["status"]["admission"]["podSetAssignments"][0]["count"]

    site.create(jobs.job("vip", priority="high"))
    site.until(lambda: any("deletionTimestamp" in pod["metadata"] for pod in site.pods("wide")))
    site.scheduler.kill()
    site.until_waiting("vip", "WaitingForVictims")
    assert holds(site.workload("wide"), SHRINKING) and charged() == 3

    site.kubelets.release()
    site.until_running("vip", 1)
    assert charged() == 2
    site.finish("vip")
    site.until_running("wide", 3)
    assert len(before & {pod["metadata"]["uid"] for pod in site.pods("wide")}) == 2
    job = site.get("Job", "wide")
    assert (job["spec"]["parallelism"], job["status"].get("failed")) == (3, None)
    assert not holds(site.workload("wide"), "Evicted")


def test_another_schedulers_placeholder_is_told_for_whom_it_goes(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.pod_priority("filler", -1))
    site.create(jobs.pod("filler", schedulerName="other", nodeName="n1", priorityClassName="filler"))
    site.create(jobs.job("train"))
    site.scheduler.start()
    assert site.until_running("train", 1) == ["n1"]
    assert f"for job {site.namespace}/train" in site.until(lambda: site.events("filler", "Preempted"))[0]
