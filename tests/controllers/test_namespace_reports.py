"""What the scheduler tells each namespace."""

import msgspec

from bayplan.controllers.explain import namespace_reports
from bayplan.controllers.explain.namespace_reports import NamespaceReports
from bayplan.controllers.explain.report_types import NamespaceData
from bayplan.controllers.explain.steps import finish
from bayplan.namespaced.answers import why_of
from bayplan.objects import kinds
from bayplan.objects.meta import Condition
from tests.support.scenes import Scene, flavor, job, node, owner, queue
from tests.support.tenants import hushed


def lab(**spec):
    cluster_queue, local_queue = queue(gpus=8, cohortName="lab", **spec)
    theirs = local_queue | {"metadata": {"name": "team", "namespace": "other"}}
    work = [hushed("other", job("runs", 4, limit=100)), hushed("other", job("big", 8, at=1, limit=50))]
    objects = [node("n"), flavor(), cluster_queue, local_queue, theirs, *queue("apart", 0)[:1], *work]
    scene = Scene([*objects, *(job(name, 4, at=2) for name in "ab"), job("huge", 9, at=3)], hold_after=0).at(10)
    scene.dump()
    controller = scene.simulation.controller
    controller.refresh(controller.engine.view.forecaster(controller.reasons.fronts()).run())
    data = msgspec.json.encode(finish(NamespaceReports(controller).steps())["default"])
    assert b"hush-" not in data
    report = msgspec.json.decode(data, type=NamespaceData)
    return report, {owner(each): report.waiting.get(each["metadata"]["uid"]) for each in scene.all(kinds.WORKLOAD)}


def test_a_namespace_gets_its_queues_positions_remedies_and_forecasts():
    report, waiting = lab()
    assert [(row.kind, row.name) for row in report.queues] == [
        ("Cohort", "lab"),
        ("ClusterQueue", "team"),
        ("LocalQueue", "team"),
    ]
    assert sorted((each.in_queue, each.in_local_queue) for each in waiting.values() if each) == [(1, 0), (2, 1), (3, 2)]
    why = why_of(report, waiting["a"], None)
    assert "reserved for a job of queue team" in why.reasons[0].message
    assert why.reasons[0].remedy == "give it a time limit with which it ends by 2026-01-01T00:01:40Z"
    assert why.start.time == "2026-01-01T00:02:30Z"
    assert why_of(report, waiting["huge"], None).start.when == "never"


def test_the_head_of_a_strict_queue_is_not_named():
    report, waiting = lab(queueingStrategy="StrictFIFO")
    assert why_of(report, waiting["b"], None).reasons[0].message.startswith("a job of queue team is ahead of it")


def test_a_condition_answers_where_the_report_is_stale_or_full(monkeypatch):
    monkeypatch.setattr(namespace_reports, "MOST_ANSWERS", 1)
    report, waiting = lab()
    assert (len(report.whys), waiting["huge"].why, waiting["huge"].in_queue) == (1, None, 3)
    newer = Condition(message="Cordoned: 1 node is cordoned. Its start is unknown.")
    why = why_of(report, waiting["a"], newer)
    assert (why.reasons[0].message, why.start.message) == ("1 node is cordoned", "Its start is unknown.")
    kueues = Condition(reason="Pending", message="couldn't assign flavors to pod set main: insufficient quota")
    assert why_of(NamespaceData(), None, kueues).reasons[0].message == kueues.message
