"""What each of the dashboard's views costs the scheduler's loop on a full cluster: python -m benchmarks.dashboard"""

import argparse
import gc
import json
import random
import time
from pathlib import Path

from bayplan.controllers.explain.queue_rows import queue_rows
from bayplan.model.clock import MINUTE
from bayplan.model.settings import Settings
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sim.survey import Survey
from bayplan.web.dashboard.fleet import gather_fleet
from bayplan.web.dashboard.job import job_page
from bayplan.web.dashboard.nodes import node_page
from bayplan.web.dashboard.plan import gather_plan, plan_page
from bayplan.web.dashboard.query import Query
from bayplan.web.dashboard.spans import gather_spans
from bayplan.web.dashboard.timeline import timeline_page
from bayplan.web.dashboard.waiting import gather_waiters, look_ahead, waiting_page
from bayplan.web.viewer import Viewer
from tests.support import numa, scenes
from tests.support.queues import manifest

MINUTES = 75
SIZES = [(1, 1), (2, 1), (4, 1), (2, 2), (8, 1), (1, 3), (8, 2), (8, 8)]  # GPUs in each pod, and pods
NAMES = ["finetune", "pretrain", "eval", "sweep", "distill", "embed", "ablation"]


def cluster(nodes):
    """Racks of 32 nodes of 8 GPUs, filled in the first hour by 20 teams. Then comes a backlog of half as many jobs."""
    chance, teams = random.Random(1), [f"team-{number:02}" for number in range(20)]
    levels = [{"nodeLabel": label} for label in ("hall", "rack", scenes.HOST)]
    yield manifest("Topology", name="halls", levels=levels)
    yield manifest("ResourceFlavor", name="any", nodeLabels={"gpu": "h100"}, topologyName="halls")
    for index in range(nodes):
        name = f"gpu-{index + 1}"
        yield scenes.node(name, gpu="h100", hall=f"hall-{index // 1280 + 1}", rack=f"rack-{index // 32 + 1}")
        if index < 256:
            yield write_report(numa.empty_report(numa.config("none"), name, gpus=(0,) * 4 + (1,) * 4, coresPerNUMA=16))
    for team in teams:
        queue, local_queue = scenes.queue(team, nodes * 8 // len(teams), cohortName="lab")
        yield from (queue, local_queue | {"metadata": {"name": "team", "namespace": team}})
    filling = nodes * 8 * len(SIZES) // sum(gpus * pods for gpus, pods in SIZES)
    for index in range(filling * 3 // 2):
        (gpus, pods), limit = chance.choice(SIZES), chance.choice([7200, 10800, 14400])
        at = 60 * min(60, index * 60 // filling)
        job = scenes.job(f"{chance.choice(NAMES)}-{index}", gpus, pods, at=at, limit=limit, runs=limit, cpus=6 * gpus)
        job["metadata"]["namespace"] = chance.choices(teams, range(10, 30))[0]
        yield job


def timed(name, steps):
    lengths = []
    while True:
        began = time.process_time()
        try:
            next(steps)
        except StopIteration as end:
            lengths.append(time.process_time() - began)
            cpu, longest = round(sum(lengths) * 1000), round(max(lengths) * 1000)
            print(json.dumps({"work": name, "cpu_ms": cpu, "longest_step_ms": longest}))
            return end.value
        lengths.append(time.process_time() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--write", type=Path, help=f"only write the input, for bayplan dashboard --at {MINUTES}m -f")
    options = parser.parse_args()
    if options.write:
        options.write.write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": list(cluster(options.nodes))})
        )
        return
    controller = Survey(scenes.scenario(cluster(options.nodes)), Settings(), at=MINUTES * MINUTE).controller
    view, anyone = controller.engine.view, Viewer()
    gc.freeze()
    controller.advance(view.now + 1)  # so that reservations are worked out anew, as they are on a live cluster
    fleet = timed("nodes and holds", gather_fleet(view))
    timed("queues", queue_rows(controller))
    waiters, spans = timed("order", gather_waiters(controller)), timed("past starts", gather_spans(controller))
    outlook = timed("forecast", look_ahead(controller, waiters))
    timed("a page of reasons", waiting_page(controller, waiters, outlook, anyone, Query(limit=50)))
    timed("the whole map", node_page(view, fleet, anyone, Query(limit=options.nodes)))
    timeline = timeline_page(spans, waiters, outlook, view.bookings, view.now, anyone, Query(limit=25))
    timed("a page of the timeline", timeline)
    plan = timed("the plan", gather_plan(view, scenes.GPU))
    for rows in ("domains", "nodes"):
        timed(
            f"a page of the plan's {rows}",
            plan_page(plan, fleet.load, view.bookings, anyone, Query(limit=32, rows=rows)),
        )
    asked = Query(job=fleet.load.reservations[0].workload.name, limit=48)
    timed("a waiting job's page", job_page(controller, spans, waiters, outlook, anyone, asked))
    counts = {"running": view.runs, "waiting": waiters, "forecast": outlook.forecasts, "holds": fleet.load.reservations}
    print(json.dumps({name: len(each) for name, each in counts.items()}))


if __name__ == "__main__":
    main()
