"""What the benchmarks share: bayplan's command, and rounds of runs with their medians."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
Who = TypeVar("Who")
PODS = "/api/v1/namespaces/default/pods"
FAULTS = ("violations", "rejected", "idle_other_writes")  # a median would hide one run's
DOCS = Path(__file__).resolve().parents[1] / "docs"
RESULTS = DOCS / "benchmarks.json"


def bayplan_command() -> list[str]:
    """$BAYPLAN, or the command installed beside this Python."""
    return shlex.split(os.environ.get("BAYPLAN", "")) or [str(Path(sys.executable).with_name("bayplan"))]


def run_bayplan(*arguments: object) -> str:
    command = [*bayplan_command(), *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def cost_of(command: str, objects: Iterable[Json], *arguments: object) -> tuple[Json, str]:
    """What the whole process costs, from reading a file of these objects to its last line; and what it printed."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        file.writelines(json.dumps(each) + "\n" for each in objects)
        file.flush()
        began = time.perf_counter()
        line = [*bayplan_command(), command, "-f", file.name, *map(str, arguments)]
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, printed
    seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return {"seconds": round(seconds, 1), "cpu_seconds": round(cpu, 1), "peak_mib": usage.ru_maxrss // 1024}, printed


def compare(contenders: list[Who], measure: Callable[[Who], Json], repeat: int) -> list[Json]:
    """Each contender's medians. Prints a line of JSON for each run and, after several rounds, for those too."""
    runs: dict[Who, list[Json]] = {who: [] for who in contenders}
    # Contenders take turns, so that a busy spell on the machine falls on all of them.
    for _ in range(repeat):
        for who, results in runs.items():
            results.append(measure(who))
            print(json.dumps(results[-1]), flush=True)
    summaries = [medians(results) for results in runs.values()]
    for summary in summaries if repeat > 1 else ():
        print(json.dumps({"median_of": repeat} | summary))
    return summaries


def medians(results: Sequence[Json]) -> Json:
    """Of each number in several runs' results. A count that a run leaves out is 0. All else is as in the last run."""
    summary = {key: value for result in results for key, value in result.items()}
    for key, last in summary.items():
        if isinstance(last, dict):
            summary[key] = medians([result.get(key, {}) for result in results])
        elif isinstance(last, int | float) and not isinstance(last, bool):
            combine = max if key in FAULTS else statistics.median
            summary[key] = round(combine(result.get(key, 0) for result in results), 3)
    return summary
