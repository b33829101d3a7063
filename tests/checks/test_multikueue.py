import json

import pytest

from bayplan.checks.multikueue import copies
from bayplan.checks.multikueue.clusters import check_health, kubeconfig_of
from bayplan.checks.multikueue.decisions import ROUND, Remote, Scene, decide
from bayplan.checks.multikueue.worker import read_kubeconfig
from bayplan.frontends.kueue.check_types import WorkersSpec
from bayplan.jobs.base import MULTIKUEUE
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.model.clock import MINUTE
from bayplan.model.settings import INCREMENTAL, MultiKueue, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import at
from bayplan.objects.errors import InputError
from bayplan.objects.times import parse_time
from tests.support import jobs
from tests.support.checks import true
from tests.support.queues import manifest

NOW = parse_time("2026-01-01T00:00:00Z")
LATER = "2026-01-01T00:00:09Z"


def job(*conditions, status=None, **spec):
    made = jobs.job("train", **{"managedBy": MULTIKUEUE} | spec)
    made["metadata"] |= {"namespace": "ml", "uid": "j"}
    return made | {"status": ({"conditions": true(*conditions)} if conditions else {}) | (status or {})}


def copy(*conditions, count=1, priority=0, **fields):
    made = jobs.workload("job-train-12345")
    made["metadata"] |= {"namespace": "ml", "uid": "w"}
    made["spec"]["podSets"][0]["count"], made["spec"]["priority"] = count, priority
    return made | {"status": {"conditions": true(*conditions, **fields)}}


def workload(*conditions, state="Pending", on=None, owner=("batch/v1", "Job"), others=(), **status):
    made = copy("QuotaReserved", *conditions)
    made["metadata"]["ownerReferences"] = [{"apiVersion": owner[0], "kind": owner[1], "controller": True}]
    checks = [{"name": "check", "state": state, "message": ""}, *others]
    made["status"] |= {"admission": {"clusterQueue": "team"}, "admissionChecks": checks, "clusterName": on, **status}
    return made


def plan(workload, local=None, now=NOW, options=None, **remotes):
    """A worker that is given as None cannot be reached."""
    remotes = {name: each for name, each in ({"east": Remote(), "west": Remote()} | remotes).items() if each}
    entry = at(workload, "status", "admissionChecks", 0)
    kind = copies.job_kind_of(workload) if workload else kinds.JOB
    settings = Settings(multi_kueue=options or MultiKueue())
    return decide(Scene(workload, entry, kind, local or job(), ("east", "west"), remotes, NOW, settings, now))


def steps(plan):
    found = []
    for write in plan.writes:
        if write.worker:
            found.append(f"{write.verb} {write.kind.name} on {write.worker}")
        elif write.kind == kinds.JOB:
            found.append(f"show {write.fields['status'].get('active') or 0} active")
        else:
            status = write.fields["status"]
            if (state := at(status, "admissionChecks", 0, "state")) not in (None, "Pending"):
                found.append(state)
            if "clusterName" in status:
                found.append(f"choose {status['clusterName']}")
    return found


STARTED = job(suspend=False, status={"active": 1})
RUNNING = Remote(copy("Admitted"), STARTED)
ON_EAST = workload("Admitted", state="Ready", on="east")
REQUEUED = ["Retry", "choose None"]
CASES = {
    "it is offered to all": (plan(workload()), ["create Workload on east", "create Workload on west"]),
    "one worker lacks the kind": (plan(workload(), east=Remote(problem="no CRD")), ["create Workload on west"]),
    "another check is not ready": (plan(workload(others=[{"name": "budget", "state": "Pending"}])), []),
    "its priority was changed": (
        plan(workload(), east=Remote(copy(priority=5)), west=Remote(copy())),
        ["update Workload on east"],
    ),
    "a copy has an old size": (
        plan(workload(), east=Remote(copy("Admitted", count=9)), west=Remote(copy())),
        ["delete Workload on east"],
    ),
    "both admit it": (
        plan(workload(), east=Remote(copy("Admitted", lastTransitionTime=LATER)), west=Remote(copy("Admitted"))),
        ["choose west"],
    ),
    "the choice is stored": (
        plan(workload(on="west"), east=Remote(copy("Admitted")), west=Remote(copy("Admitted"))),
        ["delete Workload on east", "create Job on west"],
    ),
    "an earlier run is still there": (
        plan(workload(), east=RUNNING, west=Remote(copy("Admitted"))),
        ["delete Job on east"],
    ),
    "the job is there, and is suspended here": (plan(workload(on="east"), east=RUNNING), ["Ready"]),
    "it runs": (plan(ON_EAST, job(suspend=False), east=RUNNING), ["Ready", "show 1 active"]),
    "the worker evicts it": (plan(ON_EAST, east=Remote(copy("Admitted", "Evicted"), STARTED)), REQUEUED),
    "someone deletes it on the worker": (plan(ON_EAST, east=Remote(copy("Admitted"))), REQUEUED),
    "the worker finds it out of sync": (
        plan(ON_EAST, east=Remote(copy("Finished", reason="OutOfSync"), STARTED)),
        REQUEUED,
    ),
    "the worker takes it back before it starts": (plan(workload(on="east"), east=Remote(copy())), ["choose None"]),
    "the worker is away for a while": (plan(ON_EAST, east=None, now=NOW + 14 * MINUTE), []),
    "the worker is lost": (plan(ON_EAST, east=None, now=NOW + 15 * MINUTE), REQUEUED),
    "it is evicted here": (plan(workload("Evicted", on="east"), STARTED, east=RUNNING), ["delete Job on east"]),
    "it was evicted here, and has stopped": (
        plan(workload("Evicted", on="east"), STARTED),
        ["show 0 active", "choose None"],
    ),
    "it ended as it was evicted": (
        plan(workload("Evicted", on="east"), STARTED, east=Remote(None, job("Complete"))),
        ["show 0 active"],
    ),
    "it is an orphan": (
        plan(None, east=RUNNING, west=Remote(copy())),
        ["delete Job on east", "delete Workload on west"],
    ),
    "it is not managed by MultiKueue": (plan(workload(), job(managedBy="")), ["Rejected"]),
    "its kind has no managedBy": (plan(workload(owner=("v1", "Pod"))), ["Rejected"]),
    "an outside dispatcher names a worker": (
        plan(workload(nominatedClusterNames=["west"]), options=MultiKueue(dispatcher="example.com/own")),
        ["create Workload on west"],
    ),
}


@pytest.mark.parametrize(("found", "expected"), CASES.values(), ids=CASES)
def test_the_next_steps(found, expected):
    assert steps(found) == expected


def test_workers_take_turns_to_preempt():
    first, later = copy("BlockedOnPreemptionGates"), copy("BlockedOnPreemptionGates", lastTransitionTime=LATER)
    (opening,) = (write for write in plan(workload(), east=Remote(later), west=Remote(first)).writes if write.worker)
    assert (opening.worker, opening.target["spec"].get("preemptionGates")) == ("west", None)
    waiting = plan(workload(), east=Remote(later), west=Remote(opening.target), now=NOW + MINUTE)
    assert (steps(waiting), waiting.again_at) == ([], NOW + 5 * MINUTE)
    over = plan(workload(), east=Remote(later), west=Remote(opening.target), now=waiting.again_at)
    assert steps(over) == ["update Workload on east"]


def test_the_incremental_dispatcher_widens_its_offer_each_round():
    options = MultiKueue(dispatcher=INCREMENTAL, step_size=1)
    first = plan(workload(), options=options)
    assert (steps(first), first.again_at) == (["create Workload on east"], NOW + ROUND)
    second = plan(workload(), options=options, now=NOW + ROUND, east=Remote(copy()))
    assert (steps(second), second.again_at) == (["create Workload on west"], None)


@pytest.mark.parametrize(
    ("writer", "named", "asked", "expected"),
    [
        ("bayplan", "", "default-scheduler", "bayplan"),
        ("kueue-admission", "", "bayplan", "default-scheduler"),
        ("bayplan", "batch", "bayplan", "batch"),
        ("kueue-admission", "", "volcano", "volcano"),
    ],
)
def test_pods_go_to_the_workers_own_scheduler(writer, named, asked, expected):
    admitted = copy("Admitted")
    admitted["metadata"]["annotations"] = {"bayplan.dev/plan": "{}"} if writer == "bayplan" else {}
    local = job(template={"spec": jobs.pod_spec(1, schedulerName=asked)})
    created = plan(workload(on="east"), local, east=Remote(admitted, scheduler=named)).writes[0].target
    assert created["spec"]["template"]["spec"]["schedulerName"] == expected


def test_kueues_finalizer_does_not_keep_a_copy():
    held = copy()
    held["metadata"]["finalizers"] = ["kueue.x-k8s.io/resource-in-use", "example.com/audit"]
    (write,) = plan(None, east=Remote(held)).writes
    assert (write.verb, write.target["metadata"]["finalizers"]) == ("update", ["example.com/audit"])


@pytest.mark.parametrize("kind", [kind for kind, how in JOB_KINDS.items() if how.managed_by], ids=lambda k: k.name)
def test_any_kind_arrives_suspended_for_the_workers_own_controller(kind):
    how, local = JOB_KINDS[kind], job(suspend=False)
    del local["spec"]["managedBy"]
    for path, value in ((how.managed_by, MULTIKUEUE), (how.suspend, False)):
        parent = local
        for step in path[:-1]:
            parent = parent.setdefault(step, {})
        parent[path[-1]] = value
    made = copies.job_copy(local, kind, workload(), "hub", ("bayplan",), "bayplan")
    assert at(made, *how.suspend) is True
    assert MULTIKUEUE not in json.dumps(made["spec"])
    assert made["metadata"]["labels"]["kueue.x-k8s.io/prebuilt-workload-name"] == "job-train-12345"
    assert copies.job_kind_of(copies.workload_copy(workload(), kind, "hub", (), "bayplan")) == kind


def test_a_second_run_does_not_turn_a_jobs_counters_back():
    local = job(status={"succeeded": 3, "startTime": "2026-01-01T00:00:00Z"})
    status = copies.copied_status(kinds.JOB, local, job(status={"succeeded": 1, "active": 2, "startTime": LATER}))
    assert status == {"succeeded": 3, "active": 2, "startTime": "2026-01-01T00:00:00Z"}


def test_a_job_that_was_bound_to_fail_on_a_lost_worker_fails():
    status = copies.idle_status(kinds.JOB, job("FailureTarget", status={"terminating": 2}), NOW)
    assert (status["terminating"], status["conditions"][-1]["type"]) == (0, "Failed")


def test_a_check_needs_one_active_worker_and_names_what_it_ignores():
    config = WorkersSpec(("east", "west"), "Automated")
    assert check_health(config, {"east": {}}) == (
        False,
        "NoUsableClusters",
        "Missing clusters: west; Inactive clusters: east",
    )
    health = check_health(config, {"east": {"status": {"conditions": true("Active")}}})
    assert health.active
    assert "Automated is not honoured" in health.message


def test_a_cluster_with_no_usable_source_says_why():
    def message(**source):
        return kubeconfig_of(manifest("MultiKueueCluster", clusterSource=source), {}, "own", "").message

    assert "Secret own/east does not exist" in message(kubeConfig={"location": "east"})
    assert "clusterProfileRef is not supported" in message(clusterProfileRef={"name": "east"})


def test_a_path_cannot_leave_its_folder(tmp_path):
    (folder := tmp_path / "kubeconfigs").mkdir()
    (folder / "east").write_text("inside")
    (tmp_path / "private").write_text("outside")
    (folder / "link").symlink_to(tmp_path / "private")
    assert read_kubeconfig(folder / "east", folder) == b"inside"
    for name in ("../private", "link"):
        with pytest.raises(InputError, match="must be under"):
            read_kubeconfig(folder / name, folder)
