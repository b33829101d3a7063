"""Plan one large gang on a cluster of blocks, racks and hosts, a third of whose nodes are partly in use.

    python -m benchmarks.racks --nodes 5000 --gang 1024

The time is that of the engine's decision, allocations included. `first` also builds the tree of domains.
"""

import argparse
import json
import random
import statistics
import time

from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.queues import Flavor, LocalQueue, Queue, Quota, ResourceGroup
from bayplan.model.racks import HOSTNAME, Slice, TopologyConstraint
from bayplan.model.settings import Settings
from bayplan.model.workload import PodSet, Workload
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.events import Layout

GPU = "nvidia.com/gpu"
LEVELS = ("block", "rack", HOSTNAME)
CASES = {
    "required block": TopologyConstraint("block", required=True),
    "preferred rack": TopologyConstraint("rack"),
    "slices of 8 by rack": TopologyConstraint("block", required=True, slices=(Slice("rack", 8),)),
    "unconstrained": TopologyConstraint(),
}


def cluster(nodes):
    rng, engine = random.Random(1), Engine.empty(Settings())
    queue = Queue("q", None, {("f", GPU): Quota(8 * nodes)}, groups=(ResourceGroup((GPU,), ("f",)),), namespaces=())
    flavor = Flavor("f", topology="t", levels=LEVELS)
    engine.set_layout(Layout({"f": flavor}, {}, {"q": queue}, {"default/q": LocalQueue("default", "q", "q")}))
    for n in range(nodes):
        labels = dict(zip(LEVELS, (f"b{n // 2500}", f"r{n // 25}", f"n{n}"), strict=True))
        engine.set_node(Node(f"n{n}", amounts({GPU: 8, "pods": 110}), labels))
        if rng.random() < 1 / 3:
            engine.add_pod(f"p{n}", Pod(Shape(amounts({GPU: rng.randint(1, 8)}))), f"n{n}", f"p{n}")
    return engine


def measure(engine, pods, topology_constraint):
    shape = Shape(amounts({GPU: 8}))
    pod_set = PodSet("main", Pod(shape, topology_constraint=topology_constraint), pods, pods, shape.requests)
    began = time.perf_counter()
    engine.submit(Workload("gang", "gang", (pod_set,), "default/q"))
    (decision,) = engine.schedule(0)
    seconds = time.perf_counter() - began
    assert len(decision.admission.grants[0].nodes) == pods
    engine.forget("gang")
    return round(1000 * seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--gang", type=int, default=1024)
    args = parser.parse_args()
    for case, topology_constraint in CASES.items():
        engine = cluster(args.nodes)
        first, *later = [measure(engine, args.gang, topology_constraint) for _ in range(4)]
        print(json.dumps({"case": case, "first_ms": first, "median_ms": statistics.median(later)}))
