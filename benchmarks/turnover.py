"""Whether the scheduler's memory stays flat while short Jobs with long time limits come and go.

    python -m benchmarks.turnover [--jobs 200000]

The controller is set up as in `bayplan run`, with default settings, metrics, Events, reasons and forecasts. An object
store in the same process stands for the API server, so there is no HTTP. Jobs of one pod and a limit of a year arrive
50 at a time, at a queue with quota for 46. Each runs for ten seconds of virtual time, and is then deleted with its
Workload and pod. Resident memory and Python's allocated blocks are read after each tenth of the Jobs, with no
collection forced.
"""

import argparse
import gc
import json
import os
import sys
import time
from pathlib import Path

from tests.support.turnover import Turnover


def resident_mib() -> float:
    return round(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=200_000)
    jobs = parser.parse_args().jobs
    gc.set_threshold(50_000, 20, 100)  # as the command does
    turnover, memory, blocks = Turnover(), [], []
    for tenth in range(1, 11):
        while turnover.ended < jobs * tenth / 10:
            turnover.wave()
        memory.append(resident_mib())
        blocks.append(sys.getallocatedblocks())
        print(f"{turnover.ended} jobs: {memory[-1]} MiB, {blocks[-1]} blocks", file=sys.stderr, flush=True)
    cpu = round(time.process_time())
    print(json.dumps({"jobs": turnover.ended, "resident_mib": memory, "blocks": blocks, "cpu_seconds": cpu}))


if __name__ == "__main__":
    main()
