from collections import Counter

import pytest

import bayplan
from bayplan.formats import kinds
from bayplan.model.quantity import amount
from bayplan.sandbox.contents import Contents, first_job


@pytest.mark.parametrize("nodes", [1, 7, 16, 101])
def test_the_quotas_add_up_to_the_nodes_and_the_first_job_runs(nodes):
    objects = list(Contents().objects(nodes))
    spare = Counter()
    for kind, body in objects:
        if kind is kinds.NODE:
            for resource in ("nvidia.com/gpu", "cpu", "memory"):
                size = amount(resource, body["status"]["allocatable"][resource])
                spare[body["metadata"]["labels"]["gpu"], resource] += size
        elif kind is kinds.CLUSTER_QUEUE:
            for flavor in body["spec"]["resourceGroups"][0]["flavors"]:
                for quota in flavor["resources"]:
                    spare[flavor["name"], quota["name"]] -= amount(quota["name"], quota["nominalQuota"])
    assert set(spare.values()) == {0}
    report = bayplan.simulate([*(body for _, body in objects), first_job()])
    assert (report.nodes, [job.state for job in report.jobs]) == (nodes, ["running"])
