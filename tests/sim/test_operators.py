"""Jobs whose operators make other pods, at other times, than their templates suggest."""

import json

import pytest

import bayplan
from bayplan.jobs.jobset import JOB_SET
from bayplan.jobs.kubeflow import MPI_JOB, PYTORCH_JOB
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.objects import kinds
from bayplan.objects.merging import merged
from tests.sim.test_job_kinds import PREEMPTING, cluster, lives, of_kind, running, urgent
from tests.support import job_kinds, jobs
from tests.support.job_kinds import EXCLUSIVE, REQUIRED, after, leader_worker_set, manifest, replicated, template

LWS = "leaderworkerset.sigs.k8s.io/"


def job_set(*replicated_jobs, name="j", annotations=None, spec=None, **given):
    made = manifest(JOB_SET, name, {"replicatedJobs": list(replicated_jobs), **(spec or {})}, **given)
    return merged(made, {"metadata": {"annotations": annotations or {}}})


def lasting(run_for, job):
    notes = {"metadata": {"annotations": {"bayplan.dev/run-for": run_for}}}
    return merged(job, {"template": {"spec": {"template": notes}}})


def racks(*sizes):
    """Nodes of one GPU."""
    return [
        merged(jobs.node(f"r{rack}-{index}", 1), {"metadata": {"labels": {"rack": f"r{rack}"}}})
        for rack, size in enumerate(sizes)
        for index in range(size)
    ] + cluster(0, gpus=100)


def at(given, *times):
    return bayplan.simulate(given, at=list(times), objects=True)


def labelled(snapshot, key):
    return sorted(pod["metadata"]["labels"][key] for pod in running(snapshot))


def racks_by(snapshot, key):
    found = {}
    for pod in running(snapshot):
        found.setdefault(pod["metadata"]["labels"][key], []).append(pod["spec"]["nodeName"].partition("-")[0])
    return found


def pipeline(first="40m", **given):
    train = replicated("train", 4, **after(fetch="Complete"))
    return job_set(lasting(first, replicated("fetch")), lasting("1m", train), **given)


def test_a_slow_first_stage_runs_to_its_end_and_no_rival_takes_the_room_of_the_second():
    rival = merged(jobs.job("rival", gpus=1), {"metadata": {"annotations": {"bayplan.dev/submit-at": "1m"}}})
    report = at([*cluster(gpus=9), pipeline(), rival], "39m", "2430s", "1h")
    stages = [labelled(each, "kueue.x-k8s.io/podset") for each in report.snapshots[:2]]
    assert stages == [["fetch"], ["train"] * 4]
    assert lives(report)[0] == ("JobSet", "j", "finished", 41 * 60, 0)


@pytest.mark.parametrize("spec", [{}, {"failurePolicy": {"maxRestarts": 1}}], ids=["plain", "it may restart"])
def test_a_job_set_that_is_evicted_in_its_second_stage_runs_only_that_again(spec):
    report = at([*cluster(gpus=5, preemption=PREEMPTING), pipeline("5s", spec=spec), *urgent()], "35s", "1h")
    assert labelled(report.snapshots[0], "kueue.x-k8s.io/podset") == ["train"] * 4
    assert lives(report)[0] == ("JobSet", "j", "finished", 90, 1)


def test_stages_with_no_time_of_their_own_share_the_jobs():
    job = job_set(replicated("a"), replicated("b", **after(a="Complete")), run_for="1m")
    report = at([*cluster(), job], "29s", "31s", "2m")
    assert [labelled(each, "kueue.x-k8s.io/podset") for each in report.snapshots] == [["a"], ["b"], []]
    assert lives(report) == [("JobSet", "j", "finished", 60, 0)]


def test_a_job_set_ends_with_the_target_of_its_success_policy():
    policy = {"successPolicy": {"operator": "All", "targetReplicatedJobs": ["driver"]}}
    job = job_set(lasting("1m", replicated("driver")), lasting("1h", replicated("workers")), spec=policy)
    assert lives(bayplan.simulate([*cluster(), job])) == [("JobSet", "j", "finished", 60, 0)]


def test_a_stateful_set_whose_pods_take_long_to_be_available_gets_them_all():
    spec = {"replicas": 3, "minReadySeconds": 2400, "template": template()}
    report = at([*cluster(), manifest(kinds.STATEFUL_SET, "model", spec)], "39m", "41m", "3h")
    assert [len(running(each)) for each in report.snapshots] == [1, 2, 3]
    assert [job.evictions for job in report.jobs] == [0]


@pytest.mark.parametrize("queue", ["team", None])
def test_each_job_of_an_exclusive_job_set_has_a_rack_to_itself(queue):
    job = job_set(replicated("w", 2, replicas=2), annotations={EXCLUSIVE: "rack"}, queue=queue)
    (end,) = at([*racks(4, 2), job], "1s").snapshots
    assert sorted(racks_by(end, "job-name").values()) == [["r0", "r0"], ["r1", "r1"]]


def test_an_exclusive_job_set_is_not_admitted_to_too_few_racks():
    job = job_set(replicated("w", 2, replicas=2), annotations={EXCLUSIVE: "rack"})
    (end,) = at([*racks(4, 1, 1), job], "1s").snapshots
    assert (end.running, end.waiting) == (0, 1)


@pytest.mark.parametrize(("sizes", "used"), [((4, 1, 2), [["r0", "r0"], ["r2", "r2"]]), ((4, 1, 1), [])])
def test_rules_that_give_each_job_a_rack_are_planned_as_exclusive_topology_is(sizes, used):
    term = {"labelSelector": {"matchLabels": {"jobset.sigs.k8s.io/jobset-name": "j"}}, "topologyKey": "rack"}
    affinity = {
        "podAffinity": {REQUIRED: [term | {"matchLabelKeys": ["job-name"]}]},
        "podAntiAffinity": {REQUIRED: [term | {"mismatchLabelKeys": ["job-name"]}]},
    }
    work = merged(replicated("w", 2, replicas=2), {"template": {"spec": {"template": template(affinity=affinity)}}})
    (end,) = at([*racks(*sizes), job_set(work)], "1s").snapshots
    assert (end.running, sorted(racks_by(end, "job-name").values())) == (bool(used), used)


@pytest.mark.parametrize(("priority", "pods"), [(None, 1), ("gold", 2)])
def test_exclusive_jobs_share_a_rack_only_across_pod_priorities(priority, pods):
    second = merged(replicated("w"), {"template": {"spec": {"template": {"spec": {"priorityClassName": priority}}}}})
    sets = [
        job_set(each, name=name, annotations={EXCLUSIVE: "rack"})
        for name, each in (("a", replicated("w")), ("b", second))
    ]
    (end,) = at([*racks(4), jobs.pod_priority("gold", 7), *sets], "1s").snapshots
    assert len(running(end)) == pods


def test_an_ordinary_job_set_is_not_admitted_to_the_rack_of_an_exclusive_one():
    first = job_set(replicated("w"), name="first", annotations={EXCLUSIVE: "rack"})
    (end,) = at([*racks(4), first, job_set(replicated("w"), submit_at="1s")], "2s").snapshots
    assert (end.running, end.waiting) == (1, 1)


def test_jobs_that_go_by_a_node_selector_get_the_nodes_that_are_labelled_for_them():
    given, alpha = racks(1, 1, 1), "alpha.jobset.sigs.k8s.io/"
    for index, job in ((1, "default_j-w-1"), (2, "default_j-w-0")):
        marks = {"metadata": {"labels": {f"{alpha}namespaced-job": job}}}
        given[index] = merged(
            given[index], marks | {"spec": {"taints": [{"key": f"{alpha}no-schedule", "effect": "NoSchedule"}]}}
        )
    job = job_set(replicated("w", replicas=2), annotations={EXCLUSIVE: "rack", f"{alpha}node-selector": "true"})
    (end,) = at([*given, job], "1s").snapshots
    assert racks_by(end, "job-name") == {"j-w-0": ["r2"], "j-w-1": ["r1"]}


@pytest.mark.parametrize("leader", [None, template()], ids=["one template", "two"])
def test_each_group_of_an_exclusive_leader_worker_set_has_a_rack_to_itself(leader):
    job = leader_worker_set(replicas=2, size=3, leaderTemplate=leader)
    job = merged(job, {"metadata": {"annotations": {f"{LWS}exclusive-topology": "rack"}}})
    (end,) = at([*racks(2, 6, 3), job], "1s").snapshots
    assert sorted(racks_by(end, f"{LWS}group-index").values()) == [["r1"] * 3, ["r2"] * 3]


@pytest.mark.parametrize("leader", [None, template()], ids=["one template", "two"])
def test_each_subgroup_has_a_rack_and_the_leader_joins_the_first(leader):
    job = leader_worker_set(size=5, leaderTemplate=leader, subGroupPolicy={"subGroupSize": 2})
    job = merged(job, {"metadata": {"annotations": {f"{LWS}subgroup-exclusive-topology": "rack"}}})
    (end,) = at([*racks(1, 2, 3), job], "1s").snapshots
    assert racks_by(end, f"{LWS}subgroup-index") == {"0": ["r2"] * 3, "1": ["r1"] * 2}


def test_a_leader_is_beside_its_first_worker():
    asks = {"kueue.x-k8s.io/podset-required-topology": "pool", "kueue.x-k8s.io/podset-group-name": "g"}
    pod = template() | {"metadata": {"annotations": asks}}
    levels = [{"nodeLabel": each} for each in ("pool", "rack", "kubernetes.io/hostname")]
    topology = manifest(kinds.TOPOLOGY, "t", {"levels": levels}, queue=None)
    given = [merged(each, {"spec": {"topologyName": "t"}}) if each == jobs.flavor() else each for each in racks(2, 2)]
    (end,) = at([topology, *given, leader_worker_set(size=4, leaderTemplate=pod, workerTemplate=pod)], "1s").snapshots
    rack = racks_by(end, f"{LWS}worker-index")
    assert rack["0"] == rack["1"] != rack["2"] == rack["3"]


def with_rule(body, side, labels):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": "rack"}
    text = json.dumps(body).replace(json.dumps(template()), json.dumps(template(affinity={side: {REQUIRED: [term]}})))
    return json.loads(text)


OWN_LABELS = {
    JOB_SET: {"jobset.sigs.k8s.io/jobset-name": "j"},
    MPI_JOB: {"training.kubeflow.org/operator-name": "mpi-operator"},
    PYTORCH_JOB: {"training.kubeflow.org/job-name": "j"},
    RAY_CLUSTER: {"ray.io/cluster": "j"},
}


@pytest.mark.parametrize("kind", OWN_LABELS, ids=lambda kind: kind.name)
@pytest.mark.parametrize(
    ("side", "sizes", "pods"),
    [("podAffinity", (3,), 3), ("podAntiAffinity", (3, 3), 0), ("podAntiAffinity", (1, 1, 3), 3)],
)
def test_a_plan_counts_the_rules_that_select_an_operators_labels(kind, side, sizes, pods):
    (end,) = at([*racks(*sizes), with_rule(job_kinds.job_of(kind), side, OWN_LABELS[kind])], "1s").snapshots
    assert (end.running, len(running(end))) == (bool(pods), pods)


@pytest.mark.parametrize(
    ("group", "pods"),
    [({"minReplicas": 2}, 3), ({"replicas": 9, "maxReplicas": 3}, 4), ({"replicas": 9, "suspend": True}, 1)],
)
def test_a_ray_cluster_needs_nodes_for_the_pods_that_kuberay_makes(group, pods):
    job = merged(job_kinds.ray_cluster(), {"spec": {"workerGroupSpecs": [job_kinds.ray_group(**group)]}})
    report = at([*cluster(gpus=10), job], "2h")
    assert (len(running(report.snapshots[0])), report.jobs[0].evictions) == (pods, 0)


@pytest.mark.parametrize(("gang", "workers", "pods"), [(True, 3, 4), (True, 4, 0), (False, 4, 4)])
def test_kuberay_makes_a_yunikorn_gang_of_a_labelled_cluster(gang, workers, pods):
    marks = {"yunikorn.apache.org/app-id": "app", "ray.io/gang-scheduling-enabled": "true" if gang else None}
    group = job_kinds.ray_group(minReplicas=workers, template=template(schedulerName="yunikorn"))
    spec = {"suspend": False, "workerGroupSpecs": [group]}
    job = merged(job_kinds.ray_cluster(queue=None), {"metadata": {"labels": marks}, "spec": spec})
    (end,) = at([*jobs.nodes(1), job], "1s").snapshots
    assert labelled(end, "applicationId") == ["app"] * pods


@pytest.mark.parametrize("job", [job_kinds.ray_cluster(), job_kinds.ray_job()], ids=["RayCluster", "RayJob"])
def test_rays_older_version_is_read(job):
    (end,) = at([*cluster(), job | {"apiVersion": "ray.io/v1alpha1"}], "1s").snapshots
    assert (len(running(end)), of_kind(end, job["kind"])[0]["apiVersion"]) == (3, "ray.io/v1")
