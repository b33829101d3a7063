"""Place pods that want CPUs and GPUs of their own on two-socket nodes, offline, with and without NUMA reports.

    python -m benchmarks.aligned --nodes 1000

The time is that of the whole simulation after its input is read: deciding, binding, and playing each node's kubelet
and agent. The pods arrive at once and ask for 85% of the CPUs.
"""

import argparse
import json
import random
import statistics
import time

from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sim.simulation import Simulation
from tests.support.numa import config, empty_report
from tests.support.scenes import node, pod, scenario

SIZES = ((2, 0), (4, 0), (8, 0), (4, 1), (6, 1), (12, 2))  # CPUs and GPUs
CPUS = 60


def cluster(nodes, reports):
    rng = random.Random(1)
    objects = [node(f"n{index}", 8, CPUS) for index in range(nodes)]
    kubelet = config(reservedSystemCPUs="0,16,32,48")
    for index in range(nodes if reports else 0):
        report = empty_report(kubelet, f"n{index}", gpus=(0, 0, 0, 0, 1, 1, 1, 1), coresPerNUMA=16)
        objects.append(write_report(report))
    asked = 0
    while asked < 0.85 * CPUS * nodes:
        cpus, gpus = rng.choice(SIZES)
        objects.append(pod(f"p{len(objects)}", gpus, cpus=cpus))
        asked += cpus
    return objects


def measure(objects):
    simulation = Simulation(scenario(objects), Settings())
    began = time.perf_counter()
    simulation.run()
    seconds = time.perf_counter() - began
    phases = [each["status"]["phase"] for each in simulation.store.objects[kinds.POD].values()]
    return {
        "pods": len(phases),
        "running": phases.count("Running"),
        "rejected": phases.count("Failed"),
        "pods_per_s": round(phases.count("Running") / seconds),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args()
    for with_reports in (True, False):
        runs = [measure(cluster(args.nodes, with_reports)) for _ in range(args.repeat)]
        rates = [run["pods_per_s"] for run in runs]
        print(json.dumps({"reports": with_reports, **runs[0], "pods_per_s": statistics.median(rates), "runs": rates}))
