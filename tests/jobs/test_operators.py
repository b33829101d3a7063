"""What each kind says of its operator. Recorded labels are from JobSet v0.12.0 and LeaderWorkerSet v0.9.0."""

import msgspec
import pytest

from bayplan.jobs.batch import read_job
from bayplan.jobs.kubeflow import MPI_JOB, PYTORCH_JOB
from bayplan.jobs.leader_worker_set import LeaderGroup, group_labels, read_leader_worker_set
from bayplan.jobs.trainjob import CLUSTER_TRAINING_RUNTIME, read_runtime
from bayplan.objects import kinds
from bayplan.objects.merging import merged
from bayplan.objects.meta import Meta
from tests.jobs.test_custom_kinds import pod_sets, read
from tests.support import job_kinds
from tests.support.job_kinds import after, job_of, leader_worker_set, replicated, template

RESTARTS = {"failurePolicy": {"maxRestarts": 2}}
PIPELINE = [replicated("fetch"), replicated("train", 2, replicas=2, **after(fetch="Complete"))]


def job_set(jobs=PIPELINE, status=None, meta=None, **spec):
    counts = [{"name": name, **each} for name, each in (status or {}).items() if isinstance(each, dict)]
    others = {key: value for key, value in (status or {}).items() if not isinstance(value, dict)}
    spec = {"suspend": False, "replicatedJobs": jobs, **spec}
    meta = {"namespace": "ml", **(meta or {})}
    return read(job_kinds.job_set(), metadata=meta, spec=spec, status={"replicatedJobsStatus": counts, **others})


def forecast(job, related=None):
    """By pod set: the pods that room is kept for, and those that are due."""
    return [each[:2] for each in job.expected(pod_sets(job), related or {})]


@pytest.mark.parametrize(
    ("status", "spec", "expected", "left", "healthy"),
    [
        ({}, {}, [(1, 1), (4, 0)], None, False),
        ({"fetch": {"active": 1, "ready": 1}}, {}, [(1, 1), (4, 0)], None, True),
        ({"fetch": {"ready": 1}}, {}, [(1, 1), (4, 0)], None, False),
        ({"fetch": {"succeeded": 1}}, {}, [(0, 0), (4, 4)], [0, 4], False),
        (
            {"fetch": {"succeeded": 1}, "train": {"succeeded": 1, "active": 1, "ready": 1}},
            {},
            [(0, 0), (2, 2)],
            [0, 2],
            True,
        ),
        ({"fetch": {"succeeded": 1}}, RESTARTS, [(1, 0), (4, 4)], None, False),
        ({"fetch": {"succeeded": 1}, "restartsCountTowardsMax": 2}, RESTARTS, [(0, 0), (4, 4)], [0, 4], False),
        (
            {"fetch": {"succeeded": 1}, "train": {"failed": 1}, "restartsCountTowardsMax": 2},
            RESTARTS,
            [(1, 0), (4, 4)],
            None,
            False,
        ),
        ({}, {"successPolicy": {"operator": "All", "targetReplicatedJobs": ["fetch"]}}, [(1, 1), (0, 0)], None, False),
    ],
    ids=[
        "it starts",
        "the first stage runs",
        "a Job that has worked through a wave has no pods",
        "the first stage is complete",
        "one Job of the second is too",
        "a restart would run it again",
        "no restart is left",
        "the last restart has just been announced",
        "it succeeds before the second stage",
    ],
)
def test_a_job_set_through_its_stages(status, spec, expected, left, healthy):
    job = job_set(status=status, **spec)
    assert (forecast(job), job.pods_left(pod_sets(job)), job.healthy) == (expected, left, healthy)


@pytest.mark.parametrize(
    ("policy", "keeps_quota"),
    [
        (
            {"rules": [{"action": "RestartJobSetAndIgnoreMaxRestarts", "onJobFailureReasons": ["PodFailurePolicy"]}]},
            True,
        ),
        ({"maxRestarts": 1, "rules": [{"action": "FailJobSet", "targetReplicatedJobs": ["fetch"]}]}, True),
        ({"maxRestarts": 1, "rules": [{"action": "RestartJob"}]}, False),
        ({}, False),
    ],
)
def test_which_failure_policies_can_run_a_succeeded_job_again(policy, keeps_quota):
    job = job_set(status={"fetch": {"succeeded": 1}}, failurePolicy={"maxRestarts": 0} | policy)
    assert job.pods_left(pod_sets(job)) == (None if keeps_quota else [0, 4])


def test_stages_are_apart_through_any_chain_that_starts_with_a_completion():
    jobs = [
        replicated("a"),
        replicated("b", **after(a="Complete")),
        replicated("c", **after(b="Ready")),
        replicated("none", replicas=0, **after(c="Complete")),
        replicated("d", **after(none="Complete")),
    ]
    job = job_set(jobs)
    a, b, c, _, d = job.expected(pod_sets(job), {})
    assert (a.apart - {"none"}, b.apart, c.apart - {"none"}, d.apart) == ({"b", "c"}, {"a"}, {"a"}, set())


def test_in_order_each_job_waits_for_all_before_it():
    jobs, order = [replicated(name) for name in "abc"], {"startupPolicyOrder": "InOrder"}
    job = job_set(jobs, {"a": {"active": 1, "ready": 1}}, startupPolicy=order)
    assert job.expected(pod_sets(job), {}) == [(1, 1, set()), (1, 1, set()), (1, 0, set())]


@pytest.mark.parametrize(
    ("status", "attempt", "spec", "expected"),
    [
        ({"succeeded": 3}, "1", {}, (1, 1)),
        ({"failedIndexes": "0,2"}, "1", {}, (2, 2)),
        ({"succeeded": 3}, "1", RESTARTS, (4, 1)),
        ({"succeeded": 3}, "0", {}, (4, 4)),
    ],
    ids=["succeeded", "failed for good", "it may restart", "of the attempt before"],
)
def test_a_job_set_makes_no_pod_for_an_index_that_is_over(status, attempt, spec, expected):
    meta = {"name": "j-work-0", "labels": {"jobset.sigs.k8s.io/restart-attempt": attempt}}
    child = replicated("work", 4)["template"] | {"metadata": meta, "status": status}
    related = {(kinds.JOB, "ml/j-work-0"): read_job(msgspec.json.encode(child))}
    assert forecast(job_set([replicated("work", 4)], {"restarts": 1}, **spec), related) == [expected]


def test_a_job_that_was_admitted_with_fewer_pods_left_has_not_been_resized():
    job = job_set()
    assert not job.resized(pod_sets(job), [0, 4], {})
    assert job_set([replicated("fetch"), replicated("train", 5)]).resized(pod_sets(job), [0, 4], {})


def test_the_labels_of_a_job_sets_pod_are_as_recorded():
    job = job_set([replicated("work", 2, replicas=2)], meta={"name": "excl", "namespace": "jx", "uid": "u"})
    recorded = {
        "global-replicas": "2",
        "group-name": "default",
        "group-replicas": "2",
        "job-global-index": "0",
        "job-group-index": "0",
        "job-index": "0",
        "job-key": "4492fbe44ca465076052651a91b2cc28326181d8",
        "jobset-name": "excl",
        "jobset-uid": "u",
        "replicatedjob-name": "work",
        "replicatedjob-replicas": "2",
        "restart-attempt": "0",
    }
    labels = job.pod_labels(pod_sets(job)[0], 0, {})
    assert {key.removeprefix("jobset.sigs.k8s.io/"): labels[key] for key in labels if "jobset" in key} == recorded
    assert labels["job-name"] == labels["batch.kubernetes.io/job-name"] == "excl-work-0"


@pytest.mark.parametrize(("replicas", "kept"), [(1, True), (2, False)])
def test_a_rule_that_means_something_else_to_each_job_is_left_out_of_the_plan(replicas, kept):
    term = {"labelSelector": {}, "matchLabelKeys": ["job-name"], "topologyKey": "rack"}
    work = replicated("work", 2, replicas=replicas)
    work["template"]["spec"]["template"] = template(affinity={"podAffinity": {job_kinds.REQUIRED: [term]}})
    job = job_set([work])
    assert (b"rack" in job.as_made(pod_sets(job)[0], {})) is kept


def test_a_train_job_has_the_stages_and_the_exclusive_topology_of_its_runtime():
    jobs = [
        replicated("data", step="dataset-initializer"),
        replicated("node", step="trainer", **after(data="Complete")),
    ]
    marks = {"metadata": {"annotations": {job_kinds.EXCLUSIVE: "rack"}}}
    runtime = merged(job_kinds.runtime(jobs=jobs), {"spec": {"template": marks}})
    related = {(CLUSTER_TRAINING_RUNTIME, "torch"): read_runtime(msgspec.json.encode(runtime))}
    status = {"jobsStatus": [{"name": "data", "active": 1, "ready": 1}]}
    job = read(job_kinds.train_job(), spec={"suspend": False}, status=status)
    asked = job.pod_sets(related)
    assert job.expected(asked, related) == [(1, 1, {"node"}), (3, 0, {"data"})]
    assert job.healthy
    assert job.exclusive(asked[1], related).level == "rack"
    assert job.expected(asked, {}) == [(1, 0, set()), (3, 0, set())]


@pytest.mark.parametrize(
    ("counts", "running", "expected", "healthy"),
    [
        ({"Worker": {"active": 2}}, False, [(1, 0), (2, 2)], False),
        ({"Launcher": {}, "Worker": {"active": 2}}, False, [(1, 1), (2, 2)], False),
        ({"Launcher": {"active": 1}, "Worker": {"active": 1, "succeeded": 1}}, True, [(1, 1), (1, 1)], True),
        ({"Launcher": {}, "Worker": {"succeeded": 1}}, False, [(1, 1), (2, 1)], False),
    ],
    ids=["the launcher waits", "its Job is made", "a worker is done", "the counts are from before an eviction"],
)
def test_an_mpi_job(counts, running, expected, healthy):
    status = {"replicaStatuses": counts, "conditions": [{"type": "Running", "status": str(running)}]}
    job = read(job_of(MPI_JOB), spec={"runPolicy": {"suspend": False}}, status=status)
    assert (forecast(job), job.healthy) == (expected, healthy)


@pytest.mark.parametrize(
    ("body", "spec"),
    [
        (job_of(MPI_JOB), {}),
        (job_of(MPI_JOB), {"runLauncherAsWorker": True}),
        (job_of(PYTORCH_JOB), {}),
        (job_kinds.job_set(), {"replicatedJobs": [replicated("a", 3, replicas=2)]}),
        (job_kinds.ray_cluster(), {"workerGroupSpecs": [job_kinds.ray_group(replicas=2, numOfHosts=3)]}),
    ],
)
def test_a_pods_rank_is_read_from_the_labels_that_it_is_given(body, spec):
    job = read(body, spec=spec)
    last = pod_sets(job)[-1]
    ranks = list(range(last.count))
    assert [job.rank_of(Meta(labels=job.pod_labels(last, rank, {})), last) for rank in ranks] == ranks


@pytest.mark.parametrize(
    ("group", "charged", "made"),
    [
        ({"minReplicas": 2}, 2, 2),
        ({"replicas": 1, "minReplicas": 2, "numOfHosts": 2}, 4, 4),
        ({"replicas": 5, "maxReplicas": 3}, 5, 3),
        ({"replicas": 2, "minReplicas": 3, "suspend": True}, 2, 0),
    ],
)
def test_a_ray_group_is_charged_as_kueue_charges_it_and_never_for_less_than_runs(group, charged, made):
    job = read(job_kinds.ray_cluster(), spec={"workerGroupSpecs": [job_kinds.ray_group(**group)]})
    assert (pod_sets(job)[1].count, forecast(job)[1]) == (charged, (made, made))


def test_a_ray_cluster_that_kueue_admitted_below_its_minimum_goes_on():
    def cluster(**group):
        return read(job_kinds.ray_cluster(), spec={"workerGroupSpecs": [job_kinds.ray_group(**group)]})

    asked = pod_sets(cluster(replicas=1))
    assert not cluster(replicas=1, minReplicas=2).resized(asked, [1, 1], {})
    assert cluster(replicas=2).resized(asked, [1, 1], {})


@pytest.mark.parametrize(("ready", "healthy"), [(2, True), (1, False)])
def test_a_ray_cluster_that_has_lost_a_worker_still_says_ready(ready, healthy):
    status = {"state": "ready", "desiredWorkerReplicas": 2, "readyWorkerReplicas": ready}
    assert read(job_kinds.ray_cluster(), spec={"suspend": False}, status=status).healthy is healthy


@pytest.mark.parametrize(("state", "due"), [("Initializing", 0), ("Running", 1)])
def test_a_ray_jobs_submitter_waits_for_its_cluster(state, due):
    assert forecast(read(job_kinds.ray_job(), status={"jobDeploymentStatus": state}))[-1] == (1, due)


@pytest.mark.parametrize("body", [job_kinds.ray_job(), job_kinds.ray_cluster()], ids=["RayJob", "RayCluster"])
def test_only_the_pod_that_clears_redis_cleans_up(body):
    said = [read(body).cleans_up(Meta(labels={"ray.io/node-type": each})) for each in ("redis-cleanup", "head")]
    assert said == [True, False]


def parent(**given):
    body = merged(leader_worker_set("l", **given), {"metadata": {"namespace": "default"}})
    return read_leader_worker_set(msgspec.json.encode(body))


def test_the_keys_of_a_leader_worker_sets_pods_are_as_recorded():
    labels = [group_labels(parent(size=5, subGroupPolicy={"subGroupSize": 2}), 0, index) for index in range(5)]
    first, second = "f967f809b14deb55de300d4bf03104c322af3955", "9ccddc50ec7f42273b0c0207605e9144cbe60ab4"
    assert [each["leaderworkerset.sigs.k8s.io/subgroup-key"] for each in labels] == [first] * 3 + [second] * 2
    assert {each["leaderworkerset.sigs.k8s.io/group-key"] for each in labels} == {
        "9848fff9c14aaddb654c81231cc911ac08d2cc9b"
    }


def test_a_leader_with_one_worker_has_the_first_rank_of_its_own_set():
    found = parent(size=2, leaderTemplate=template())
    pods = [Meta(labels=group_labels(found, 0, index)) for index in (0, 1)]
    assert list(map(LeaderGroup(found, "w", [], "").rank_of, pods, found.pod_sets)) == [0, 0]
