import json
from pathlib import Path

import pytest

import bayplan
from bayplan.model.quantity import exact
from tests.support import claims
from tests.support.jobs import kueue_configuration
from tests.support.scenes import node

EXAMPLES = Path(__file__).parents[3] / "shared" / "data" / "kueue-examples"
pytestmark = pytest.mark.skipif(not EXAMPLES.is_dir(), reason="Kueue's examples are not at hand")

USUAL_SETUP = "admin/single-clusterqueue-setup.yaml"
# The pod sets of each Workload that a file leads to.
POD_SETS = {
    "jobs/sample-job.yaml": [[("main", 3)]],
    "jobs/sample-cronjob.yaml": [[("main", 3)]],
    "jobs/sample-jobset.yaml": [[("workers", 1), ("driver", 1)]],
    "jobs/sample-mpijob.yaml": [[("launcher", 1), ("worker", 2)]],
    "jobs/sample-pytorchjob.yaml": [[("master", 1), ("worker", 1)]],
    "jobs/sample-tfjob.yaml": [[("ps", 1), ("worker", 2)]],
    "jobs/sample-xgboostjob.yaml": [[("master", 1), ("worker", 2)]],
    "jobs/sample-paddlejob.yaml": [[("worker", 2)]],
    "jobs/sample-jaxjob.yaml": [[("worker", 2)]],
    "jobs/ray-cluster-sample.yaml": [[("head", 1), ("small-group", 1)]],
    "jobs/ray-job-sample.yaml": [[("head", 1), ("small-group", 1), ("submitter", 1)]],
    "jobs/ray-job-autoscaling-sample.yaml": [[("head", 1), ("small-group", 1), ("submitter", 1)]],
    "jobs/ray-service-sample.yaml": [[("head", 1), ("small-group", 1)]],
    "jobs/sample-sparkapplication.yaml": [[("driver", 1), ("executor", 2)]],
    "appwrapper/pytorch-sample.yaml": [[(f"sample-appwrapper-pytorch-job-{n}", 1) for n in (0, 1)]],
    "appwrapper/deployment-sample.yaml": [[("sample-appwrapper-deployment-0", 3)]],
    "appwrapper/leaderworkerset-sample.yaml": [[("sample-appwrapper-lws-0", 2), ("sample-appwrapper-lws-1", 3)]],
    "pod-based-workloads/workflow-single-queue.yaml": [[("main", 1)]],
    "pod-based-workloads/workflow-queue-per-template.yaml": [[("main", 1)]],
    "pods-kueue/kueue-pod.yaml": [[("main", 1)]],
    "serving-workloads/sample-deployment.yaml": [[("main", 1)]] * 3,
    "serving-workloads/sample-statefulset.yaml": [[("main", 3)]],
    "serving-workloads/sample-leaderworkerset.yaml": [[("leader", 1), ("worker", 2)]] * 2,
}


def workloads(*names):
    (end,) = bayplan.simulate([EXAMPLES / name for name in names], objects=True).snapshots
    return [each for each in end.objects if each["kind"] == "Workload"]


def on_nodes(folder, objects, *names, config=None):
    """The report, and the objects at the end."""
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    (folder / "config.json").write_text(json.dumps(config or kueue_configuration()))
    files = [folder / "cluster.json", *(EXAMPLES / name for name in names)]
    (end,) = bayplan.simulate(files, config=folder / "config.json", objects=True).snapshots
    return {
        kind: [each for each in end.objects if each["kind"] == kind] for kind in ("Pod", "Workload", "ResourceClaim")
    }


@pytest.mark.parametrize("queues", ["sample-queues.yaml", "sample-gpu-queues.yaml"])
@pytest.mark.parametrize(
    ("job", "pods", "racks"), [("required", 10, 1), ("preferred", 40, 2), ("unconstrained", 10, 1)]
)
def test_the_topology_examples_on_the_nodes_of_their_kind_cluster(tmp_path, queues, job, pods, racks):
    def labels(n):
        own = {"node-group": "tas-group", "topology-block": f"b{n // 4 + 1}", "topology-rack": f"r{n // 2 % 2 + 1}"}
        return {f"cloud.provider.com/{key}": value for key, value in own.items()}

    nodes = [node(f"n{n}", 0, cpus=12, **labels(n)) for n in range(8)]
    end = on_nodes(tmp_path, nodes, f"tas/{queues}", f"tas/sample-job-{job}.yaml")
    used = [int(each["spec"]["nodeName"][1:]) for each in end["Pod"]]
    assert (len(used), len({n // 2 for n in used}), len({n // 4 for n in used})) == (pods, racks, 1)
    assert end["Workload"][0]["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"]


def measured(kind, name):
    selector = {"cel": {"expression": f"device.driver == '{claims.DRIVER}'"}}
    return {
        "name": "gpu.memory",
        "sources": [{kind: {"name": name, "driver": claims.DRIVER, "deviceSelector": selector}}],
    }


MEMORY = {"memory": {"value": "80Gi"}}


@pytest.mark.parametrize(
    ("queues", "job", "mapping", "device", "charge"),
    [
        ("queues", "rct-job", {"name": "example.com/gpu"}, {}, "1"),
        ("queues", "extended-resource-job", {"name": "example.com/gpu"}, {}, "1"),
        (
            "counter-queues",
            "counter-job",
            measured("counter", "memory"),
            {"consumesCounters": [{"counterSet": "gpu", "counters": {"memory": {"value": "20Gi"}}}]},
            "20Gi",
        ),
        (
            "capacity-queues",
            "capacity-job",
            measured("capacity", "gpu.example.com/memory"),
            {"allowMultipleAllocations": True, "capacity": MEMORY},
            "4Gi",
        ),
    ],
)
def test_the_device_examples_on_a_node_made_to_match(tmp_path, queues, job, mapping, device, charge):
    objects = [
        node("n", 0),
        claims.device_class(claims.DRIVER, extendedResourceName="example.com/gpu"),
        claims.devices("n", [claims.device("gpu-0", **device)], sharedCounters=[{"name": "gpu", "counters": MEMORY}]),
    ]
    config = kueue_configuration(resources={"deviceClassMappings": [mapping | {"deviceClassNames": [claims.DRIVER]}]})
    end = on_nodes(tmp_path, objects, *(f"dra/sample-dra-{name}.yaml" for name in (queues, job)), config=config)
    usage = end["Workload"][0]["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]
    assert exact(usage[mapping["name"]]) == exact(charge)
    assert ([each["status"]["phase"] for each in end["Pod"]], claims.allocated(end["ResourceClaim"])) == (
        ["Running"],
        ["n/gpu-0"],
    )


def test_every_file_is_read_alone_and_with_each_setup_beside_it():
    for path in sorted(EXAMPLES.rglob("*.yaml")):
        beside = [each for each in path.parent.glob("*.yaml") if each.stem.endswith(("setup", "queues"))]
        for setup in ([], *([each] for each in beside or [EXAMPLES / USUAL_SETUP] if each != path)):
            report = bayplan.simulate([*setup, path])
            assert all(job.state in ("running", "finished") or job.reasons for job in report.jobs), path


@pytest.mark.parametrize("name", POD_SETS)
def test_a_job_has_kueues_pod_sets_and_is_admitted(name):
    for found in (workloads(name), admitted := workloads(USUAL_SETUP, name)):
        assert [[(s["name"], s["count"]) for s in each["spec"]["podSets"]] for each in found] == POD_SETS[name]
    assert all("admission" in each["status"] for each in admitted)


def test_a_pod_group_is_one_workload():
    (group,) = workloads(USUAL_SETUP, "pods-kueue/kueue-pod-group.yaml")
    assert (group["metadata"]["name"], sum(each["count"] for each in group["spec"]["podSets"])) == ("sample-group", 2)
