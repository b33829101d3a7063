"""PodGroups in the commands, the reports and the dashboard, and what is said of objects that are not honoured."""

import asyncio

import pytest

import bayplan
from bayplan.controllers.explain.namespace_reports import NamespaceReports
from bayplan.controllers.explain.row_types import State
from bayplan.controllers.explain.steps import finish
from bayplan.frontends.podgroups.coscheduling import POD_GROUP, phase_of
from bayplan.jobs.names import subject_named
from bayplan.model.settings import Settings
from bayplan.namespaced import answers
from bayplan.sim.survey import Survey
from tests.support.dashboard import ask, stopped
from tests.support.job_kinds import PYTORCH_JOB, manifest, template
from tests.support.pod_groups import LABEL, grouped_job, members, pod_group
from tests.support.scenes import Scene, explained, job, node, pod, priorities, scenario

CLUSTER = [
    *(node(f"n{number}") for number in range(3)),
    *(pod_group(name, 2) for name in ("runs", "waits", "short", "empty")),
    grouped_job("runs", runs=100, activeDeadlineSeconds=100),
    grouped_job("waits", at=1),
    *members("short", 1, at=1),
]


def test_jobs_lists_each_group_once():
    rows = Survey(scenario(CLUSTER), Settings(), at=10_000).jobs(None, None, set(State))
    assert {row.name: (row.kind, row.state, row.reasons and row.reasons[0].code) for row in rows} == {
        "runs": ("PodGroup", State.ADMITTED, ()),
        "waits": ("PodGroup", State.PENDING, "GangDoesNotFit"),
        "short": ("PodGroup", State.PENDING, "GangIncomplete"),
        "empty": ("PodGroup", State.PENDING, "GangIncomplete"),
    }


def test_explain_takes_a_groups_name_and_forecasts_its_start():
    def about(name):
        return bayplan.explain(CLUSTER, name=f"podgroup/{name}", at="10s").items

    assert [(item.verdict, item.start.in_seconds) for item in about("waits")] == [("not now", 90)] * 2
    assert [(item.verdict, len(item.feasible_nodes)) for item in about("runs")] == [("running", 2)]


def test_the_dashboard_and_the_namespaces_report_have_a_row_for_each_group():
    controller = stopped(CLUSTER, 10)
    rows = {row["name"]: (row["kind"], row["pods"]) for row in ask(controller, "waiting")["items"]}
    assert rows == {"waits": ("PodGroup", 2), "short": ("PodGroup", 1), "empty": ("PodGroup", 0)}
    report = finish(NamespaceReports(controller).steps())["default"]
    assert {(row.kind, row.name) for row in report.unlisted} == {("PodGroup", name) for name in (*rows, "runs")}


@pytest.mark.parametrize(
    ("counts", "phase"),
    [
        ((1, 0, 0, 0), "Pending"),
        ((2, 1, 0, 0), "Scheduling"),
        ((2, 1, 1, 0), "Running"),
        ((2, 1, 0, 1), "Failed"),
        ((3, 0, 2, 1), "Finished"),
    ],
)
def test_the_phase_for_a_minimum_of_two(counts, phase):
    assert phase_of(2, *counts) == phase


def test_a_status_that_another_controller_changes_is_not_fought_over():
    scene = Scene([node("n"), pod_group("g", 1), *members("g", 1)]).at(1)
    assert scene.status(POD_GROUP, "g") == {"phase": "Running", "running": 1}
    scene.store.patch(POD_GROUP, "default/g", {"status": {"running": 5}})
    assert scene.at(2).status(POD_GROUP, "g")["running"] == 5


def test_a_replica_set_makes_its_pods():
    template = grouped_job("g")["spec"]["template"]
    replicas = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "r"}}
    objects = [node("a"), node("b"), pod_group("g", 2), replicas | {"spec": {"replicas": 3, "template": template}}]
    assert [each["metadata"]["labels"][LABEL] for each in Scene(objects).at(1).live_pods()] == ["g", "g"]


@pytest.mark.parametrize(("policy", "running"), [({"gang": {}}, {}), ({"basic": {}}, {"j": 1})])
def test_a_job_that_asks_for_a_gang_gets_a_pod_group(policy, running):
    asking = job("j", 8, 2, queue=None)
    asking["spec"]["scheduling"] = {"schedulingPolicy": policy}
    assert Scene([node("n"), asking]).at(1).running() == running


def test_other_plugins_objects_are_named_as_not_honoured():
    quota = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "ElasticQuota", "metadata": {"name": "q"}}
    _, tolerant = priorities(1)
    tolerant["metadata"]["annotations"] = {"preemption-toleration.scheduling.x-k8s.io/toleration-seconds": "-1"}
    notes = " ".join(bayplan.simulate([node("n"), quota, tolerant]).notes)
    assert "the kind ElasticQuota of scheduling.x-k8s.io is not honoured" in notes
    assert "PriorityClass p1: its preemption-toleration annotations are not honoured" in notes


def test_explain_keeps_the_room_of_a_half_bound_gang_for_it():
    pods = members("g", 2)
    pods[0]["spec"]["nodeName"], pods[0]["status"] = "a", {"phase": "Running"}
    items = explained([node("a"), node("b"), pod("other", 8), pod_group("g", 2), *pods])
    assert (items["g-1"].verdict, items["other"].verdict) == ("fits", "not now")


def test_a_researcher_asks_about_a_group_through_the_namespaces_report():
    class OwnNamespace:
        name = "default"

        async def report(self):
            return finish(NamespaceReports(stopped(CLUSTER, 10)).steps())[self.name]

    def about(name):
        return asyncio.run(answers.explain(OwnNamespace(), subject_named(f"pg/{name}", groups=True)))[0]

    assert (about("waits").reasons[0].code, about("runs").verdict) == ("GangDoesNotFit", "running")
    with pytest.raises(bayplan.InputError, match="has no PodGroup absent that waits or runs"):
        about("absent")


def test_a_report_has_one_row_for_a_group_through_its_eviction_and_its_waves():
    waves = grouped_job("waves", 4, at=1000)
    waves["spec"]["completions"] = 6
    waves["spec"]["template"]["metadata"]["annotations"] = {"bayplan.dev/run-for": "10s"}
    objects = [
        *(node(f"n{number}") for number in range(2)),
        *priorities(100),
        *(pod_group(name, 2) for name in ("low", "high", "waves", "again")),
        pod_group("big", 3),
        grouped_job("low", runs=100),
        grouped_job("high", at=10, runs=20, priority=100),
        waves,
        *members("big", 3),
        *members("again", 2, at=2000, runs=5),
        *members("again", 2, first=2, at=3000, runs=5),
    ]
    report = bayplan.simulate(objects)
    assert {job.kind for job in report.jobs} == {"PodGroup"}
    assert [(j.name, j.state, j.pods, j.gpus, j.submitted, j.run_time, j.evictions) for j in report.jobs] == [
        ("big", "never", 3, 24, 0, None, 0),
        ("low", "finished", 2, 16, 0, 100, 1),
        ("high", "finished", 2, 16, 10, 20, 0),
        ("waves", "finished", 2, 8, 1000, 30, 0),
        ("again", "finished", 2, 16, 2000, 5, 0),
        ("again", "finished", 2, 16, 3000, 5, 0),
    ]
    assert report.jobs[0].reasons


def test_an_operators_gang_starts_over_after_an_eviction():
    worker = template() | {"metadata": {"labels": {LABEL: "low"}}}
    spec = {"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": worker}}}
    low = manifest(PYTORCH_JOB, "low", spec, queue=None, run_for="100s")
    high = grouped_job("high", pods=1, at=10, runs=20, priority=100)
    report = bayplan.simulate([node("n"), *priorities(100), pod_group("low", 2), pod_group("high", 1), low, high])
    assert [(job.name, job.ended, job.evictions) for job in report.jobs] == [("low", 130, 1), ("high", 30, 0)]
