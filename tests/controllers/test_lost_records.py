"""What must outlive an object that is deleted while bayplan is down."""

import pytest

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks as marks
from bayplan.jobs.jobset import JOB_SET
from bayplan.jobs.originals import STARTED_WITH
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.objects import kinds
from tests.faults import objects as read
from tests.support import job_kinds, jobs
from tests.support.wire import Wire


def own_rules(job):
    spec = job["spec"]["template"]["spec"]
    spec |= {"nodeSelector": {"kubernetes.io/hostname": "n1"}, "tolerations": [{"key": "own", "operator": "Exists"}]}
    return job


JOBS = {
    "a Job that was admitted in part": (kinds.JOB, own_rules(jobs.job("j", 9, 1, at_least=2))),
    "a JobSet": (JOB_SET, job_kinds.job_set()),
    "a RayCluster": (RAY_CLUSTER, job_kinds.ray_cluster()),
}


@pytest.mark.parametrize(("kind", "job"), JOBS.values(), ids=JOBS)
def test_a_job_gets_back_its_own_selectors_and_size_without_its_workload(kind, job):
    wire = Wire(job, checked=False)
    wire.run(1)
    (started,), (first,) = wire.all(kind), wire.all(kinds.WORKLOAD)
    assert "pool-a" in str(started["spec"])

    wire.store.delete(kinds.WORKLOAD, read.name(first))
    wire.store.patch(kinds.CLUSTER_QUEUE, "team", {"spec": {"stopPolicy": "Hold"}})
    wire.restart()
    wire.run(1)
    (stopped,), (second,) = wire.all(kind), wire.all(kinds.WORKLOAD)
    assert STARTED_WITH not in stopped["metadata"].get("annotations", {})
    assert lean(stopped["spec"]) == lean(job["spec"])
    assert lean(second["spec"]) == lean(first["spec"])


def lean(value):
    """Without the empty maps that a merge patch leaves."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := lean(item)) != {}}
    return [lean(item) for item in value] if isinstance(value, list) else value


def member(name):
    made = jobs.pod(name, 1, {labels.QUEUE: "team", marks.GROUP: "group"})
    made["metadata"]["annotations"] = {marks.TOTAL: "3"}
    return made


def end(wire, name):
    wire.store.patch(kinds.POD, f"ml/{name}", {"status": {"phase": "Succeeded"}})


def test_a_pod_group_remembers_the_pods_that_succeeded_and_were_deleted():
    wire = Wire(*map(member, "abc"), checked=False)
    wire.run(1)
    end(wire, "a")
    wire.run(1)
    wire.store.delete(kinds.POD, "ml/a")
    end(wire, "b")
    wire.restart()
    wire.run(1)
    (workload,) = wire.all(kinds.WORKLOAD)
    assert read.pods_needed(workload) == 1

    wire.store.delete(kinds.POD, "ml/b")
    wire.restart()
    wire.run(1)
    end(wire, "c")
    wire.run(1)
    assert read.condition(wire.all(kinds.WORKLOAD)[0], "Finished")["reason"] == "Succeeded"
