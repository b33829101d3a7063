"""How well shares of GPUs are packed, by the method of the FGD paper (Weng et al., USENIX ATC 2023).

    python -m benchmarks.sharing pairs any-size --seeds 1 2 3
    python -m benchmarks.sharing default gpushare100 --trace FOLDER --seeds 42 43 44 --policies bayplan

Pods arrive one by one until they ask for 130% of the GPUs, and never leave. The figures are the share of the GPUs
that is allocated once 100% has been asked for, and at the end. Each card is a DRA device with consumable capacity,
and the pods go straight to bayplan's engine.

With no --trace the load is made up: 300 nodes of 2, 4 or 8 cards, and pods that ask for 3 to 15 CPUs and 16 to 48 GiB
a card. In `pairs` they take 30%, 40%, 60% or 70% of a card, or 4 cards; in `any-size` from 20% to all of one. With
--trace, the nodes and pods are those of Alibaba's "openb": its pods are shuffled, and dropped or repeated at random.

The other policies are not settings. `no learning` keeps the packer from seeing any typical pod. `first fit` gives
every node the same cost, so the lowest name that fits wins, and there the fullest card.
"""

import argparse
import json
import random
import time
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from bayplan.model.cards import WHOLE
from bayplan.model.devices import DeviceClaim
from bayplan.model.dra import Capacity, ClaimSpec, Device, DeviceClass, Option, Reach, Slice
from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.settings import Settings
from bayplan.model.workload import PodSet, Workload
from bayplan.placement.typical_pods import TypicalPods
from bayplan.scheduler.engine import Engine
from benchmarks.churn import first_fit
from benchmarks.packing import rows
from benchmarks.shared import Json

DRIVER = "gpu.example.com"
ASKED = 1.3
LOADS = {
    "pairs": [(1, 300), (1, 700)] * 4 + [(1, 400), (1, 600)] * 2 + [(4, WHOLE)],
    "any-size": [(1, share) for share in range(200, WHOLE, 50)] + [(1, WHOLE)] * 3,
}
POLICIES = {
    "bayplan": nullcontext,
    "no learning": lambda: mock.patch.object(TypicalPods, "count"),
    "first fit": first_fit,
}


class Size(NamedTuple):
    """Of a node or a pod."""

    millicpu: int
    mebibytes: int
    cards: int
    share: int = WHOLE

    @property
    def shares(self) -> int:
        return self.cards * self.share

    @property
    def resources(self) -> dict[str, int]:
        return {"cpu": self.millicpu, "memory": self.mebibytes << 20}


def made_up(load: str, nodes: int) -> tuple[list[Size], list[Size]]:
    rng = random.Random(0)
    kinds = [Size(96_000, 384 << 10, 8), Size(48_000, 256 << 10, 4), Size(64_000, 256 << 10, 2)]
    pods = [
        Size(cards * share * rng.randrange(3, 16, 3), cards * share * rng.randrange(16, 49, 16), cards, share)
        for cards, share in rng.choices(LOADS[load], k=10 * nodes)
    ]
    return rng.choices(kinds, (3, 1, 2), k=nodes), pods


def openb(folder: Path, trace: str) -> tuple[list[Size], list[Size]]:
    def sizes(name: str, *columns: str) -> list[Size]:
        return [
            Size(*(int(row[each]) for each in ("cpu_milli", "memory_mib", *columns))) for row in rows(folder / name)
        ]

    return sizes("openb_node_list_gpu_node.csv", "gpu"), sizes(f"openb_pod_list_{trace}.csv", "num_gpu", "gpu_milli")


def arrivals(pods: list[Size], capacity: int, seed: int) -> list[Size]:
    rng = random.Random(seed)
    chosen, asked = rng.sample(pods, len(pods)), sum(each.shares for each in pods)
    while asked > ASKED * capacity:
        asked -= chosen.pop(rng.randrange(len(chosen))).shares
    while asked < ASKED * capacity:
        chosen.append(rng.choice(pods))
        asked += chosen[-1].shares
    return chosen


def engine_with(nodes: list[Size]) -> Engine:
    engine = Engine.empty(Settings(hold_after=None))
    inventory, capacity = engine.plugins.devices.inventory, {f"{DRIVER}/shares": Capacity("shares", WHOLE)}
    inventory.set_class("gpu", DeviceClass())
    for index, size in enumerate(nodes):
        reach = Reach(name := f"n{index:05}")
        cards = (
            Device((DRIVER, name, f"gpu-{n}"), reach, capacity=capacity, shareable=True) for n in range(size.cards)
        )
        inventory.set_slice(name, Slice((DRIVER, name), 1, 1, frozenset([reach]), tuple(cards)))
        engine.set_node(Node(name, amounts(size.resources | {"pods": 250})))
    return engine


def starts(engine: Engine, index: int, size: Size) -> bool:
    """Submit one pod. It is withdrawn if it does not fit, since nothing will ever leave."""
    claims = (DeviceClaim("gpu", template=f"{size.cards}x{size.share}"),) if size.cards else ()
    for claim in claims:
        option = Option("gpu", "gpu", size.cards, capacity=(("shares", size.share),))
        engine.plugins.devices.inventory.set_template(f"default/{claim.template}", ClaimSpec(((option,),)))
    name, pod = f"p{index}", Pod(Shape(amounts(size.resources)), devices=claims)
    engine.submit(Workload(name, name, (PodSet("main", pod),), arrival=index))
    if not (started := bool(engine.schedule(index))):
        engine.forget(name)
    return started


def measure(nodes: list[Size], pods: list[Size], policy: str, seed: int) -> Json:
    capacity, began = sum(each.shares for each in nodes), time.process_time()
    asked = given = given_when_full = 0
    with POLICIES[policy]():
        engine = engine_with(nodes)
        for index, size in enumerate(arrivals(pods, capacity, seed)):
            asked += size.shares
            given += size.shares * starts(engine, index, size)
            given_when_full = given if asked <= capacity else given_when_full
    return {
        "policy": policy,
        "seed": seed,
        "allocated_percent_at_100": round(100 * given_when_full / capacity, 2),
        "allocated_percent_at_130": round(100 * given / capacity, 2),
        "cpu_seconds": round(time.process_time() - began, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loads", nargs="+", metavar="LOAD", help=f"{' or '.join(LOADS)}; with --trace, such as default")
    parser.add_argument("--trace", type=Path, metavar="FOLDER", help="as for benchmarks.packing")
    parser.add_argument("--nodes", type=int, default=300, help="of a made-up load")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--policies", nargs="+", choices=list(POLICIES), default=list(POLICIES))
    args = parser.parse_args()
    if not args.trace and not set(args.loads) <= LOADS.keys():
        parser.error(f"with no --trace, the loads are {' and '.join(LOADS)}")
    for load in args.loads:
        nodes, pods = openb(args.trace, load) if args.trace else made_up(load, args.nodes)
        for seed in args.seeds:
            for policy in args.policies:
                print(json.dumps({"load": load} | measure(nodes, pods, policy, seed)), flush=True)


if __name__ == "__main__":
    main()
