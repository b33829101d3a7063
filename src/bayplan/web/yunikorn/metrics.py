"""YuniKorn's metrics of queues and applications, read from the scheduler when they are scraped."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import Metric

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.steps import Steps
from bayplan.controllers.yunikorn.application import State
from bayplan.controllers.yunikorn.usage import Usage
from bayplan.frontends.yunikorn.quantities import in_yunikorn
from bayplan.web.exposition import counter, gauge
from bayplan.web.yunikorn.applications import applications_of
from bayplan.web.yunikorn.queues import maximum_of

_FINAL = (State.COMPLETED, State.FAILED, State.REJECTED)


def queue_metrics(controller: Controller) -> Steps[list[Metric]]:
    if not controller.context.started:
        return []
    known, view = applications_of(controller), controller.engine.view
    usage = Usage(known.hierarchy, known.by_key)
    yield from usage.steps()
    labels, resources = ["queue", "state", "resource"], _resources(usage, view.capacity)
    cordoned = Counter(node.cordoned for node in view.nodes.values())
    nodes = ("active", cordoned[False]), ("draining", cordoned[True])
    return [
        gauge("yunikorn_queue_resource", "What a queue may use, uses and waits for", labels, resources),
        *_applications(controller),
        gauge("yunikorn_scheduler_node", "Nodes; cordoned ones are draining", ["state"], nodes),
    ]


def _resources(usage: Usage, capacity: Mapping[str, int]) -> Iterator[tuple[str, str, str, int]]:
    for path, queue in usage.queues.items():
        load = usage.loads[path]
        for state, sizes in (
            ("guaranteed", dict(queue.guaranteed)),
            ("max", maximum_of(usage, path, capacity)),
            ("allocated", load.allocated),
            ("pending", load.pending),
            ("preempting", load.preempting),
            ("maxRunningApps", {"apps": queue.max_applications}),
        ):
            for resource, size in in_yunikorn(sizes).items():
                yield path, state, resource, size


def _applications(controller: Controller) -> Iterator[Metric]:
    now = Counter((each.queue, each.state) for each in applications_of(controller).by_key.values())
    present = ((queue, state.lower(), count) for (queue, state), count in now.items() if queue and state not in _FINAL)
    yield gauge("yunikorn_queue_app", "Applications that are in a state now", ["queue", "state"], present)
    totals, ended = Counter[State](), []
    for (queue, name), count in controller.context.transitions.items():
        totals[State(name)] += count
        if queue and name in _FINAL:
            ended.append((queue, name.lower(), count))
    yield counter("yunikorn_queue_app_total", "Applications that have ended", ["queue", "state"], ended)
    running = sum(count for (_, state), count in now.items() if state is State.RUNNING)
    overall = ("running", running), ("completed", totals[State.COMPLETED]), ("failed", totals[State.FAILED])
    yield gauge("yunikorn_scheduler_application_total", "Applications that run now, or have ended", ["state"], overall)
    # A gang that goes on without its allocations is accepted a second time.
    results = ("accepted", totals[State.ACCEPTED] - totals[State.RESUMING]), ("rejected", totals[State.REJECTED])
    text = "Applications accepted or rejected"
    yield counter("yunikorn_scheduler_application_submission_total", text, ["result"], results)
