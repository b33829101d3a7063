"""YuniKorn's metrics of queues and applications, read from the scheduler when they are scraped."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from bayplan.controllers.controller import Controller
from bayplan.controllers.yunikorn.application import State
from bayplan.controllers.yunikorn.usage import Usage
from bayplan.frontends.yunikorn.quantities import in_yunikorn
from bayplan.web.yunikorn.applications import applications_of
from bayplan.web.yunikorn.queues import maximum_of

_FINAL = (State.COMPLETED, State.FAILED, State.REJECTED)


class QueueMetrics:
    """A Prometheus collector for one scrape. `steps` gathers the figures."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._known = applications_of(controller)
        self._families: list[Metric] = []

    def collect(self) -> Iterable[Metric]:
        return self._families

    def steps(self) -> Iterator[None]:
        if self._controller.context.started:
            usage = Usage(self._known.hierarchy, self._known.by_key)
            yield from usage.steps()
            self._families = [self._resources(usage), *self._applications(), self._nodes()]

    def _resources(self, usage: Usage) -> Metric:
        labels = ["queue", "state", "resource"]
        family = GaugeMetricFamily("yunikorn_queue_resource", "What a queue may use, uses and waits for", labels=labels)
        for path, queue in usage.queues.items():
            load = usage.loads[path]
            for state, sizes in (
                ("guaranteed", dict(queue.guaranteed)),
                ("max", maximum_of(usage, path, self._controller.engine.view.capacity)),
                ("allocated", load.allocated),
                ("pending", load.pending),
                ("preempting", load.preempting),
                ("maxRunningApps", {"apps": queue.max_applications}),
            ):
                for resource, size in in_yunikorn(sizes).items():
                    family.add_metric([path, state, resource], size)
        return family

    def _applications(self) -> list[Metric]:
        labels = ["queue", "state"]
        present = GaugeMetricFamily("yunikorn_queue_app", "Applications that are in a state now", labels=labels)
        ended = CounterMetricFamily("yunikorn_queue_app_total", "Applications that have ended", labels=labels)
        overall = GaugeMetricFamily(
            "yunikorn_scheduler_application_total", "Applications that run now, or have ended", labels=["state"]
        )
        submitted = CounterMetricFamily(
            "yunikorn_scheduler_application_submission_total", "Applications accepted or rejected", labels=["result"]
        )
        now = Counter((each.queue, each.state) for each in self._known.by_key.values())
        totals = Counter[State]()
        for (queue, state), count in now.items():
            if queue and state not in _FINAL:
                present.add_metric([queue, state.lower()], count)
        for (queue, name), count in self._controller.context.transitions.items():
            totals[State(name)] += count
            if queue and name in _FINAL:
                ended.add_metric([queue, name.lower()], count)
        overall.add_metric(["running"], sum(count for (_, state), count in now.items() if state is State.RUNNING))
        for state in (State.COMPLETED, State.FAILED):
            overall.add_metric([state.lower()], totals[state])
        # A gang that goes on without its allocations is accepted a second time.
        submitted.add_metric(["accepted"], totals[State.ACCEPTED] - totals[State.RESUMING])
        submitted.add_metric(["rejected"], totals[State.REJECTED])
        return [present, ended, overall, submitted]

    def _nodes(self) -> Metric:
        family = GaugeMetricFamily("yunikorn_scheduler_node", "Nodes; cordoned ones are draining", labels=["state"])
        cordoned = Counter(node.cordoned for node in self._controller.engine.view.nodes.values())
        family.add_metric(["active"], cordoned[False])
        family.add_metric(["draining"], cordoned[True])
        return family
