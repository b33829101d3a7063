"""What `bayplan uninstall` makes of each sort of work. tests/install has it on a cluster."""

import asyncio
from copy import deepcopy

import pytest

from bayplan.jobs.base import MULTIKUEUE
from bayplan.migrate.removal.changes import Changes
from bayplan.migrate.removal.work import Work
from tests.support import job_kinds, jobs, serving

STOCK = "default-scheduler"
GATE = {"name": "kueue.x-k8s.io/admission"}


def stored(body, owner=None, **spec):
    body = deepcopy(body)
    body["metadata"] |= {"namespace": "ml", "uid": f"{body['kind']}-{body['metadata']['name']}"}
    if owner:
        reference = {key: owner["metadata"][key] for key in ("name", "uid")}
        body["metadata"]["ownerReferences"] = [reference | {"kind": owner["kind"], "controller": True}]
    body["spec"] |= spec
    return body


def workload(owner, **status):
    return stored(jobs.workload("w"), owner) | {"status": status}


def template(scheduler):
    return {"spec": jobs.pod_spec(1, schedulerName=scheduler)}


JOB, RUNNING = stored(jobs.job("j")), stored(jobs.job("j"), suspend=False)
PLAIN = stored(jobs.job("j"), template=template(STOCK))
SENT = stored(PLAIN, managedBy=MULTIKUEUE)
JOB_SET, TRAIN_JOB = stored(job_kinds.job_set()), stored(job_kinds.train_job())
DONE = JOB | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
SERVER = stored(serving.stateful_set("s", 1))
PLAIN_SERVER = stored(SERVER, template=template(STOCK))
NIGHTLY = stored(
    {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": "c"},
        "spec": {"jobTemplate": {"spec": JOB["spec"]}},
    }
)


def pod(owner=None, name="p", **spec):
    return stored(jobs.pod(name), owner, **spec)


# The objects; then what is changed, a word of each finding, and the kinds of the copies.
CASES = {
    "a job that waits for another scheduler": ([PLAIN, workload(PLAIN)], ["resume Job ml/j"], [], []),
    "one that waits for bayplan": ([JOB, workload(JOB)], [], ["create it again"], ["Job"]),
    "one that bayplan never saw": ([PLAIN], [], ["has no Workload"], []),
    "one that has finished": ([DONE], [], [], []),
    "one that runs": ([RUNNING, pod(RUNNING, nodeName="n1")], [], ["runs on"], []),
    "half a gang": ([RUNNING, pod(RUNNING, nodeName="n1"), pod(RUNNING, "q")], [], ["start over"], ["Job"]),
    "a JobSet, and not its Job": ([JOB_SET, stored(JOB, JOB_SET)], [], ["create it again"], ["JobSet"]),
    "a TrainJob whose runtime names bayplan": ([TRAIN_JOB, workload(TRAIN_JOB)], [], ["its runtime"], []),
    "a job that waits for MultiKueue": ([SENT, workload(SENT)], [], ["managedBy"], ["Job"]),
    "one that MultiKueue has sent": ([SENT, workload(SENT, admission={"a": 1})], [], ["another cluster"], []),
    "a pod that Kueue gated": (
        [pod(schedulerName=STOCK, schedulingGates=[GATE])],
        ["lift Kueue's gates from Pod ml/p"],
        [],
        [],
    ),
    "a pod with someone else's gate": ([pod(schedulerName=STOCK, schedulingGates=[{"name": "x"}])], [], [], []),
    "a routed pod of a StatefulSet": (
        [PLAIN_SERVER, pod(PLAIN_SERVER)],
        ["delete Pod ml/p, for its owner to make again"],
        [],
        [],
    ),
    "a StatefulSet that names bayplan": ([SERVER, pod(SERVER)], [], ["its template"], []),
    "a CronJob that names bayplan": ([NIGHTLY], [], ["its template"], []),
    "a pod of an unknown owner": ([pod(JOB)], [], ["delete it"], []),
}


@pytest.mark.parametrize(("objects", "changed", "said", "copied"), CASES.values(), ids=CASES)
def test_what_becomes_of_work(objects, changed, said, copied):
    work, changes = Work(objects, {"bayplan"}, released=True), Changes(None, print, real=False)
    asyncio.run(work.release(changes))
    assert changes.made == changed
    assert all(word in finding.message for word, finding in zip(said, work.findings, strict=True))
    assert [copy["kind"] for copy in work.replacements] == copied
    for copy in work.replacements:
        assert not any(word in str(copy) for word in ("'bayplan'", MULTIKUEUE, "'suspend': True", "'uid'"))


@pytest.mark.parametrize(("released", "active"), [(False, True), (True, False)], ids=["for Kueue", "deactivated"])
def test_a_copy_of_a_job_that_must_not_start_stays_suspended(released, active):
    work = Work([JOB, stored(jobs.workload("w"), JOB, active=active)], {"bayplan"}, released=released)
    assert [copy["spec"]["suspend"] for copy in work.replacements] == [True]
