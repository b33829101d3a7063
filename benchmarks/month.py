"""`bayplan simulate` on a month of a busy cluster, with holding and backfill on.

    python -m benchmarks.month --nodes 1000 --days 30 --jobs 100000

Ten teams share one cohort. Jobs arrive at random and ask for 90% of the GPUs over time. Each runs for 30% to 100% of
its time limit. Most are one pod; one in ten is a gang of 2 to 8 whole nodes, and one in 200 a gang of 16 to 64.
"""

import argparse
import random

from benchmarks.shared import compare, cost_of
from tests.support.scenes import flavor, job, node, queue

DAY = 86_400
TEAMS = 10


def size(rng):
    """GPUs per pod, and pods."""
    draw = rng.random()
    if draw < 0.005:
        return 8, rng.choice((16, 32, 64))
    return (8, rng.choice((2, 2, 4, 8))) if draw < 0.1 else (rng.choice((1, 1, 1, 2, 4, 8)), 1)


def objects(nodes, days, jobs, seed, load):
    rng = random.Random(seed)
    asks = [(*size(rng), rng.choice((1, 2, 4, 8, 16)), rng.uniform(0.3, 1)) for _ in range(jobs)]
    unit = load / 100 * 8 * nodes * days * DAY / sum(gpus * pods * limit * used for gpus, pods, limit, used in asks)
    yield flavor()
    yield from (node(f"n{index}") for index in range(nodes))
    for team in range(TEAMS):
        yield from queue(f"team{team}", 8 * nodes // TEAMS, cohortName="all")
    for index, (gpus, pods, limit, used) in enumerate(asks):
        times = {"at": rng.randrange(days * DAY), "runs": round(unit * limit * used), "limit": round(unit * limit) + 1}
        yield job(f"job{index}", gpus, pods, queue=f"team{rng.randrange(TEAMS)}", cpus=6 * gpus, **times)


def measure(args):
    cost, printed = cost_of("simulate", objects(args.nodes, args.days, args.jobs, args.seed, args.load))
    if args.show:
        print(printed)
    return {"nodes": args.nodes, "days": args.days, "jobs": args.jobs, "load_percent": args.load, **cost}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--load", type=int, default=90, help="the percentage of the GPUs that jobs ask for over time")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print the simulation's report too")
    args = parser.parse_args()
    compare(["bayplan"], lambda _: measure(args), args.repeat)
