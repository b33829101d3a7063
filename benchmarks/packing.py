"""How well a scheduler packs GPUs, on Alibaba's production trace "openb".

    .venv/bin/python -m benchmarks.packing FOLDER default kube-scheduler kube-scheduler-packing bayplan

Pods arrive in a seeded shuffle until they ask for all of the cluster's GPUs, and never leave. A share of a GPU is
rounded up to a whole one. bayplan runs in `simulate`, one arrival a second; kube-scheduler on a real API server, as
shipped and with its MostAllocated strategy. $BAYPLAN replaces bayplan's command.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.shared import PODS, Json, compare, run_bayplan
from tests.support.controlplane import ControlPlane, wait_until

GPU = "nvidia.com/gpu"


def rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def write(path: Path, content: Json) -> Path:
    path.write_text(json.dumps(content))
    return path


def gpus(pod: Json) -> int:
    return int(pod["spec"]["containers"][0]["resources"]["limits"].get(GPU, 0))


def trace(folder: Path, name: str, seed: int) -> tuple[list[Json], list[Json], int]:
    nodes, pods, capacity, asked = [], [], 0, 0
    for row in rows(folder / "openb_node_list_gpu_node.csv"):
        size = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", GPU: row["gpu"], "pods": "110"}
        nodes.append(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": row["sn"]},
                "status": {"capacity": size, "allocatable": size},
            }
        )
        capacity += int(row["gpu"])
    shapes = rows(folder / f"openb_pod_list_{name}.csv")
    random.Random(seed).shuffle(shapes)
    for i, row in enumerate(shapes):
        if (asked := asked + int(row["num_gpu"])) > capacity:
            break
        size = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", GPU: row["num_gpu"]}
        metadata = {"name": f"p{i:05}", "annotations": {"bayplan.dev/submit-at": f"{i}s"}}
        spec = {"containers": [{"name": "main", "image": "job", "resources": {"limits": size}}]}
        pods.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    return nodes, pods, capacity


def with_kube_scheduler(nodes: list[Json], pods: list[Json], packing: bool) -> list[Json]:
    with ControlPlane() as plane:
        for node in nodes:
            plane.api("POST", "/api/v1/nodes", node)
        weights = [{"name": GPU, "weight": 5}, {"name": "cpu", "weight": 1}, {"name": "memory", "weight": 1}]
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
            "profiles": [
                {
                    "pluginConfig": [
                        {
                            "name": "NodeResourcesFit",
                            "args": {"scoringStrategy": {"type": "MostAllocated", "resources": weights}},
                        }
                    ]
                }
            ],
        }
        plane.start_scheduler(*([f"--config={write(plane.dir / 'scheduler.json', config)}"] if packing else []))
        time.sleep(3)
        for pod in pods:
            plane.api("POST", PODS, pod)

        def all_tried() -> list[Json]:
            items = plane.api("GET", PODS)["items"]
            return items if all(pod["status"].get("conditions") for pod in items) else []

        return wait_until(all_tried, "kube-scheduler to try every pod", timeout=1800, interval=2)


def with_bayplan(nodes: list[Json], pods: list[Json]) -> list[Json]:
    with tempfile.TemporaryDirectory() as folder:
        file = write(Path(folder) / "input.json", {"apiVersion": "v1", "kind": "List", "items": [*nodes, *pods]})
        printed = run_bayplan("simulate", "-f", file, f"--at={len(pods)}s", "-o", "json")
    return [item for item in json.loads(printed)["items"] if item["kind"] == "Pod"]


def overcommitted(nodes: list[Json], pods: list[Json], bound: dict[str, str]) -> int:
    """How many nodes hold more than they have. The trace gives each resource in one unit."""
    free = {
        node["metadata"]["name"]: Counter({r: int(n.rstrip("mMi")) for r, n in node["status"]["allocatable"].items()})
        for node in nodes
    }
    for pod in pods:
        if where := bound.get(pod["metadata"]["name"]):
            size = pod["spec"]["containers"][0]["resources"]["limits"]
            free[where].subtract({r: int(n.rstrip("mMi")) for r, n in size.items()}, pods=1)
    return sum(min(left.values()) < 0 for left in free.values())


def measure(folder: Path, name: str, who: str, seed: int) -> Json:
    nodes, pods, capacity = trace(folder, name, seed)
    if who == "bayplan":
        result = with_bayplan(nodes, pods)
    else:
        result = with_kube_scheduler(nodes, pods, who.endswith("packing"))
    bound = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in result if pod["spec"].get("nodeName")}
    placed = [gpus(pod) for pod in pods if pod["metadata"]["name"] in bound]
    return {
        "who": who,
        "trace": name,
        "seed": seed,
        "gpus_allocated_percent": round(100 * sum(placed) / capacity, 2),
        "pods": len(pods),
        "pods_placed": len(placed),
        "eight_gpu_pods": sum(gpus(pod) == 8 for pod in pods),
        "eight_gpu_pods_placed": placed.count(8),
        "violations": overcommitted(nodes, pods, bound),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds openb_node_list_gpu_node.csv and openb_pod_list_TRACE.csv")
    parser.add_argument("trace", help="such as default or multigpu50")
    parser.add_argument("who", nargs="+", choices=["bayplan", "kube-scheduler", "kube-scheduler-packing"])
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="run N rounds and print medians")
    args = parser.parse_args()
    compare(args.who, lambda who: measure(args.folder, args.trace, who, args.seed), args.repeat)


if __name__ == "__main__":
    main()
