"""How the time and memory of `bayplan simulate` grow with ten times the nodes and ten times the pods.

    python -m benchmarks.scale --nodes 5000 --pods 50000

Figures are for the whole process, from reading its input to its report. Nodes are of three sizes, in four pools and
three zones, and one in ten is tainted. Pods arrive at once, app by app, 20 to an app, and come in 240 sizes at either
scale. A quarter of the apps select a pool, a fifth keep to one pod a node, and a fifth spread over the zones.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator

from benchmarks.shared import Json, compare, cost_of

GPU, HOST, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODE_SIZES = ((64, 256, 0), (96, 384, 8), (48, 192, 4))  # CPUs, GiB and GPUs
MILLICPUS, GIBIBYTES = range(250, 6001, 250), (1, 2, 4, 8, 16)  # of pods, with a GPU or without
REPLICAS = 20
GROWTH = 10


def node(index: int, rng: random.Random) -> Json:
    cpus, gibibytes, gpus = rng.choice(NODE_SIZES)
    labels = {HOST: f"n{index}", ZONE: f"z{index % 3}", "pool": f"p{index % 4}"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": f"n{index}", "labels": labels},
        "spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}] if index % 10 == 9 else []},
        "status": {"allocatable": {"cpu": str(cpus), "memory": f"{gibibytes}Gi", "pods": "110", GPU: str(gpus)}},
    }


def app_spec(app: int, rng: random.Random) -> Json:
    limits = {"cpu": f"{rng.choice(MILLICPUS)}m", "memory": f"{rng.choice(GIBIBYTES)}Gi"}
    limits |= {GPU: "1"} if rng.random() < 0.25 else {}
    spec: Json = {"containers": [{"name": "main", "image": "job", "resources": {"limits": limits}}]}
    own = {"labelSelector": {"matchLabels": {"app": f"a{app}"}}}
    if app % 4 == 1:
        spec["nodeSelector"] = {"pool": f"p{rng.randrange(4)}"}
    if app % 5 == 2:
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": HOST}]}
        spec["affinity"] = {"podAntiAffinity": apart}
    if app % 5 == 3:
        even = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [own | even]
    return spec


def objects(nodes: int, pods: int) -> Iterator[Json]:
    rng = random.Random(1)
    yield from (node(index, rng) for index in range(nodes))
    for index in range(pods):
        app = index // REPLICAS
        if index % REPLICAS == 0:
            spec = app_spec(app, rng)
        metadata = {"name": f"pod{index}", "labels": {"app": f"a{app}"}}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def measure(nodes: int, pods: int) -> Json:
    cost, printed = cost_of("simulate", objects(nodes, pods))
    running = re.search(r"([\d,]+)\s+(?:still\s+)?running", printed)
    assert running, printed
    return {"nodes": nodes, "pods": pods, "running": int(running[1].replace(",", "")), **cost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000, help="of the smaller run")
    parser.add_argument("--pods", type=int, default=50_000, help="of the smaller run")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="run N rounds and print medians")
    args = parser.parse_args()
    small, large = compare([1, GROWTH], lambda times: measure(times * args.nodes, times * args.pods), args.repeat)
    print(json.dumps({"growth": {key: round(large[key] / small[key], 1) for key in small}}))


if __name__ == "__main__":
    main()
