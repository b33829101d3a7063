"""The checker is shown histories with one thing wrong in each."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.checker import Checker
from tests.support import jobs


def stored(body, namespace="ml", owner=None, **status):
    meta = body["metadata"] | {"uid": f"uid-{body['metadata']['name']}"}
    meta |= {"namespace": namespace} if namespace else {}
    meta |= {"ownerReferences": [{"kind": "Job", "uid": f"uid-{owner}", "controller": True}]} if owner else {}
    return {"spec": {}} | body | {"metadata": meta, "status": body.get("status", {}) | status}


def true(*kinds):
    return [{"type": kind, "status": "True", "reason": "Any", "lastTransitionTime": "2030"} for kind in kinds]


def node(name, pool="a"):
    return stored(jobs.node(name, pool=pool), None)


def counts(pending=0, admitted=0, gpus=0):
    used = [{"name": "a", "resources": [{"name": jobs.GPU, "total": str(gpus)}]}]
    tally = {"pendingWorkloads": pending, "reservingWorkloads": admitted, "admittedWorkloads": admitted}
    return tally | {"flavorsReservation": used, "flavorsUsage": used}


def queue(name="team", quota=8, cohort=None, said=None, **limits):
    made = jobs.cluster_queue(name, quota, **({"cohortName": cohort} if cohort else {}))
    made["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0] |= limits
    return stored(made, None, **(said or counts()))


def local_queue(said):
    return stored(jobs.local_queue(), **said)


def job(name="train", suspend=True, *conditions):
    return stored(jobs.job(name, 2, suspend=suspend), conditions=true(*conditions))


def waiting(owner="train", pods=2, name=None, **status):
    made = jobs.workload(name or f"job-{owner}")
    made["spec"]["podSets"][0]["count"] = pods
    return stored(made, owner=owner, **status)


def admitted(owner="train", *conditions, pods=2, by="team", flavor="a", evictions=0, planned=2):
    granted = [{"name": "main", "count": pods, "flavors": {jobs.GPU: flavor}}]
    made = waiting(
        owner,
        pods,
        admission={"clusterQueue": by, "podSetAssignments": granted},
        conditions=true("QuotaReserved", *conditions),
        schedulingStats={"evictions": [{"count": evictions}]},
    )
    made["metadata"]["annotations"] = {"bayplan.dev/plan": json.dumps({"podSets": [{"nodes": {"n1": planned}}]})}
    return made


def pod(name, on=None, owner="train", phase="Pending"):
    return stored(jobs.pod(name, nodeName=on), owner=owner, phase=phase)


def gone(body):
    return body["kind"], body["metadata"]["name"]


def told(**numbers):
    return [queue(said=counts(**numbers)), local_queue(counts(**numbers))]


def judged(history):
    checker = Checker()
    for revision, change in enumerate(history, 1):
        checker.take(revision, *((change, None) if isinstance(change, tuple) else (gone(change), change)))
    return checker


CLUSTER = [node("n1"), node("n2"), node("n3"), node("other", "b"), stored(jobs.flavor(), None), *told()]
QUEUED = [*CLUSTER, job(), waiting(), *told(pending=1)]
RESUMED = [*QUEUED, admitted(), job(suspend=False), *told(admitted=1, gpus=8)]
CREATED = [*RESUMED, pod("p1"), pod("p2")]
RUNNING = [*CREATED, pod("p1", "n1"), pod("p2", "n2")]
EVICTED = [*RUNNING, admitted("train", "Evicted", evictions=1), job()]
RELEASED = waiting(schedulingStats={"evictions": [{"count": 1}]})
ENDED = [
    *RUNNING,
    *(pod(name, on, phase="Succeeded") for name, on in (("p1", "n1"), ("p2", "n2"))),
    job("train", False, "Complete"),
]
FINISHED = [*ENDED, admitted("train", "Finished"), *told()]

SOUND = {
    "a job runs": RUNNING,
    "a job ends, and is cleared away": [*FINISHED, gone(job()), gone(waiting())],
    "a pod is replaced": [*RUNNING, gone(pod("p1")), pod("p3"), pod("p3", "n1")],
    "an evicted job is admitted anew": [
        *EVICTED,
        *(gone(pod("p1")), gone(pod("p2")), RELEASED, admitted(evictions=1), job(suspend=False)),
        *(pod("p3"), pod("p4"), pod("p3", "n1"), pod("p4", "n2")),
    ],
    "a job waits for quota": [*RUNNING, job("next"), waiting("next"), *told(pending=1, admitted=1, gpus=8)],
    "a job waits for nodes": [*QUEUED, gone(node("n1")), gone(node("n2"))],
}


@pytest.mark.parametrize("history", SOUND.values(), ids=SOUND)
def test_a_sound_history_passes(history):
    checker = judged(history)
    assert (checker.violations, checker.unsettled()) == ([], [])


def cohort(own=None, lender=None):
    return [*QUEUED, queue("team", 4, "all", **(own or {})), queue("lender", 4, "all", **(lender or {}))]


def test_a_queue_may_borrow():
    assert judged([*cohort(), admitted()]).violations == []


FOR_A_MOMENT = {
    "a node is overcommitted, and put right at once": (
        [*RUNNING, pod("lone", "n1", None), gone(pod("lone"))],
        "overcommitted node: .* n1 is 4 short of nvidia.com/gpu",
    ),
    "a queue is overcommitted, and put right at once": (
        [*RUNNING, waiting("next", 1), admitted("next", pods=1), gone(waiting("next"))],
        "overcommitted quota: .* team is 4 past its quota",
    ),
    "a queue borrows past its limit": ([*cohort({"borrowingLimit": 3}), admitted()], "team is 1 past its quota"),
    "a queue takes what is not lent": ([*cohort(None, {"lendingLimit": 2}), admitted()], "all is 2 past its quota"),
    "a queue borrows what its lender uses": (
        [*cohort(), admitted("next", pods=1, by="lender"), admitted()],
        "all is 4 past its quota",
    ),
    "a job gets a flavor that its queue lacks": ([*QUEUED, admitted(flavor="b")], "team is 8 past its quota"),
    "a job is resumed without quota": ([*QUEUED, job(suspend=False)], "resumed, and is not admitted"),
    "a pod is bound without quota": ([*QUEUED, pod("p1"), pod("p1", "n1")], "its job is not admitted"),
    "a pod is bound outside its flavor": ([*CREATED, pod("p1", "other")], "other is not of the flavor"),
    "quota is freed under running pods": ([*EVICTED, RELEASED], "its quota was freed while ml/p1"),
    "a gang is admitted with a node for one pod": ([*QUEUED, admitted(planned=1)], "partial gang: .* 1 of 2"),
    "a job gets a second Workload": ([*RUNNING, waiting(name="again")], "started twice: .* another Workload"),
    "a job gets a second admission": ([*RUNNING, admitted(pods=1)], "started twice: .* replaced"),
    "a job is resumed twice": ([*EVICTED, job(suspend=False)], "started twice: .* resumed twice"),
    "a job gets a pod too many": ([*RUNNING, pod("p3"), pod("p3", "n3")], "started twice: .* 3 pods on nodes"),
    "a finished job waits again": ([*FINISHED, waiting()], "started twice: .* it had finished"),
    "a job is stopped with no eviction": ([*RUNNING, job()], "lost: .* suspended"),
    "a running job is marked as finished": ([*RUNNING, admitted("train", "Finished")], "lost: .* has not ended"),
    "a waiting job is deleted, and not by its user": ([*QUEUED, gone(job())], "lost: .* deleted before"),
    "an eviction is counted twice": ([*RUNNING, admitted("train", "Evicted", evictions=2)], "false count: .* not 1"),
}

AT_REST = {
    "half a gang is bound": ([*CREATED, pod("p1", "n1")], "partial gang: .* 1 pods on nodes, and is admitted for 2"),
    "half a gang has lost its node": ([*RUNNING, gone(node("n1"))], "partial gang: .* 1 pods on nodes"),
    "an eviction is never carried out": (EVICTED, "partial gang"),
    "a job never gets a Workload": ([*CLUSTER, job()], "lost: Job ml/train has no Workload"),
    "a job that fits is not admitted": (QUEUED, "lost: .* fits flavor a"),
    "a pod that fits is not bound": ([*CLUSTER, pod("lone", owner=None)], "lost: Pod ml/lone waits"),
    "a ClusterQueue shows too little": (
        [*RUNNING, queue(said=counts(admitted=1, gpus=4) | {"flavorsReservation": counts(gpus=8)["flavorsUsage"]})],
        "false count: ClusterQueue team has flavorsUsage",
    ),
    "a LocalQueue shows a job that is not there": (
        [*CLUSTER, local_queue(counts(pending=1))],
        "false count: LocalQueue ml/team has pendingWorkloads 1, not 0",
    ),
}


@pytest.mark.parametrize(("history", "expected"), FOR_A_MOMENT.values(), ids=FOR_A_MOMENT)
def test_a_promise_that_is_broken_for_one_revision_is_caught(history, expected):
    (found,) = judged(history).violations
    assert re.search(expected, found)


@pytest.mark.parametrize(("history", "expected"), AT_REST.values(), ids=AT_REST)
def test_what_is_still_wrong_at_rest_is_caught(history, expected):
    (found,) = judged(history).unsettled()
    assert re.search(expected, found)


def test_at_the_end_all_must_have_finished():
    assert judged(FINISHED).unfinished() == []
    assert judged(ENDED).unfinished() == ["lost: Workload ml/job-train has not finished"]
    assert "lost: Job ml/train has not completed" in judged(QUEUED).unfinished()
    assert judged([*CLUSTER, pod("lone", owner=None)]).unfinished() == ["lost: Pod ml/lone has not ended"]


def test_the_checker_uses_nothing_of_bayplan():
    program = "import sys, tests.faults.checker, tests.faults.history; sys.exit('bayplan' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode == 0
