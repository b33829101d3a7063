"""Orders of events that a real cluster shows only now and then: one watch behind another, and a reply that is lost."""

import pytest

from bayplan.frontends.kueue import labels
from bayplan.objects import kinds
from tests.support import jobs
from tests.support.wire import Wire


def test_pods_that_turn_up_after_their_deleted_job_gave_up_its_quota_are_not_bound():
    wire = Wire(jobs.job("first", 2, 2))
    wire.run()
    wire.behind, wire.lose = {kinds.POD, kinds.WORKLOAD}, lambda write: write.kind is kinds.WORKLOAD
    wire.make_pods("first", 2)
    wire.delete(kinds.JOB, "first")
    wire.run()
    assert wire.admitted() == []

    wire.behind.remove(kinds.POD)
    wire.run()
    assert wire.checker.counts["bindings"] == 0


def test_part_of_a_gang_is_not_bound_once_its_job_is_deleted():
    wire = Wire(jobs.job("first", 2, 2))
    wire.run()
    wire.make_pods("first", 1)
    wire.run(1)
    wire.delete(kinds.JOB, "first")
    wire.run()
    assert wire.checker.counts["bindings"] == 0


def queued_pod(name):
    return jobs.pod(name, labels={labels.QUEUE: "team"}, tolerations=jobs.flavor()["spec"]["tolerations"])


@pytest.mark.parametrize(("kind", "make"), [(kinds.JOB, jobs.job), (kinds.POD, queued_pod)], ids=["Job", "pod"])
def test_quota_that_a_deleted_job_may_hold_is_not_given_to_another(kind, make):
    wire = Wire(make("first"), make("second"))
    wire.behind, wire.lose = {kinds.WORKLOAD}, lambda write: "admission" in write.body.get("status", {})
    wire.run()
    assert wire.admitted() == ["first"]

    wire.delete(kind, "first")
    wire.run()
    wire.behind.clear()
    wire.run()
    assert wire.admitted() == ["second"]


def test_a_gang_whose_bindings_are_seen_late_is_bound_once_and_keeps_its_quota():
    wire = Wire(jobs.job("first", 2, 2), jobs.job("second", 2, 2))
    wire.run()
    wire.make_pods("first", 2)
    wire.lose = lambda write: write.subresource == "binding" and wire.behind.add(kinds.POD)
    wire.run()
    pods = wire.controller.registry.pods.values()
    assert [pod.awaits_watch for pod in pods] == [True, True]

    wire.behind.clear()
    wire.run()
    assert all(pod.node and not pod.target for pod in pods)
    assert wire.checker.counts["bindings"] == 2
    assert wire.admitted() == ["first"]
