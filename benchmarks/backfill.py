"""One stream of small and big jobs, with holding off, on, and on with backfill.

    python -m benchmarks.backfill --nodes 32 --days 3

Jobs run for 30% to 100% of their time limits, and ask for 90% of the GPUs over time. One in 50 is big: a quarter to
half of the cluster. `on` has no backfill, which is not a setting: the benchmark has reservations count every newcomer's
time limit as too long. Utilisation is over the days in which jobs arrive; waits include jobs that start after them.
"""

import argparse
import json
import random
import statistics
import time
from contextlib import nullcontext
from unittest import mock

from bayplan.model.settings import Settings
from bayplan.scheduler.reservations import reservations
from bayplan.scheduler.reservations.interval import FOREVER
from tests.support.scenes import Scene, flavor, job, node, queue

DAY = 86_400


def stream(nodes, days, seed):
    """Name, GPUs per pod, pods, arrival, run time and limit."""
    rng = random.Random(seed)
    jobs, work = [], 0
    while work < 0.9 * 8 * nodes * days * DAY:
        if big := rng.random() < 0.02:
            gpus, pods, limit = 8, rng.randint(nodes // 4, nodes // 2), rng.choice((2, 4)) * 3600
        else:
            gpus, pods, limit = (
                rng.choice((1, 1, 2, 4, 8)),
                rng.choice((1, 1, 1, 2)),
                rng.choice((1, 2, 6, 12, 24)) * 900,
            )
        runs = round(limit * rng.uniform(0.3, 1))
        jobs.append((f"{'big' if big else 'small'}{len(jobs)}", gpus, pods, rng.randrange(days * DAY), runs, limit))
        work += gpus * pods * runs
    return jobs


def measure(nodes, days, seed, mode):
    jobs = stream(nodes, days, seed)
    objects = [flavor(), *queue(gpus=8 * nodes), *(node(f"n{index}") for index in range(nodes))]
    objects += [job(name, gpus, pods, at=at, runs=runs, limit=limit) for name, gpus, pods, at, runs, limit in jobs]
    scene = Scene(objects, Settings(hold_after=None) if mode == "off" else Settings(), validating=False)
    began = time.perf_counter()
    with mock.patch.object(reservations, "length_of", return_value=FOREVER) if mode == "on" else nullcontext():
        scene.at()
    waits, busy = {"big": [], "small": []}, 0
    for name, gpus, pods, at, runs, _ in jobs:
        (start,) = scene.starts[name]
        waits[name.rstrip("0123456789")].append((start - at) / 60)
        busy += gpus * pods * max(0, min(start + runs, days * DAY) - start)
    minutes = {
        f"{size}_wait_min": {"median": round(statistics.median(each)), "longest": round(max(each))}
        for size, each in waits.items()
    }
    return {
        "holding": mode,
        "jobs": len(jobs),
        "big": len(waits["big"]),
        "gpus_in_use_percent": round(100 * busy / (8 * nodes * days * DAY), 1),
        **minutes,
        "seconds": round(time.perf_counter() - began, 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=32)
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for holding in ("off", "on", "backfill"):
        print(json.dumps(measure(args.nodes, args.days, args.seed, holding)), flush=True)
