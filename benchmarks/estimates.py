"""A trace with its time limits taken away, with estimates off and on, and how often the forecast range held.

    python -m benchmarks.estimates kth-sp2.swf.gz --big 32
    python -m benchmarks.estimates philly.csv.gz --gpus 2490 --big 32 --first 20000

Utilisation is from the first arrival to the last. A sample of the jobs that have to wait is asked for its forecast
on arrival; the range held if the job then started within it.
"""

import argparse
import json
import statistics
from pathlib import Path

from msgspec.structs import replace

from bayplan.history.traces import Trace, read_trace
from bayplan.model.clock import HOUR, SECOND
from bayplan.sim.direct import DirectSimulation
from bayplan.sim.replay import BATCH_SETTINGS, Replay


def scenario_of(trace, first, settings):
    history = read_trace(trace)
    scenario = Replay(trace, history, (), ()).scenario((), settings=settings, now=None, lenient=())
    scenario.trace = [each._replace(job=replace(each.job, limit=None)) for each in scenario.trace[:first]]
    return scenario


def size_of(job):
    requests = dict(job.requests)
    gpus = sum(amount for name, amount in requests.items() if name.endswith("/gpu"))
    return job.pods * (gpus or requests.get("cpu", 0) // 1000)


class Watched(DirectSimulation):
    """Notes each start, and the forecast of every so many jobs that wait on arrival."""

    def __init__(self, scenario, settings, every):
        super().__init__(scenario, settings)
        self.starts, self.forecasts = {}, {}
        self._every, self._waited, self._new, self._traced = every, 0, [], {}

    def _create_traced(self, traced):
        super()._create_traced(traced)
        self._new.append(key := f"{traced.job.namespace}/{traced.uid}")
        self._traced[key] = traced

    def look(self):
        view = self.controller.engine.view
        for key in self._traced.keys() & view.runs.keys():
            self.starts[self._traced.pop(key).uid] = view.runs[key].since
        for key in filter(view.waits, self._new if self._every else ()):
            self._waited += 1
            if self._waited % self._every == 0:
                self.forecasts[self._traced[key].uid] = view.forecasts([key])[key]
        self._new.clear()


def measure(trace, *, estimates, big, first=None, every=10):
    settings = replace(BATCH_SETTINGS, hold_by_estimates=estimates)
    scenario = scenario_of(trace, first, settings)
    run = Watched(scenario, settings, every if estimates else 0)
    run.run(progress=run.look)
    last, busy, waits = scenario.trace[-1].at, 0, {"big": [], "small": []}
    for each in scenario.trace:
        if each.uid in run.starts:  # one that takes no time is never seen running
            start, size = run.starts[each.uid] - run.epoch, size_of(each.job)
            waits["big" if size >= big else "small"].append((start - each.at) / HOUR)
            busy += size * max(0, min(start + each.job.run_for, last) - start)
    capacity = run.controller.engine.view.capacity
    units = trace.gpus or capacity["cpu"] // 1000
    found = {"estimates": estimates, "utilisation_percent": round(100 * busy / (units * max(SECOND, last)), 1)}
    for name, hours in waits.items():
        if hours:
            found[name] = {
                "jobs": len(hours),
                "mean_h": round(statistics.mean(hours), 2),
                "max_h": round(max(hours), 1),
            }
    if estimates:
        ranges = [
            (run.starts[uid], *each.range) for uid, each in run.forecasts.items() if each.range and uid in run.starts
        ]
        found["forecasts"] = {
            "asked": len(run.forecasts),
            "estimated": len(ranges),
            "sooner": sum(start < earliest for start, earliest, _ in ranges),
            "held": sum(earliest <= start <= latest for start, earliest, latest in ranges),
            "later": sum(start > latest for start, _, latest in ranges),
        }
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--column", action="append", default=[], metavar="FIELD=TITLE")
    parser.add_argument("--gpus", type=int)
    parser.add_argument("--nodes", type=int)
    parser.add_argument("--big", type=int, default=32, help="the least GPUs, or else CPUs, of a big job")
    parser.add_argument("--first", type=int, help="replay only so many jobs")
    parser.add_argument("--every", type=int, default=10, help="forecast one in so many of the jobs that wait; 0: none")
    args = parser.parse_args()
    given = Trace(args.trace, dict(each.split("=", 1) for each in args.column), gpus=args.gpus, nodes=args.nodes)
    for on in (False, True):
        print(json.dumps(measure(given, estimates=on, big=args.big, first=args.first, every=args.every)), flush=True)
