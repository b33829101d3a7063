"""Inputs that are hard to decide, each at one size and at twice that size.

    python -m benchmarks.stalls [NAME...] [--scale 1]

The figure is the CPU time of the engine alone, from the event to the end of its decisions. Work that is linear in the
input takes twice as long at twice the size. The docstring of each case says what its size counts.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from functools import partial

from bayplan.model.bounds import QueueBounds
from bayplan.model.node import Node
from bayplan.model.pod import Pod, PodTerm, Shape, Spread
from bayplan.model.quantity import amounts
from bayplan.model.queues import Cohort, Flavor, LocalQueue, Preemption, PreemptionPolicy, Queue, Quota, ResourceGroup
from bayplan.model.racks import HOSTNAME
from bayplan.model.selectors import NOTHING, Operator, Requirement
from bayplan.model.settings import Settings, ShareRule
from bayplan.model.workload import Application, PodSet, Workload
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.events import Layout

GPU = "nvidia.com/gpu"
GANG = (Requirement("job", Operator.IN, ("gang",)),)
SIZE = {GPU: 8, "cpu": 64_000, "memory": 512 << 30, "pods": 110}


def node(index, **labels):
    name = f"n{index}"
    return Node(name, amounts(SIZE), {HOSTNAME: name, "rack": f"r{index // 2}", "zone": f"z{index % 4}", **labels})


def pod_set(job, gpus, pods=1, *, cpu=1000, memory=1 << 30, **rules):
    shape = Shape(amounts({GPU: gpus, "cpu": cpu, "memory": memory}), **rules)
    return PodSet("main", Pod(shape, labels={"job": job}), pods, pods, shape.requests)


def term(key):
    return (PodTerm(GANG, key, ("default",), NOTHING),)


class Site:
    """An engine with fair sharing. Each queue has `gpus`, and all share one tree of cohorts."""

    def __init__(self, nodes, queues=1, gpus=10**6, *, nested=False):
        self.engine, self._arrivals = Engine.empty(Settings(share_rules=tuple(ShareRule))), 0
        quotas = {("any", name): Quota(gpus if name == GPU else 1 << 50) for name in ("cpu", "memory", GPU)}
        rules = {
            "groups": (ResourceGroup(("cpu", "memory", GPU), ("any",)),),
            "namespaces": (),
            "preemption": Preemption(PreemptionPolicy.LOWER_PRIORITY, PreemptionPolicy.ANY),
        }
        specs = {f"q{n}": Queue(f"q{n}", f"c{n // 2 % 4 * nested}", quotas, **rules) for n in range(queues)}
        cohorts = {f"c{n}": Cohort(f"c{n}", "all") for n in range(4 * nested)}
        local_queues = {f"default/{name}": LocalQueue("default", name, name) for name in specs}
        fair = {"root": Cohort("root"), "root.a": Queue("root.a", "root", {}, bounds=QueueBounds(fair=True))}
        self.engine.set_layout(Layout({"any": Flavor("any")}, cohorts, specs, local_queues, bounded=fair))
        for index in range(nodes):
            self.engine.set_node(node(index))

    def submit(self, name, *sets, queue=0, **fields):
        self._arrivals += 1
        fields = {"local_queue": f"default/q{queue}", "arrival": self._arrivals, **fields}
        self.engine.submit(Workload(name, name, sets, **fields))

    def settle(self):
        decisions = []
        while self.engine.busy:
            decisions += self.engine.schedule(0)
        return decisions


# Each case builds its cluster, and returns the event to measure. That returns the decisions.


def preemptor(size, pods=1.0, gpus=4, **rules):
    """Nodes, all full, for a gang with rules between its pods."""
    site = Site(size)
    for index in range(size):
        site.submit(f"j{index}", pod_set("small", 8))
    site.settle()
    site.submit("gang", pod_set("gang", gpus, int(size * pods), **rules), priority=1)
    return site.settle


def affinity(size, key=HOSTNAME, pods=9):
    """Nodes, for a gang of four pod sets that no domain holds."""
    site, together = Site(size), term(key)
    others = (pod_set("gang", 0, cpu=1000 * cpus, affinity=together) for cpus in (2, 3, 4))
    site.submit("gang", pod_set("gang", 1, pods, affinity=together), *others)
    return site.settle


def fair_sharing(size, *, nested=False):
    """Queues of one tree, half of them borrowing, each with a job that waits. One job ends."""
    site = Site(size // 4, size, 2, nested=nested)
    for index in range(size):
        site.submit(f"a{index}", pod_set("small", 2), queue=index // 2 * 2)
    site.settle()
    for index in range(size):
        site.submit(f"b{index}", pod_set("small", 4), queue=index)
    site.settle()
    site.engine.forget("a0")
    return site.settle


def backlog(size, resource="memory", gpus=80):
    """Waiting jobs in ten queues, no two of which ask for the same. One job ends."""
    site, rng = Site(100, 10, gpus), random.Random(1)
    for index in range(200):
        site.submit(f"r{index}", pod_set("small", 4), queue=index % 10)
    site.settle()
    for index in range(size):
        own = pod_set("small", *rng.choice([(8, 1), (8, 2), (8, 4)]), **{resource: rng.randrange(1000, 10**5) // 4})
        site.submit(f"w{index}", own, queue=index % 10)
    site.settle()
    site.engine.forget("r0")
    return site.settle


def fair_order(size):
    """YuniKorn applications of three pods, in a queue with the `fair` order."""
    site = Site(size // 30)
    for index in range(3 * size):
        application = Application(f"app{index % size}", index % size)
        own = pod_set("small", 0, cpu=100 + index % size % 7)
        site.submit(f"p{index}", own, local_queue="root.a", application=application, single=True)
    return site.settle


def relabelling(size):
    """Nodes. A fifth of them get a label that nothing selects, one by one, while 100 jobs wait and pods arrive."""
    site = Site(size)
    for index in range(100):
        site.submit(f"w{index}", pod_set("large", 9 + index))
    site.settle()

    def relabel():
        decisions = []
        for index in range(size // 5):
            site.engine.set_node(node(index, checked="yes"))
            site.submit(f"p{index}", pod_set("small", 1), local_queue=None, single=True)
            decisions += site.settle()
        return decisions

    return relabel


CASES: dict[str, tuple[Callable, int]] = {
    "anti-affinity": (partial(preemptor, anti_affinity=term(HOSTNAME)), 512),
    "anti-affinity-by-rack": (partial(preemptor, pods=0.5, anti_affinity=term("rack")), 512),
    "spread-by-zone": (partial(preemptor, spread=(Spread(GANG, "zone", 1),)), 512),
    "affinity": (affinity, 256),
    "affinity-by-rack": (partial(affinity, key="rack", pods=17), 256),
    "fair-sharing": (fair_sharing, 800),
    "nested-cohorts": (partial(fair_sharing, nested=True), 800),
    "distinct-memory": (backlog, 2000),
    "distinct-cpu-full-nodes": (partial(backlog, resource="cpu", gpus=1000), 2000),
    "fair-order": (fair_order, 2000),
    "relabelling": (relabelling, 5000),
}


def measure(name, size):
    event = CASES[name][0](size)
    began = time.process_time()
    decisions = event()
    return {"case": name, "size": size, "decisions": len(decisions), "seconds": round(time.process_time() - began, 3)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1)
    args = parser.parse_args()
    for case in args.names:
        for times in (1, 2):
            print(json.dumps(measure(case, round(CASES[case][1] * args.scale) * times)), flush=True)
