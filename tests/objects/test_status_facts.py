"""Facts are stored as data, and those that release f306185 put in messages are still read.

`stored_by_f306185.json` has objects as that release's simulator wrote them.
"""

import json
from pathlib import Path

import msgspec
import pytest

from bayplan.frontends.kueue.plans import plan_digest
from bayplan.frontends.kueue.workload_status import Eviction, StatusEdit
from bayplan.frontends.kueue.workloads import read_workload
from bayplan.model.settings import PodsReady
from bayplan.objects import kinds
from bayplan.objects.bodies import condition
from bayplan.objects.pod_facts import read_pod
from bayplan.objects.status_facts import FACTS, StatusFacts
from bayplan.objects.words import gang_digest
from tests.support import yunikorn
from tests.support.scenes import Scene, flavor, job, node, priorities, queue

OLD = json.loads(Path(__file__).with_name("stored_by_f306185.json").read_text())
PLAN = plan_digest(OLD["admitted"]["metadata"]["annotations"])
EXPECTED = {
    "admitted": StatusFacts(PLAN, 1800),
    "preempted": StatusFacts(PLAN, preemptor="00000000-0000-4000-8000-000000000008"),
    "deactivated": StatusFacts(PLAN, 60, deactivated_because="its time limit of 60 seconds ran out"),
}


def workload(body):
    return read_workload(msgspec.json.encode(body))


def with_conditions(body, conditions):
    return body | {"status": body["status"] | {"conditions": conditions}}


def reworded(body):
    conditions = body["status"]["conditions"]
    return with_conditions(body, [c if c["type"] == FACTS else c | {"message": "Autrement dit"} for c in conditions])


def versions(objects, kind, condition_type, until):
    """Each version that was stored with this condition true."""
    scene, found = Scene(objects), []
    scene.store.listen(lambda each, old, new: found.append(new) if each is kind and new else None)
    scene.at(until)
    return [each for each in found if condition(each, condition_type).get("status") == "True"]


@pytest.mark.parametrize("case", EXPECTED)
def test_a_workload_of_the_last_release_keeps_its_facts(case):
    assert workload(OLD[case]).facts == EXPECTED[case]


def test_the_next_write_stores_old_facts_as_data():
    old = workload(OLD["admitted"])
    status = StatusEdit(old, old.admission.at + 5000).evict(Eviction("Preempted", "", preemptor="u"), PodsReady())
    assert workload(reworded(OLD["admitted"] | {"status": status})).facts == StatusFacts(PLAN, 1800, "u")


@pytest.mark.parametrize(
    ("case", "fields", "shown_by"),
    [
        ("admitted", {"limit": 1800}, "Admitted"),
        ("preempted", {}, "Evicted"),
        ("deactivated", {"limit": 60, "runs": 900}, "Evicted"),
    ],
)
def test_a_workloads_facts_do_not_depend_on_its_messages(case, fields, shown_by):
    cluster = [node("n1"), flavor(), *queue(preemption={"withinClusterQueue": "LowerPriority"}), *priorities(9)]
    rivals = [job("vip", 2, at=10, priority=9)] if case == "preempted" else []
    first = versions([*cluster, job("a", 8, **fields), *rivals], kinds.WORKLOAD, shown_by, 100)[0]
    assert workload(reworded(first)).facts == EXPECTED[case]


@pytest.mark.parametrize(
    "flaw",
    [{"reason": "V2"}, {"message": "{"}, {"message": '{"timeLimitSeconds":-1}'}, {"lastTransitionTime": None}],
    ids=["a later version", "not JSON", "out of range", "older than the reservation"],
)
def test_facts_that_cannot_be_trusted_do_not_count(flaw):
    conditions = OLD["admitted"]["status"]["conditions"]
    noted = conditions[0] | {"type": FACTS, "reason": "V1", "message": '{"plan":"other"}'}
    assert workload(with_conditions(OLD["admitted"], [*conditions, noted])).facts == StatusFacts("other")
    assert workload(with_conditions(OLD["admitted"], [*conditions, noted | flaw])).facts == EXPECTED["admitted"]


@pytest.mark.parametrize("namespace", ["blue", "red"])
def test_a_restart_can_tell_which_gang_a_pod_was_evicted_for(namespace):
    marks = {"task_group_name": "driver", **yunikorn.gang_marks(timeout=600, driver=2)}
    objects = [
        yunikorn.config(yunikorn.leaf("a"), yunikorn.leaf("sure", 4)),
        node("n", cpus=4),
        yunikorn.task("a", "a", cpus=4, namespace=namespace),
        yunikorn.task("b", "sure", at=1, namespace="blue", **marks),
    ]
    for body in (reworded(versions(objects, kinds.POD, "DisruptionTarget", 100)[0]), OLD["pod"]):
        assert read_pod(msgspec.json.encode(body)).evicted == StatusFacts(preemptor=gang_digest("blue/b"))


def test_a_pod_that_another_scheduler_preempted_is_not_taken_for_bayplans_victim():
    assert read_pod(msgspec.json.encode(reworded(OLD["pod"]))).evicted is None
