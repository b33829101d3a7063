"""A ClusterQueue's default and maximum time limits."""

import msgspec
import pytest

import bayplan
from bayplan.controllers import writes
from bayplan.frontends.kueue.workload_status import StatusEdit
from bayplan.frontends.kueue.workloads import read_workload
from bayplan.objects import kinds
from tests.controllers.test_more_time import set_deadline
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue, true

HOUR = 3600
BASE = [flavor(), *priorities(5), node("a")]


def annotations(default=None, most=None):
    given = {"default-time-limit": default, "max-time-limit": most}
    return {f"bayplan.dev/{key}": value for key, value in given.items() if value is not None}


def limited(default=None, most=None, **spec):
    cluster_queue, local_queue = queue(**spec)
    cluster_queue["metadata"]["annotations"] = annotations(default, most)
    return [cluster_queue, local_queue]


def with_deadline(body, seconds):
    body["spec"]["activeDeadlineSeconds"] = seconds
    return body


def set_limits(scene, most):
    scene.store.patch(kinds.CLUSTER_QUEUE, "team", {"metadata": {"annotations": {"bayplan.dev/max-time-limit": most}}})


@pytest.mark.parametrize(
    ("default", "most", "seconds"),
    [("1h", "2h", HOUR), (None, "2h", 2 * HOUR), ("3h", "2h", 2 * HOUR), (" 1H ", None, HOUR), ("soon", "1d", 86400)],
)
def test_a_job_with_no_limit_gets_its_queues(default, most, seconds):
    queued_pod = pod("lone", labels={"kueue.x-k8s.io/queue-name": "team"})
    scene = Scene([*BASE, *limited(default, most), job("quiet"), queued_pod])
    assert scene.at(seconds - 1).running() == {"quiet": 1, "lone": 1}
    assert scene.at(seconds).running() == {}
    assert f"time limit of {seconds} seconds ran out" in true(scene.workload("quiet"), "Evicted")["message"]


def test_a_job_over_the_maximum_waits_and_blocks_nobody():
    jobs = [job("greedy", limit=3 * HOUR), with_deadline(job("too"), 3 * HOUR), job("exact", at=1, limit=2 * HOUR)]
    scene = Scene([*BASE, *limited("1m", "2h", queueingStrategy="StrictFIFO"), *jobs]).at(HOUR)
    assert scene.running() == {"exact": 1}
    told = "TimeLimitOverMaximum: its time limit is 3h; ClusterQueue team allows at most 2h"
    assert scene.reason("greedy") == scene.reason("too") == told
    assert explained(scene.dump())["greedy"].verdict == "never"
    set_limits(scene, most="3h")
    assert scene.at(HOUR + 1).running() == {"exact": 1, "greedy": 1, "too": 1}


@pytest.mark.parametrize("text", ["soon", "", "0", "-1h", "120", "9999999d"])
def test_an_unreadable_duration_is_reported_and_ignored(text):
    scene = Scene([*BASE, *limited(most=text), job("quiet")]).at(99 * HOUR)
    active = true({"status": scene.status(kinds.CLUSTER_QUEUE, "team")}, "Active")
    assert f"max-time-limit]: {text!r} is not a duration" in active["message"]
    assert scene.running() == {"quiet": 1}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("before", "after"), [("1h", "1m"), ("1h", "9h"), ("1h", None), (None, "1m")])
def test_an_edit_leaves_running_jobs_as_they_were(before, after, restart):
    scene = Scene([*BASE, *limited(most=before), job("quiet")]).at(100)
    set_limits(scene, most=after)
    scene.at(101)
    if restart:
        scene.simulation.restart()
    assert scene.at(HOUR - 1).running() == {"quiet": 1}
    assert scene.at(HOUR).running() == ({} if before else {"quiet": 1})


@pytest.mark.parametrize("seconds", [None, 9 * HOUR])
def test_raising_a_deadline_does_not_pass_the_maximum(seconds):
    scene = Scene([*BASE, *limited(most="2h"), with_deadline(job("sly", runs=9 * HOUR), HOUR)]).at(100)
    set_deadline(scene, "sly", seconds)
    scene.at(101).simulation.restart()
    assert scene.at(2 * HOUR - 1).running() == {"sly": 1}
    assert scene.at(2 * HOUR).running() == {}


@pytest.mark.parametrize("objects", [False, True], ids=["direct path", "full path"])
def test_the_default_counts_over_all_runs(objects):
    jobs = [job("quiet", 8), job("vip", 8, at=1000, runs=500, priority=5), job("next", 8, at=1100, runs=1)]
    queues = limited("1h", preemption={"withinClusterQueue": "LowerPriority"})
    report = bayplan.simulate([*jobs, *BASE, *queues], objects=objects)
    assert next(each.started for each in report.jobs if each.name.endswith("next")) == HOUR + 500


@pytest.mark.parametrize("own", [None, HOUR])
def test_an_extension_passes_a_reservation_and_outlasts_a_restart_and_a_preemption(own):
    jobs = [
        job("long", 8, limit=own, runs=9 * HOUR),
        job("next", 8, at=1),
        job("vip", 8, at=5000, runs=500, priority=5),
    ]
    scene = Scene([*BASE, *limited(most="1h", preemption={"withinClusterQueue": "LowerPriority"}), *jobs]).at(1000)
    stored = read_workload(msgspec.json.encode(scene.workload("long")))
    status = StatusEdit(stored, scene.store.now).extend(HOUR, 2 * HOUR * 1000)
    scene.store.apply(writes.replace_status(kinds.WORKLOAD, stored.metadata, status))
    scene.at(4500).simulation.restart()
    assert scene.at().starts == {"long": [0, 5500], "vip": [5000], "next": [2 * HOUR + 500]}
    assert "extensionSeconds" not in str(scene.workload("long"))
