import copy
import functools
import random
import re

import pytest

import bayplan
from tests.support.queues import manifest
from tests.support.scenes import GPU, flavor, job, node, pod, priorities, queue, together

CLUSTER = [node("n1"), flavor(), *queue()]
POD_SPEC = ("spec", "template", "spec")
CONTAINER = (*POD_SPEC, "containers", 0)
GONE = object()


def changed(body, path, value):
    body = copy.deepcopy(body)
    holder = functools.reduce(lambda inner, step: inner[step], path[:-1], body)
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return body


@pytest.mark.parametrize(
    ("body", "path", "said"),
    [
        (job("a"), ("spec", "paralelism"), "spec.paralelism: unknown field; did you mean parallelism?"),
        (job("a"), (*POD_SPEC, "nodeselector"), "spec.nodeselector: unknown field; did you mean nodeSelector?"),
        (job("a"), (*CONTAINER, "resource"), "containers[0].resource: unknown field; did you mean resources?"),
        (job("a"), (*CONTAINER, "resources", "limit"), "did you mean limits?"),
        (job("a"), (*CONTAINER, "limits"), "limits: has no effect here; it belongs under resources"),
        (job("a"), ("spec", "nodeSelector"), "it belongs under template.spec"),
        (job("a"), ("metadata", "lables"), "did you mean labels?"),
        (job("a"), ("metadata", "annotations", "bayplan.dev/run_for"), "did you mean bayplan.dev/run-for?"),
        (job("a"), ("metadata", "annotations", "bayplan.dev/submitAt"), "did you mean bayplan.dev/submit-at?"),
        (job("a"), ("metadata", "annotations", "bayplan.dev/duration"), "bayplan.dev/run-for, bayplan.dev/end-at"),
        (job("a"), ("metadata", "labels", "bayplan.dev/run-for"), "it belongs under annotations"),
        (job("a"), ("metadata", "labels", "kueue.x-k8s.io/queuename"), "did you mean kueue.x-k8s.io/queue-name?"),
        (pod("a"), ("spec", "toleration"), "Pod a: spec.toleration: unknown field; did you mean tolerations?"),
        (node("a"), ("status", "allocateable"), "did you mean allocatable?"),
        (node("a"), ("spec", "unschedulabe"), "did you mean unschedulable?"),
        (job("a"), ("spec", "backoffLimit"), "spec.backoffLimit: expected int, got str"),
        (pod("a"), ("status",), "status: expected object, got str"),
    ],
    ids=lambda value: value[-1] if isinstance(value, tuple) else "",
)
def test_a_mistake_is_named_with_its_file_object_and_field(body, path, said):
    with pytest.raises(bayplan.InputError) as error:
        bayplan.simulate([changed(body, path, "1h")])
    assert re.match(f"<object 1>:1: {body['kind']} (default/)?a: ", str(error.value))
    assert said in str(error.value)


@pytest.mark.parametrize(
    "path",
    [
        ("spec", "completionMode"),
        ("spec", "backoffLimitPerIndex"),
        (*POD_SPEC, "hostnameOverride"),
        (*POD_SPEC, "readinessGates"),
        (*POD_SPEC, "ephemeralContainers"),
        (*CONTAINER, "restartPolicyRules"),
        (*CONTAINER, "resizePolicy"),
        ("metadata", "annotations", "example.com/run-for"),
    ],
    ids=lambda path: path[-1],
)
def test_other_and_newer_fields_pass(path):
    assert bayplan.simulate([*CLUSTER, changed(job("a"), path, "x")]).total.started == 1


@pytest.mark.parametrize("kind", ["job", "Jobs", "Job."])
def test_a_misspelt_kind_is_not_skipped(kind):
    with pytest.raises(bayplan.InputError, match=r"kind: unknown kind; did you mean Job\?"):
        bayplan.simulate([*CLUSTER, job("a") | {"kind": kind}])


def test_a_skipped_kind_that_names_a_queue_is_named():
    ray = job("serve") | {"apiVersion": "example.com/v1", "kind": "RayGun"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}
    assert bayplan.simulate([*CLUSTER, ray, secret, job("a") | {"apiVersion": "v1"}]).notes == (
        "skipped objects of kinds that bayplan does not read: 1 Job of v1 (it reads Job of batch/v1), 1 RayGun,"
        " 1 Secret; left out although they name a queue: RayGun serve, Job a",
    )


def busy_cluster():
    """Every kind, with the statuses of a cluster in which one job has been evicted and one is about to be."""

    def other(version, kind, **fields):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, **fields}

    objects = [
        node("n1", taints=[{"key": "spot", "effect": "PreferNoSchedule"}]),
        flavor(),
        manifest("Cohort", name="all"),
        *queue(gpus=6, cohortName="all", preemption={"withinClusterQueue": "LowerPriority"}),
        *priorities(5),
        other("v1", "Namespace"),
        other("v1", "LimitRange", spec={"limits": [{"type": "Container", "default": {"cpu": "1"}}]}),
        other("node.k8s.io/v1", "RuntimeClass", overhead={"podFixed": {"cpu": "1"}}),
        other("policy/v1", "PodDisruptionBudget", spec={"selector": {}}, status={"disruptionsAllowed": 1}),
        job("low", 4, runs=50, limit=500),
        job("high", 4, at=1, runs=20, priority=5, least=1),
        pod("lone", runs=30, activeDeadlineSeconds=60, affinity=together("x", "zone", "podAntiAffinity")),
        pod("vast", 99, ends=40),
    ]
    dump = list(bayplan.simulate(objects, at=5, objects=True).snapshots[0].objects)
    late = job("late", 6, at=30, runs=5, priority=5)
    late["spec"] |= {"backoffLimit": 1, "activeDeadlineSeconds": 99, "manualSelector": False}
    return [*dump, late]


def paths(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, content in inner:
        yield (*path, step)
        yield from paths(content, (*path, step))


def damages(objects):
    wrong = (GONE, "x", "", -1, 10**30, 1.5, True, [], [None], ["x"], {}, {"x": [1]}, "9999-12-31T23:59:59Z")
    return [(index, path, value) for index, body in enumerate(objects) for path in paths(body) for value in wrong]


def refusal(objects, index, path, value):
    damaged = [*objects[:index], changed(objects[index], path, value), *objects[index + 1 :]]
    try:
        bayplan.explain(damaged)
        bayplan.simulate(damaged, objects=True)
    except bayplan.InputError as error:
        return str(error)
    return None


@pytest.mark.slow
def test_a_missing_or_wrongly_typed_field_is_refused_or_harmless():
    objects = busy_cluster()
    said = [refusal(objects, *damage) for damage in random.Random(0).sample(damages(objects), 150)]
    assert 50 < sum(map(bool, said)) < 150
    assert all(message.startswith("<object ") for message in said if message)


def test_a_printed_cluster_is_read_back_as_it_stood():
    states = {each.name: each.state for each in bayplan.simulate(busy_cluster(), at=0).jobs}
    assert states == {"low": "waiting", "high": "running", "lone": "running", "vast": "never"}
    assert bayplan.simulate(busy_cluster(), at=0).total.usage[0].resource == GPU
