import copy

import pytest

from bayplan.frontends.kueue.v1beta1 import upgrade
from bayplan.objects.errors import FieldError
from tests.support.queues import V1BETA1, V1BETA2, manifest


def assigned(**assignment):
    return {
        "status": {"admission": {"podSetAssignments": [{"topologyAssignment": {"levels": ["a", "b"], **assignment}}]}}
    }


CONVERTED = {
    "a cohort": ("ClusterQueue", {"spec": {"cohort": "a"}}, {"spec": {"cohortName": "a"}}),
    "plain checks": (
        "ClusterQueue",
        {"spec": {"admissionChecks": ["a"]}},
        {"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]}}},
    ),
    "no checks": ("ClusterQueue", {"spec": {"admissionChecks": []}}, {"spec": {}}),
    "search policies": (
        "ClusterQueue",
        {"spec": {"flavorFungibility": {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}}},
        {"spec": {"flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "MayStopSearch"}}},
    ),
    "a misspelt field survives": ("ClusterQueue", {"spec": {"cohrt": "a"}}, {"spec": {"cohrt": "a"}}),
    "a spec of the wrong type survives": ("ClusterQueue", {"spec": "a"}, {"spec": "a"}),
    "a flavor": ("ResourceFlavor", {}, {}),
    "usage": ("LocalQueue", {"status": {"flavorUsage": [], "flavors": []}}, {"status": {"flavorsUsage": []}}),
    "a workload priority": (
        "Workload",
        {"spec": {"priorityClassName": "a", "priorityClassSource": "kueue.x-k8s.io/workloadpriorityclass"}},
        {"spec": {"priorityClassRef": {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "a"}}},
    ),
    "a pod priority": (
        "Workload",
        {"spec": {"priorityClassName": "a", "priorityClassSource": "scheduling.k8s.io/priorityclass"}},
        {"spec": {"priorityClassRef": {"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "a"}}},
    ),
    "no priority class": ("Workload", {"spec": {"priority": 0, "priorityClassSource": ""}}, {"spec": {"priority": 0}}),
    "time run": (
        "Workload",
        {"status": {"accumulatedPastExexcutionTimeSeconds": 9}},
        {"status": {"accumulatedPastExecutionTimeSeconds": 9}},
    ),
    "topology domains": (
        "Workload",
        assigned(domains=[{"values": ["r", "n1"], "count": 1}, {"values": ["r", "n2"], "count": 2}]),
        assigned(
            slices=[
                {
                    "domainCount": 2,
                    "podCounts": {"individual": [1, 2]},
                    "valuesPerLevel": [{"universal": "r"}, {"individual": {"roots": ["n1", "n2"]}}],
                }
            ]
        ),
    ),
}


@pytest.mark.parametrize(("kind", "old", "new"), CONVERTED.values(), ids=CONVERTED)
def test_converted(kind, old, new):
    body = {"apiVersion": V1BETA1, "kind": kind, **old}
    before = copy.deepcopy(body)
    assert upgrade(body) == {"apiVersion": V1BETA2, "kind": kind, **new}
    assert body == before


@pytest.mark.parametrize(
    "body",
    [
        manifest("ClusterQueue", cohortName="a"),
        manifest("MultiKueueConfig", V1BETA1),
        manifest("Workload", "other.io/v1"),
    ],
)
def test_other_objects_pass_through(body):
    assert upgrade(body) is body


REFUSED = {
    "a new field in an old queue": (
        manifest("ClusterQueue", V1BETA1, cohortName="a"),
        "spec.cohortName: this is a v1beta2 spelling, but the apiVersion is v1beta1: write spec.cohort",
    ),
    "a new field in an old workload": (manifest("Workload", V1BETA1, preemptionGates=[]), "has no such field"),
    "an old field in a new workload": (manifest("Workload", priorityClassName="a"), "write spec.priorityClassRef"),
    "old checks in a new queue": (manifest("ClusterQueue", admissionChecks=[]), "write spec.admissionChecksStrategy"),
    "checks that are no list": (manifest("ClusterQueue", V1BETA1, admissionChecks="a"), "must be a list of names"),
    "an unknown priority source": (manifest("Workload", V1BETA1, priorityClassSource="a"), "must be one of"),
    "an unknown version": (manifest("Cohort", "kueue.x-k8s.io/v1alpha1"), "apiVersion: must be"),
}


@pytest.mark.parametrize(("body", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(body, message):
    with pytest.raises(FieldError, match=message):
        upgrade(body)
