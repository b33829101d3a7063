"""Find victims for a gang of whole-node pods on a full cluster.

    python -m benchmarks.victims --nodes 5000 --gang 64

Each node runs 8 one-GPU jobs of mixed priorities. The time is that of the engine's decision. With `quota` the queue
is out of quota as well as nodes; with `reclaim` the victims belong to a queue that has borrowed everything.
"""

import argparse
import json
import random
import statistics
import time

from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.queues import Flavor, LocalQueue, Preemption, PreemptionPolicy, Queue, Quota, ResourceGroup
from bayplan.model.settings import Settings, ShareRule
from bayplan.model.workload import Admission, PodSet, PodSetAssignment, Workload
from bayplan.scheduler.decisions import Preempt
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.events import Layout

GPU = "nvidia.com/gpu"
CASES = ("nodes", "quota", "reclaim", "fair")


def workload(name, queue, gpus, pods, priority, at):
    shape = Shape(requests=amounts({GPU: gpus, "cpu": 4000 * gpus}))
    pod_set = PodSet("main", Pod(shape, labels={"job": name}), pods, pods, shape.requests)
    return Workload(name, name, (pod_set,), f"default/{queue}", priority, queued_at=at, arrival=at)


def full_cluster(nodes, case):
    def queue(name, gpus):
        quotas = {("any", GPU): Quota(gpus), ("any", "cpu"): Quota(4000 * gpus)}
        rights = Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY)
        groups = (ResourceGroup(("cpu", GPU), ("any",)),)
        return Queue(name, "all", quotas, groups=groups, namespaces=(), preemption=rights)

    rng = random.Random(1)
    engine = Engine.empty(Settings(share_rules=tuple(ShareRule) if case == "fair" else ()))
    queues = {"ours": queue("ours", nodes * (16 if case == "nodes" else 8)), "theirs": queue("theirs", 0)}
    local_queues = {f"default/{name}": LocalQueue("default", name, name) for name in queues}
    engine.set_layout(Layout({"any": Flavor("any")}, {}, queues, local_queues))
    tenant = "ours" if case in ("nodes", "quota") else "theirs"
    for index in range(nodes):
        engine.set_node(Node(f"n{index}", amounts({GPU: 8, "cpu": 64_000, "pods": 110})))
    for index, at in enumerate(rng.sample(range(8 * nodes), 8 * nodes)):
        running = workload(f"j{index}", tenant, 1, 1, rng.randrange(5), at)
        pod_set = running.pod_sets[0]
        grant = PodSetAssignment(1, dict.fromkeys(("cpu", GPU), "any"), dict(pod_set.charge))
        engine.add_pod(f"p{index}", pod_set.pod, f"n{index // 8}", running.key)
        engine.resume(running, Admission(tenant, (grant,), at), (1,), leaving=False)
    engine.schedule(10**9)
    return engine


def measure(nodes, gang, case):
    engine = full_cluster(nodes, case)
    engine.submit(workload("gang", "ours", 8, gang, 100, 10**9))
    began = time.perf_counter()
    (decision,) = engine.schedule(10**9)
    seconds = time.perf_counter() - began
    assert isinstance(decision, Preempt)
    return seconds, len(decision.victims)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--gang", type=int, default=64)
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args()
    for name in CASES:
        runs = [measure(args.nodes, args.gang, name) for _ in range(args.repeat)]
        seconds = round(statistics.median(seconds for seconds, _ in runs), 3)
        print(json.dumps({"short_of": name, "running_pods": 8 * args.nodes, "victims": runs[0][1], "seconds": seconds}))
