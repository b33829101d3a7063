"""How long 8-GPU pods wait while the pods of Alibaba's trace "openb" come and go, against first fit.

    python -m benchmarks.churn FOLDER default --seeds 1 2 3

Pods are drawn from the trace and arrive at random, so that over time they ask for 90% of the GPUs. Run times are
exponential with a mean of an hour, since only one of the traces has times. A share of a GPU is rounded up to a whole
one. Holding is off, so a large pod starts only when a node happens to be free. Waits are those of the pods that arrive
after the cluster has had three hours to fill, and pods go on arriving for two hours after the last of those. One that
still waits at the end counts with its wait so far. Both policies get the same arrivals, on bayplan's engine. First fit
is not a setting: the benchmark gives every node the same cost, so the lowest name that fits wins.
"""

import argparse
import heapq
import json
import random
import statistics
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from unittest import mock

from bayplan.model.clock import HOUR, SECOND
from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.settings import Settings
from bayplan.model.workload import PodSet, Workload
from bayplan.placement.packing import Packer
from bayplan.scheduler.engine import Engine
from benchmarks.packing import GPU, rows
from benchmarks.shared import Json

LOAD = 0.9
FILLING, TRAILING = 3 * HOUR, 2 * HOUR
POLICIES = ("first fit", "bayplan")


def first_fit() -> AbstractContextManager[object]:
    """Meanwhile every node has the same cost."""
    return mock.patch.multiple(Packer, _packed=lambda *_: 0.0, stranding=lambda *_: 0.0)


def size(row: dict[str, str], gpus: str) -> dict[str, int]:
    return {"cpu": int(row["cpu_milli"]), "memory": int(row["memory_mib"]) << 20, GPU: int(row[gpus])}


def gpus(workload: Workload) -> int:
    return dict(workload.pod_sets[0].pod.shape.requests).get(GPU, 0)


def arrivals(sizes: list[dict[str, int]], capacity: int, end: int, seed: int) -> Iterator[tuple[Workload, int]]:
    """Each pod, and how long it runs."""
    rng = random.Random(seed)
    pods = [(PodSet("main", Pod(Shape(amounts(each)))),) for each in sizes]
    rate = LOAD * capacity / statistics.mean(each[GPU] for each in sizes) / HOUR
    now, index = 0.0, 0
    while (now := now + rng.expovariate(rate)) < end:
        name, index = f"p{index}", index + 1
        pod = Workload(name, name, rng.choice(pods), queued_at=int(now), arrival=index)
        yield pod, 1 + int(rng.expovariate(1 / HOUR))


def play(nodes: list[Node], stream: list[tuple[Workload, int]], end: int) -> dict[str, int]:
    """When each pod started."""
    engine = Engine.empty(Settings(hold_after=None))
    for node in nodes:
        engine.set_node(node)
    run_times = {pod.key: runs for pod, runs in stream}
    agenda: list[tuple[int, str, Workload | None]] = [(pod.queued_at, pod.key, pod) for pod, _ in stream]
    heapq.heapify(agenda)
    starts = {}
    while agenda and agenda[0][0] < end:
        now, key, arriving = heapq.heappop(agenda)
        if arriving:
            engine.submit(arriving)
        else:
            engine.remove_pod(key)
            engine.forget(key)
        while engine.busy:
            for decision in engine.schedule(now):
                started = decision.workload.key
                starts[started] = now
                heapq.heappush(agenda, (now + run_times[started], started, None))
    return starts


def measure(folder: Path, trace: str, policy: str, seed: int, hours: int) -> Json:
    listed = rows(folder / "openb_node_list_gpu_node.csv")
    nodes = [Node(row["sn"], amounts(size(row, "gpu") | {"pods": 110})) for row in listed]
    capacity = sum(int(row["gpu"]) for row in listed)
    until = FILLING + hours * HOUR
    end = until + TRAILING
    sizes = [size(row, "num_gpu") for row in rows(folder / f"openb_pod_list_{trace}.csv")]
    stream = list(arrivals(sizes, capacity, end, seed))
    with first_fit() if policy == "first fit" else nullcontext():
        starts = play(nodes, stream, end)
    large, others, busy = [], [], 0
    for pod, runs in stream:
        start = starts.get(pod.key, end)
        busy += gpus(pod) * max(0, min(start + runs, until) - max(start, FILLING))
        if FILLING <= pod.queued_at < until:
            (large if gpus(pod) == 8 else others).append((start - pod.queued_at) / SECOND)
    counted = (pod for pod, _ in stream if FILLING <= pod.queued_at < until)
    return {
        "policy": policy,
        "trace": trace,
        "seed": seed,
        "gpus_in_use_percent": round(100 * busy / (capacity * hours * HOUR), 1),
        "eight_gpu_pods": len(large),
        "eight_gpu_pods_waited": sum(wait > 0 for wait in large),
        "eight_gpu_mean_wait_s": round(statistics.mean(large), 1),
        "eight_gpu_longest_wait_s": round(max(large)),
        "others_mean_wait_s": round(statistics.mean(others), 2),
        "never_started": sum(pod.key not in starts for pod in counted),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds openb_node_list_gpu_node.csv and openb_pod_list_TRACE.csv")
    parser.add_argument("trace", help="such as default or multigpu50")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--hours", type=int, default=6, help="in which the pods that are measured arrive")
    args = parser.parse_args()
    for seed in args.seeds:
        for policy in POLICIES:
            print(json.dumps(measure(args.folder, args.trace, policy, seed, args.hours)), flush=True)


if __name__ == "__main__":
    main()
