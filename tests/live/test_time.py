"""Queues' time limits, extensions and moves, each across a restart."""

import json

from typer.testing import CliRunner

from bayplan.cli.main import app
from tests.live.site import write_kind
from tests.support import jobs
from tests.support.random_scenes import movable
from tests.support.scheduler import condition, holds


def facts(site, name):
    return json.loads(condition(site.workload(name), "bayplan.dev/Facts")["message"])


def test_a_restart_in_a_move_keeps_both_places(site):
    site.create(jobs.node("n1"), jobs.flavor(), jobs.job_priority("high", 100), jobs.queue(), jobs.queue("other"))
    site.create(movable(jobs.job("small", gpus=2, limit=9000)))
    site.scheduler.start()
    site.until_running("small", 1)
    site.create(jobs.node("n2", gpus=2))
    site.kubelets.hold()
    site.create(jobs.job("big"))
    site.until(lambda: "deletionTimestamp" in site.all("Pod")[0]["metadata"])
    assert condition(site.workload("small"), "Evicted")["reason"] == "Moved"
    site.scheduler.kill()

    # It outranks both, and would fit the place of either.
    site.create(jobs.job("thief", gpus=2, queue="other", priority="high"))
    site.until_waiting("thief", "Resources")
    site.until_waiting("big", "WaitingForVictims")
    # And once more, when the job has given up its old place and not yet taken the new one.
    admissions = site.proxy.answer(500, when=lambda r: r.is_write and _admits(r), times=None)
    site.kubelets.release()
    site.until(lambda: "admission" not in site.workload("small")["status"])
    site.scheduler.kill()
    site.proxy.before.remove(admissions)

    assert (site.until_running("big", 1), site.until_running("small", 1)) == (["n1"], ["n2"])
    site.until_sound()
    status = site.workload("small")["status"]
    assert not status.get("accumulatedPastExecutionTimeSeconds")
    assert [(each["reason"], each["count"]) for each in status["schedulingStats"]["evictions"]] == [("Moved", 1)]
    assert not holds(site.workload("thief"), "Admitted")


def _admits(request):
    return "Admitted" in (kind := write_kind(request)) and "Evicted" not in kind


def test_a_queues_limit_and_an_admins_extension_outlast_a_restart(site):
    limited, local_queue = jobs.queue()
    limited["metadata"]["annotations"] = {"bayplan.dev/max-time-limit": "1h"}
    site.create(jobs.nodes(2), jobs.flavor(), limited, local_queue)
    site.create(jobs.job("quiet"), jobs.job("timed", activeDeadlineSeconds=3000), jobs.job("greedy", limit=7200))
    site.scheduler.start()
    site.until_running("quiet", 1)
    site.until_running("timed", 1)
    site.until_waiting("greedy", "TimeLimitOverMaximum")
    site.create(jobs.job("wide", 2))
    site.until_waiting("wide", "Resources")

    def extend(name, *more):
        where = ["-n", site.namespace, "--kubeconfig", str(site.plane.kubeconfig), "-o", "json"]
        result = CliRunner().invoke(app, ["extend", f"job/{name}", "--by", "2h", *where, *more], catch_exceptions=False)
        return {each["name"].partition("/")[2]: each["bySeconds"] for each in json.loads(result.stdout)["delays"]}

    assert extend("quiet", "--apply") == {"wide": 7200}
    assert extend("timed", "--apply") == {}
    assert site.get("Job", "timed")["spec"]["activeDeadlineSeconds"] == 10200
    site.scheduler.kill()
    site.patch("ClusterQueue", "team", metadata={"annotations": {"bayplan.dev/max-time-limit": "1s"}})
    site.create(jobs.node("n3"), jobs.job("brief"))
    site.until(
        lambda: "time limit of 1 seconds ran out" in condition(site.workload("brief"), "Evicted").get("message", "")
    )
    assert not holds(site.workload("quiet"), "Evicted") and not holds(site.workload("timed"), "Evicted")
    assert facts(site, "quiet").items() >= {"queueLimitSeconds": 3600, "extensionSeconds": 7200}.items()
