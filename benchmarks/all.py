"""Rerun the benchmarks, store their medians in docs/benchmarks.json, and draw the docs' plots from that.

    python -m benchmarks.all --trace FOLDER
    python -m benchmarks.all --only race-plain month --repeat 1

Each part is stored as it ends, and the parts that are not run keep their figures. A name in --only also stands for
the parts that start with it and a dash. The plots need `scripts/install plots`.
"""

import argparse
import json
import os
import platform
import shlex
import subprocess
import sys
import time
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.shared import DOCS, RESULTS, Json, medians

FOLDER = "FOLDER"
TRACES = ("default", "multigpu50")


class Part(NamedTuple):
    commands: list[str]  # each follows `python -m benchmarks.`, and prints a line of JSON for each result
    exact: bool = False  # every run gives the same figures, so one is enough

    @property
    def needs_trace(self) -> bool:
        return any(FOLDER in command.split() for command in self.commands)


PARTS = {
    "race-plain": Part(["race plain bayplan kube-scheduler"]),
    "race-mixed": Part(["race mixed bayplan kube-scheduler"]),
    "race-jobs": Part(["race jobs bayplan kube-scheduler"]),
    "ceiling": Part(["race plain ceiling"]),
    "race-claims": Part(["race claims bayplan kube-scheduler --nodes 500 --pods 4000"]),
    "quiet-pod": Part(["quiet pod bayplan kube-scheduler"]),
    "quiet-backlog": Part(["quiet backlog"]),
    "packing-bayplan": Part(
        [f"packing {FOLDER} {trace} bayplan --seed {seed}" for trace in TRACES for seed in (42, 1, 2, 3, 4)], exact=True
    ),
    "packing-peers": Part([f"packing {FOLDER} {trace} kube-scheduler kube-scheduler-packing" for trace in TRACES]),
    "sharing-made-up": Part(["sharing pairs any-size"], exact=True),
    "sharing-trace": Part(
        [f"sharing default gpushare60 gpushare100 multigpu50 --trace {FOLDER} --seeds 42 43 44 --policies bayplan"],
        exact=True,
    ),
    "churn": Part([f"churn {FOLDER} {trace}" for trace in TRACES], exact=True),
    "scale": Part(["scale"]),
    "month": Part(["month"]),
    "light-month": Part(["month --load 70"]),
    "turnover": Part(["turnover"], exact=True),
    "backfill": Part(["backfill"]),
    "aligned": Part(["aligned --repeat 1"]),
    "victims": Part(["victims --repeat 1"]),
    "stalls": Part(["stalls"]),
    "racks": Part(["racks"]),
    "dashboard": Part(["dashboard"]),
    "startup": Part(["startup"]),
}


def parts_named(name: str) -> list[str]:
    if found := [part for part in PARTS if f"{part}-".startswith(f"{name}-")]:
        return found
    raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(PARTS)}")


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{os.cpu_count()} cores of {model or platform.machine()}, {system}"


def run(command: str, trace: Path | None) -> list[Json]:
    """In a process of its own, so that no benchmark inherits another's memory."""
    module, *arguments = (str(trace) if word == FOLDER else word for word in shlex.split(command))
    line = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    printed = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True, cwd=DOCS.parent).stdout
    print(printed, end="", flush=True)
    return [json.loads(each) for each in printed.splitlines()]


def measure(part: Part, trace: Path | None, repeat: int) -> Json:
    rounds = 1 if part.exact else repeat
    runs = [[result for command in part.commands for result in run(command, trace)] for _ in range(rounds)]
    return {
        "commands": [f"python -m benchmarks.{command}" for command in part.commands],
        "machine": machine(),
        "date": datetime.now(UTC).date().isoformat(),
        "median_of": rounds,
        "results": [medians(results) for results in zip(*runs, strict=True)],
    }


def store(path: Path, name: str, measured: Json) -> None:
    stored = (json.loads(path.read_text()) if path.exists() else {}) | {name: measured}
    path.write_text(json.dumps({part: stored[part] for part in PARTS if part in stored}, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", type=parts_named, metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="store the medians of N runs")
    parser.add_argument("--trace", type=Path, metavar=FOLDER, help="Alibaba's trace, for packing, sharing and churn")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FILE", help="the plots go beside it")
    args = parser.parse_args()
    names = list(dict.fromkeys(name for names in args.only or [PARTS] for name in names))
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    if any(PARTS[name].needs_trace for name in names) and not (args.trace and args.trace.is_dir()):
        parser.error("packing, sharing and churn need --trace FOLDER, with Alibaba's trace in it")

    failures = []
    for name in names:
        began = time.monotonic()
        try:
            store(args.results, name, measure(PARTS[name], args.trace and args.trace.resolve(), args.repeat))
        except (subprocess.CalledProcessError, ValueError) as error:
            failures.append(f"{name} failed, and its figures are as they were: {error}")
        print(f"== {name}: {time.monotonic() - began:.0f} s", flush=True)
    if not find_spec("matplotlib"):
        failures.append("No plots were drawn: run `scripts/install plots`, then `python -m benchmarks.plots`")
    elif args.results.exists():
        from benchmarks.plots import draw

        draw(args.results)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
