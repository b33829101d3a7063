"""python -m tests.faults --seed 1 --faults 200"""

import argparse
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from tests.faults.faults import FAULTS
from tests.faults.rig import ViolationError
from tests.faults.suite import run

FAILOVER_SECONDS = 20


def _spell(counts):
    return ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description="Injects faults, and checks the promises.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200, help="how many to inject")
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="KIND")
    parser.add_argument("--lease", type=int, metavar="SECONDS", help="a shorter lease than the default, to run faster")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, say = Path(tempfile.mkdtemp(prefix="bayplan-faults-")), partial(print, flush=True)
    say(f"seed {given.seed}; unless the run passes, the history and the logs stay in {folder}")
    try:
        outcome = run(given.seed, given.faults, folder, kinds=given.only, lease_seconds=given.lease, say=say)
    except ViolationError as error:
        sys.exit(f"FAILED\n{error}")
    for kind in filter(outcome.faults.get, FAULTS):
        line = f"{kind:18}{outcome.faults[kind]:4} faults {outcome.hits[kind]:4} hits"
        if times := [seconds for cause, seconds in outcome.failovers if cause == kind]:
            line += f"; failover in {min(times):.1f} to {max(times):.1f} s, median {median(times):.1f}"
        say(line)
    say(f"submitted: {_spell(outcome.submitted)}\njudged: {_spell(outcome.judged)}")
    if any(seconds >= FAILOVER_SECONDS for _, seconds in outcome.failovers):
        sys.exit(f"FAILED\na failover took {FAILOVER_SECONDS} seconds or more")
    say("PASSED")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
