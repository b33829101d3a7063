import pytest

from bayplan.frontends.kueue.conversion import convert
from tests.support.queues import V1BETA1, V1BETA2

DOMAINS = [{"values": ["b1", "rack-1"], "count": 2}, {"values": ["b1", "rack-2"], "count": 3}]


def assigned(**assignment):
    return {"admission": {"podSetAssignments": [{"topologyAssignment": {"levels": ["block", "rack"], **assignment}}]}}


OLD = {
    "ClusterQueue": {"spec": {"cohort": "all"}},
    "LocalQueue": {"status": {"flavorUsage": [{"name": "a"}]}},
    "MultiKueueCluster": {"spec": {"clusterProfileRef": {"name": "east"}}},
    "Workload": {
        "spec": {"priorityClassName": "high", "priorityClassSource": "scheduling.k8s.io/priorityclass"},
        "status": {"accumulatedPastExexcutionTimeSeconds": 5, **assigned(domains=DOMAINS)},
    },
}


@pytest.mark.parametrize("kind", OLD)
def test_there_and_back(kind):
    old = {"apiVersion": V1BETA1, "kind": kind, **OLD[kind]}
    new = convert(old, V1BETA2)
    assert all(new[part] != old[part] for part in OLD[kind])
    assert convert(new, V1BETA1) == old


def test_the_prefixes_that_kueue_factors_out_are_put_back():
    levels = [{"universal": "b1"}, {"individual": {"prefix": "rack-", "roots": ["1", "2"]}}]
    columns = {"domainCount": 2, "podCounts": {"individual": [2, 3]}, "valuesPerLevel": levels}
    new = {"apiVersion": V1BETA2, "kind": "Workload", "status": assigned(slices=[columns])}
    assert convert(new, V1BETA1)["status"] == assigned(domains=DOMAINS)
