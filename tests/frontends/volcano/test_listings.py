"""What the commands and the dashboard's API show, and Volcano's own examples."""

import asyncio
import json
from collections import Counter

import pytest

import bayplan
from bayplan.controllers.explain.namespace_reports import NamespaceReports
from bayplan.controllers.explain.steps import finish
from bayplan.model.settings import Settings
from bayplan.namespaced import answers
from bayplan.objects.documents import read_documents
from bayplan.objects.errors import InputError
from bayplan.sim.explanation import Explainer
from bayplan.sim.scenario import Scenario
from tests.support import scenes, volcano
from tests.support.dashboard import ask, stopped, within
from tests.support.scenes import GPU, explained, node
from tests.support.volcano import job, member, pod_group, queue

CAMPUS = [
    node("n"),
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}},
    queue("lab", capability=8),
    queue("ml", parent="lab", deserved=4, priority=1),
    queue("bio", parent="lab", deserved=4),
    within("ml", job("train", 2, 4, queue="ml", runs=100)),
    within("bio", job("fold", 2, 2, queue="bio", at=20, runs=30)),
    within("bio", job("lost", queue="nowhere")),
]


def saved(folder, objects):
    (path := folder / "input.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def test_a_job_is_one_row_of_the_report(tmp_path):
    rows = {each.name: each for each in bayplan.simulate([saved(tmp_path, CAMPUS)]).jobs}
    assert {
        name: (r.kind, r.queue, r.state, r.pods, r.gpus, r.started, r.ended, r.evictions) for name, r in rows.items()
    } == {
        "train": ("Job", "ml", "finished", 2, 8, 0, 150, 1),
        "fold": ("Job", "bio", "finished", 2, 4, 20, 50, 0),
        "lost": ("Job", "nowhere", "never", 1, 1, None, None, 0),
    }
    assert rows["lost"].reasons[0].message == "Queue nowhere does not exist"


@pytest.mark.parametrize("name", ["vcjob/train", "jobs.batch.volcano.sh/train", "job/train"])
def test_a_job_is_explained_by_its_name(tmp_path, name):
    path = saved(tmp_path, CAMPUS)
    verdicts = [bayplan.explain([path], name=name, at=at).items[0].verdict for at in ("10s", "30s", "200s")]
    assert verdicts == ["running", "not now", "finished"]


def test_the_dashboard_and_a_namespaces_report_show_queues_and_jobs_with_no_pods():
    controller = stopped(CAMPUS, 30)
    rows = {row["name"]: row for row in ask(controller, "queues")["items"]}
    assert [(name, row["depth"], row["pending"], row["admitted"]) for name, row in rows.items()] == [
        ("volcano/root", 0, 1, 1),
        ("default", 1, 0, 0),
        ("lab", 1, 1, 1),
        ("bio", 2, 0, 1),
        ("ml", 2, 1, 0),
    ]
    assert [(each["resource"], each["quota"], each["used"]) for each in rows["bio"]["resources"]] == [(GPU, "4", "4")]
    assert {each["borrowed"] for each in rows["volcano/root"]["resources"]} == {"0"}
    assert [row["name"] for row in ask(controller, "queues", "ml")["items"]] == ["volcano/root", "lab", "ml"]
    waiting = {row["name"]: row for row in ask(controller, "waiting")["items"]}
    assert {name: (row["kind"], row["queue"], row["verdict"]) for name, row in waiting.items()} == {
        "train": ("Job", "ml", "not now"),
        "lost": ("Job", "nowhere", "never"),
    }
    assert [(row["name"], row["priority"]) for row in ask(controller, "waiting", "ml")["items"]] == [("train", 0)]
    states = [ask(controller, "job", job=name)["state"] for name in ("ml/train", "bio/fold", "bio/lost")]
    assert states == ["waiting", "running", "waiting"]
    assert ask(controller, "summary")["waiting"] == 2 and ask(controller, "timeline")
    report = finish(NamespaceReports(controller).steps())["ml"]
    (row,) = report.unlisted
    assert (row.name, row.queue, report.whys[row.waiting.why].reasons[0].code) == ("train", "ml", "QueueMaximum")


def test_explain_knows_who_is_not_enqueued():
    groups = [pod_group("a", 1, 3, queue="q"), pod_group("b", 1, 3, queue="q"), pod_group("podless", 2, 6)]
    items = explained(
        [node("n"), queue("q", capability=4), *groups, member("a-0", "a", nodeName="n"), member("b-0", "b")]
    )
    assert {name: each.reasons[0].code for name, each in items.items()} == {
        "b-0": "QueueMaximum",
        "podless": "MinResources",
    }


def test_on_a_cluster_explain_does_not_play_a_controller_that_is_down(tmp_path):
    cluster, added = saved(tmp_path, [node("n"), job("old"), member("pod", None)]), tmp_path / "added.json"
    added.write_text(json.dumps(job("new")))
    settings = Settings(scheduler_names=("volcano",))
    scenario = Scenario(read_documents([str(added)]), lenient=read_documents([str(cluster)]), settings=settings)
    items = Explainer(scenario, settings, dated=True).everything()
    assert {each.name: "Volcano's controller makes" in str(each.reasons) for each in items} == {
        "old": True,
        "pod": True,
        "new": False,
    }


def test_a_researcher_is_told_of_jobs_with_no_pods():
    class OwnNamespace:
        name = "default"

        async def report(self):
            return finish(NamespaceReports(stopped([node("n"), job("wide", 3, 4)], 10)).steps())[self.name]

        async def all(self, *_):
            return []

    (item,) = asyncio.run(answers.explain(OwnNamespace(), None))
    assert (item.name, item.verdict) == ("wide", "never")
    assert "lower its minAvailable to 2" in str(item.reasons)


def test_a_reports_quotas_are_the_shares_of_the_queues_that_had_work():
    queues = [volcano.queue(name, weight=weight) for name, weight in (("a", 3), ("b", 1), ("idle", 9))]
    labelled = volcano.job("b", 1, 8, queue="b", runs=10)
    labelled["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    report = bayplan.simulate([node("n"), *queues, labelled, volcano.job("a", 1, 4, queue="a", at=10, runs=10)])
    assert {each.name: (each.usage[0].capacity, each.usage[0].borrowed) for each in report.queues} == {
        "a": (6, 0),
        "b": (2, 3),
    }
    assert "the label kueue.x-k8s.io/queue-name has no effect" in report.notes[0]


def test_a_report_keeps_a_queue_apart_from_a_cluster_queue_of_its_name():
    kueues = [scenes.flavor(), *scenes.queue(gpus=2), scenes.job("k", gpus=2)]
    report = bayplan.simulate([node("n"), *kueues, queue("team", deserved=5), job("v", 1, 4, queue="team")], at=1)
    assert {each.name: (each.jobs, each.usage[0].capacity) for each in report.queues} == {
        "team": (1, 2),
        "volcano/team": (1, 5),
    }


@pytest.mark.skipif(not volcano.SOURCE, reason="Volcano's examples are not at hand")
def test_volcanos_examples_run_or_say_why_not(tmp_path):
    nodes, outcomes = saved(tmp_path, volcano.AMPLE_NODES), Counter()
    for path in volcano.examples():
        queues = [each for each in path.parent.glob("queue*.yaml") if each != path]
        try:
            report = bayplan.simulate([nodes, *queues, path])
        except InputError as error:
            outcomes["invalid" if path.parent.name == "invalid_jobs" else "old version"] += 1
            assert path.parent.name == "invalid_jobs" or "apiVersion: must be" in str(error)
            continue
        if waiting := [each for each in report.jobs if each.state != "running"]:
            outcomes[waiting[0].reasons[0].message] += 1
            continue
        skipped = any(note.startswith("skipped") or "is left out" in note for note in report.notes)
        outcomes["runs" if report.jobs else "skipped" if skipped else "queues"] += 1
    pinned = "2 nodes do not match kubernetes.io/hostname=192.168.23.24"
    assert outcomes == {"runs": 24, "queues": 2, "invalid": 3, "old version": 3, "skipped": 8, pinned: 1}
