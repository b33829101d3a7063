from collections import Counter

import pytest

import bayplan
from bayplan.model.quantity import amount
from bayplan.objects import kinds
from bayplan.sandbox.contents import Contents, first_job


@pytest.mark.parametrize(("nodes", "cpu_nodes"), [(1, 0), (7, 0), (16, 0), (101, 0), (1, 1), (16, 4)])
def test_the_quotas_add_up_to_the_nodes_and_the_first_job_runs(nodes, cpu_nodes):
    objects = list(Contents().objects(nodes, taint_gpus=bool(cpu_nodes)))
    spare = Counter()
    for kind, body in objects:
        if kind is kinds.NODE:
            for resource in ("nvidia.com/gpu", "cpu", "memory"):
                size = amount(resource, body["status"]["allocatable"].get(resource, 0))
                spare[body["metadata"]["labels"]["gpu"], resource] += size
        elif kind is kinds.CLUSTER_QUEUE:
            for flavor in body["spec"]["resourceGroups"][0]["flavors"]:
                for quota in flavor["resources"]:
                    spare[flavor["name"], quota["name"]] -= amount(quota["name"], quota["nominalQuota"])
    assert set(spare.values()) == {0}
    report = bayplan.simulate([*(body for _, body in objects), first_job()])
    assert (report.nodes, [job.state for job in report.jobs]) == (nodes + cpu_nodes, ["running"])
    tainted = [body for kind, body in objects if kind is kinds.NODE and "spec" in body]
    assert len(tainted) == (nodes if cpu_nodes else 0)
