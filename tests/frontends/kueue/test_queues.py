import json
from pathlib import Path

import pytest

from bayplan.frontends.kueue import queues as readers
from bayplan.frontends.kueue.queues import Parsed
from bayplan.frontends.kueue.v1beta1 import upgrade
from bayplan.model.node import Effect, Taint, Toleration
from bayplan.model.queues import (
    Cohort,
    Flavor,
    FlavorFungibility,
    LocalQueue,
    Preemption,
    PreemptionPolicy,
    Queue,
    Quota,
    ResourceGroup,
    StopPolicy,
)
from bayplan.model.selectors import Operator, Requirement
from bayplan.objects.documents import read_documents
from bayplan.objects.errors import FieldError
from tests.support import queues
from tests.support.queues import cpu_groups, manifest

SHARED = Path(__file__).parents[4] / "shared"
READERS = {
    "ResourceFlavor": readers.read_flavor,
    "Cohort": readers.read_cohort,
    "ClusterQueue": readers.read_cluster_queue,
    "LocalQueue": readers.read_local_queue,
    "WorkloadPriorityClass": readers.read_priority_class,
}


def read(body):
    return READERS[body["kind"]](json.dumps(body).encode())


def queue(**spec):
    return manifest("ClusterQueue", **spec)


def flavor(**spec):
    return manifest("ResourceFlavor", **spec)


READ = {
    "a bare flavor": (flavor(), Flavor("team"), []),
    "a bare queue, which takes from no namespace": (queue(), Queue("team"), []),
    "a queue for every namespace": (queue(namespaceSelector={}), Queue("team", namespaces=()), []),
    "a bare cohort": (manifest("Cohort"), Cohort("team"), []),
    "a weight of nothing": (manifest("Cohort", fairSharing={"weight": 0}), Cohort("team", weight=0), []),
    "a priority class": (queues.PRIORITY_CLASS, -5, []),
    "a dumped queue": (queue() | {"metadata": {"name": "q", "odd": 1}, "status": {"odd": 1}}, Queue("q"), []),
    "a check on a flavor that has gone": (
        queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget", "onFlavors": ["spot"]}]}),
        Queue("team", checks={"budget": ()}),
        ["spec.admissionChecksStrategy.admissionChecks[0].onFlavors[0]"],
    ),
    "a full flavor": (
        queues.FULL_FLAVOR,
        Flavor(
            "team",
            (("example.com/gpu", "a100"), ("pool", "spot")),
            (Taint("spot", "true", Effect.NO_SCHEDULE),),
            (Toleration("gpu", "a100", Effect.NO_EXECUTE),),
            topology="racks",
            toleration_seconds=((Toleration("gpu", "a100", Effect.NO_EXECUTE), 5),),
        ),
        [],
    ),
    "a full cohort, which may lend more than it owns": (
        queues.FULL_COHORT,
        Cohort("team", "company", {("spot", "cpu"): Quota(1500, 2000, 3000)}, 0.5),
        [],
    ),
    "a full local queue": (queues.FULL_LOCAL_QUEUE, LocalQueue("default", "team", "gpus", StopPolicy.HOLD, 3), []),
    "a full queue": (
        queues.FULL_CLUSTER_QUEUE,
        Queue(
            name="team",
            parent="company",
            quotas={("spot", "cpu"): Quota(4000, 500, 1000), ("owned", "cpu"): Quota(4000, 500, 1000)},
            weight=2,
            groups=(ResourceGroup(("cpu",), ("spot", "owned")),),
            namespaces=(Requirement("team", Operator.IN, ("ml",)), Requirement("tier", Operator.NOT_IN, ("test",))),
            strict=True,
            search=FlavorFungibility(stop_at_borrowing=False, stop_at_preempting=False, prefer_preempting=True),
            preemption=Preemption(
                PreemptionPolicy.LOWER_OR_NEWER, PreemptionPolicy.ANY, while_borrowing=True, while_borrowing_up_to=100
            ),
            stop=StopPolicy.DRAIN,
            checks={"budget": (), "provision": ("spot",)},
            by_past_usage=True,
        ),
        ["spec.concurrentAdmissionPolicy"],
    ),
}


@pytest.mark.parametrize(("body", "value", "warned_of"), READ.values(), ids=READ)
def test_read(body, value, warned_of):
    parsed = read(body)
    assert parsed.value == value
    assert [warning.partition(":")[0] for warning in parsed.warnings] == warned_of


@pytest.mark.parametrize(
    ("written", "holding", "warnings"),
    [("off", False, 0), ("false", False, 0), (False, False, 0), ("on", True, 0), ("of", True, 1)],
)
def test_an_annotation_switches_holding_off(written, holding, warnings):
    parsed = read(queue() | {"metadata": {"name": "q", "annotations": {"bayplan.dev/holding": written}}})
    assert (parsed.value.holding, len(parsed.warnings)) == (holding, warnings)


def wide_group(resources, flavors):
    quotas = [{"name": name, "nominalQuota": 1} for name in resources]
    return {"coveredResources": list(resources), "flavors": [{"name": name, "resources": quotas} for name in flavors]}


GROUP = "spec.resourceGroups[0]"
QUOTA = f"{GROUP}.flavors[0].resources[0]"
TAINT = {"key": "spot", "effect": "NoSchedule"}

REFUSED = {
    "no name": (queue(name=""), "metadata.name", "is required"),
    "a misspelt spec": (queue() | {"sepc": {}}, "sepc", "did you mean spec?"),
    "a field indented too little": (queue() | {"cohortName": "a"}, "cohortName", "unknown field"),
    "a misspelt field": (queue(queuingStrategy="x"), "spec.queuingStrategy", "did you mean queueingStrategy?"),
    "a field in the wrong case": (flavor(NODELABELS={}), "spec.NODELABELS", "did you mean nodeLabels?"),
    "a field like no other": (manifest("LocalQueue", zzz=1), "spec.zzz", "clusterQueue, stopPolicy, fairSharing"),
    "a misspelt limit": (queue(resourceGroups=cpu_groups(lendLimit=1)), f"{QUOTA}.lendLimit", "mean lendingLimit?"),
    "a misspelt selector": (
        queue(namespaceSelector={"matchLabel": {}}),
        "spec.namespaceSelector.matchLabel",
        "matchLabels?",
    ),
    "a misspelt taint": (flavor(nodeTaints=[TAINT | {"valu": "a"}]), "spec.nodeTaints[0].valu", "mean value?"),
    "a misspelt choice": (queue(stopPolicy="hold"), "spec.stopPolicy", "one of Hold, HoldAndDrain, None"),
    "a v1beta1 field": (queue(cohort="a"), "spec.cohort", "v1beta1 spelling, but the apiVersion is v1beta2: write"),
    "a v1beta1 choice": (
        queue(flavorFungibility={"whenCanBorrow": "Borrow"}),
        "spec.flavorFungibility.whenCanBorrow",
        "write MayStopSearch",
    ),
    "a name with capitals": (queue(cohortName="Research"), "spec.cohortName", "lower-case"),
    "a name from a block scalar": (manifest("LocalQueue", clusterQueue="a\n"), "spec.clusterQueue", "lower-case"),
    "a negative quota": (queue(resourceGroups=cpu_groups(-1)), f"{QUOTA}.nominalQuota", "negative"),
    "one that would round to 0": (queue(resourceGroups=cpu_groups("-1n")), f"{QUOTA}.nominalQuota", "negative"),
    "a negative limit": (
        queue(cohortName="a", resourceGroups=cpu_groups(borrowingLimit="-1")),
        f"{QUOTA}.borrowingLimit",
        "negative",
    ),
    "gigabytes": (queue(resourceGroups=cpu_groups("4GB")), f"{QUOTA}.nominalQuota", "must be a quantity"),
    "an unquoted fraction": (queue(resourceGroups=cpu_groups(0.5)), f"{QUOTA}.nominalQuota", 'in quotes, "0.5"'),
    "borrowing alone": (queue(resourceGroups=cpu_groups(borrowingLimit=1)), f"{QUOTA}.borrowingLimit", "cohortName"),
    "a root that lends": (
        manifest("Cohort", resourceGroups=cpu_groups(lendingLimit=1)),
        f"{QUOTA}.lendingLimit",
        "parentName",
    ),
    "lending more than it owns": (
        queue(cohortName="a", resourceGroups=cpu_groups(4, lendingLimit=5)),
        f"{QUOTA}.lendingLimit",
        "more than the nominalQuota",
    ),
    "resources out of order": (
        queue(resourceGroups=[wide_group("ab", "f") | {"coveredResources": ["b", "a"]}]),
        f"{GROUP}.flavors[0].resources",
        "in their order: b, a",
    ),
    "a resource in two groups": (
        queue(resourceGroups=[wide_group("a", "f"), wide_group("a", "g")]),
        "spec.resourceGroups[1].coveredResources[0]",
        "twice",
    ),
    "a flavor in two groups": (
        queue(resourceGroups=[wide_group("a", "f"), wide_group("b", "f")]),
        "spec.resourceGroups[1].flavors[0].name",
        "twice",
    ),
    "a bad resource name": (queue(resourceGroups=[wide_group(["a b"], "f")]), f"{GROUP}.coveredResources[0]", "63"),
    "a group with no flavor": (queue(resourceGroups=[wide_group("a", "")]), f"{GROUP}.flavors", ">= 1"),
    "too many pairs": (queue(resourceGroups=[wide_group(*["abcdefghijklmnopqrstuvw"] * 2)]), GROUP, "512"),
    "a negative weight": (queue(fairSharing={"weight": -1}), "spec.fairSharing.weight", "negative"),
    "a vanishing weight": (queue(fairSharing={"weight": "1n"}), "spec.fairSharing.weight", "more than 1n"),
    "a preference with no choice": (
        queue(flavorFungibility={"preference": "BorrowingOverPreemption"}),
        "spec.flavorFungibility.preference",
        "TryNextFlavor",
    ),
    "borrowing by preemption without reclaiming": (
        queue(preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}),
        "spec.preemption.borrowWithinCohort.policy",
        "reclaimWithinCohort",
    ),
    "a selector with no values": (
        queue(namespaceSelector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
        "spec.namespaceSelector.matchExpressions[0].values",
        "must not be empty",
    ),
    "a check listed twice": (
        queue(admissionChecksStrategy={"admissionChecks": [{"name": "a"}] * 2}),
        "spec.admissionChecksStrategy.admissionChecks[1].name",
        "twice",
    ),
    "an unquoted true": (flavor(nodeLabels={"spot": True}), "spec.nodeLabels[...]", "in quotes"),
    "a label with a space": (flavor(nodeLabels={"gpu": "A100 80G"}), "spec.nodeLabels[gpu]", "63"),
    "a topology with no labels": (flavor(topologyName="racks"), "spec.nodeLabels", "topologyName"),
    "a taint with no effect": (flavor(nodeTaints=[{"key": "a"}]), "spec.nodeTaints[0].effect", "is required"),
    "a taint listed twice": (flavor(nodeTaints=[TAINT, TAINT]), "spec.nodeTaints[1]", "twice"),
    "a toleration of nothing": (flavor(tolerations=[{}]), "spec.tolerations[0].operator", "Exists"),
    "seconds without NoExecute": (
        flavor(tolerations=[TAINT | {"tolerationSeconds": 1}]),
        "spec.tolerations[0].effect",
        "NoExecute",
    ),
    "a priority with no value": ({"kind": "WorkloadPriorityClass"}, "value", "is required"),
    "a priority past 32 bits": (queues.PRIORITY_CLASS | {"value": 2**31}, "value", "2147483647"),
}


@pytest.mark.parametrize(("body", "field", "problem"), REFUSED.values(), ids=REFUSED)
def test_refused(body, field, problem):
    with pytest.raises(FieldError) as raised:
        read(body)
    assert raised.value.field == field
    assert problem in raised.value.problem


@pytest.mark.skipif(not SHARED.is_dir(), reason="Kueue's files are not beside the checkout")
def test_kueues_examples_and_recorded_cases_read():
    files = [*(SHARED / "data/kueue-examples").rglob("*.yaml"), SHARED / "data/kueue-live-dump.yaml"]
    bodies = [document.body for document in read_documents(files)]
    for case in (SHARED / "cases/quota").glob("*.json"):
        bodies += json.loads(case.read_bytes())["objects"]
    assert {body["kind"] for body in bodies} >= set(READERS)
    assert all(isinstance(read(upgrade(body)), Parsed) for body in bodies if body["kind"] in READERS)
