import pytest

import bayplan
from bayplan.controllers.explain.wording import sentence
from bayplan.model.refusals import Code, Refusal
from tests.support.queues import manifest
from tests.support.scenes import flavor, job, node, pod, priorities, queue

CLUSTER = [node("n1"), flavor(), *priorities(5), *queue(preemption={"withinClusterQueue": "LowerPriority"})]


@pytest.mark.parametrize(
    ("running", "asked", "verdict", "start"),
    [
        pytest.param(
            job("old", 4, limit=7260), job("new", 8, at=1), "not now",
            "It should start in about 2h, behind default/old.", id="behind a job with a time limit",
        ),
        pytest.param(
            job("old", 4), job("new", 8, at=1), "not now",
            "Its start is unknown, because default/old has no time limit.", id="behind a job with none",
        ),
        pytest.param(
            job("old", 4), job("new", 9, at=1), "never", "It can never start as things are set up.", id="too large"
        ),
    ],
)  # fmt: skip
def test_forecasts(running, asked, verdict, start):
    (item,) = bayplan.explain([*CLUSTER, running, asked], at="1m").items
    assert (item.name, item.verdict, item.start.message) == ("new", verdict, start)


def test_a_job_that_is_not_submitted_yet_is_told_whom_it_would_evict():
    dump = bayplan.simulate([*CLUSTER, job("old", 4)], objects=True).snapshots[0].objects
    (item,) = bayplan.explain([*dump, job("new", 8, priority=5)]).items
    assert (item.start.when, item.start.evicts) == ("now", ("default/old",))
    (reason,) = item.reasons
    assert (reason.layer, reason.lasting) == ("nodes", False)
    assert reason.message == "flavor any: needs 8 GPUs on one node; the most free is 4, on n1"


@pytest.mark.parametrize("name", ["job/a", "Job/a", "jobs/a", "job.batch/a", "jobs.v1.batch/a", "po/a", "pods/a"])
def test_kinds_are_spelt_as_for_kubectl(name):
    (item,) = bayplan.explain([*CLUSTER, job("a"), job("b"), pod("a")], name=name).items
    assert (item.kind, item.name, item.verdict) == ("Pod" if name[0] == "p" else "Job", "a", "fits")


def test_a_workload_stands_for_its_job():
    dump = bayplan.simulate([*CLUSTER, job("a", 9)], objects=True).snapshots[0].objects
    name = next(body["metadata"]["name"] for body in dump if body["kind"] == "Workload")
    for kind in ("wl", "workloads.kueue.x-k8s.io"):
        assert [item.name for item in bayplan.explain(dump, name=f"{kind}/{name}").items] == ["a"]


@pytest.mark.parametrize(("at", "verdict"), [("5s", "running"), ("1m", "finished")])
def test_a_job_that_does_not_wait(at, verdict):
    (item,) = bayplan.explain([*CLUSTER, job("a", runs=10)], name="job/a", at=at).items
    assert item.verdict == verdict


@pytest.mark.parametrize(
    ("name", "namespace", "said"),
    [
        ("job/trian", None, "there is no Job trian; did you mean train?"),
        ("job/train", "ml", "there is no Job train in the namespace ml; there is one in default"),
        ("train", None, "'train': give job/NAME, pod/NAME or workload/NAME, and the namespace with -n"),
    ],
)
def test_a_name_that_finds_nothing(name, namespace, said):
    with pytest.raises(bayplan.InputError) as error:
        bayplan.explain([*CLUSTER, job("train")], name=name, namespace=namespace)
    assert str(error.value) == said


def test_a_job_that_has_not_arrived_yet():
    with pytest.raises(bayplan.InputError, match="there is no Job a yet; it is submitted at 1m30s"):
        bayplan.explain([*CLUSTER, job("a", at=90)], name="job/a", at="1m")


def test_a_job_that_has_quota_and_waits_for_a_check_is_not_called_running():
    check = manifest("AdmissionCheck", name="budget", controllerName="example.com/budget")
    checked = queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bayplan.sim.checks._pending", lambda _: False)  # the check never answers
        dump = bayplan.simulate([node("n1"), flavor(), check, *checked, job("j")], objects=True).snapshots[0].objects
    (item,) = bayplan.explain(list(dump), name="job/j").items
    assert (item.verdict, item.start.when) == ("not now", "unknown")
    assert [(each.code, each.message.split(":")[0]) for each in item.reasons] == [
        ("AdmissionCheck", "budget is Pending")
    ]


def test_a_backoff_with_no_counted_try_names_none():
    assert sentence(Refusal(Code.BACKOFF, "noon")) == "it could not start, and backs off until noon"
