"""The metrics that are bayplan's own."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.row_types import by_model
from bayplan.controllers.explain.steps import Steps
from bayplan.controllers.explain.unqueued import unqueued_usage
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import units
from bayplan.objects.pod_facts import REJECTIONS, PodFacts
from bayplan.scheduler.decisions import Decision
from bayplan.web.closures import CLOSURES
from bayplan.web.cluster_load import gather_load
from bayplan.web.exposition import counter, gauge
from bayplan.web.node_rows import rows_of

_CYCLES = [0.0005 * 2**power for power in range(15)]
_BINDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800]


class OwnCounters:
    def __init__(self, controller: Controller, now: Callable[[], Millis]) -> None:
        self._context = controller.context
        self._now = now
        self._unbound: dict[str, Millis] = {}  # by uid, since when it could have been bound
        histogram = partial(Histogram, namespace="bayplan", registry=None)
        self._cycles = histogram("cycle_duration_seconds", "The length of a round of scheduling", buckets=_CYCLES)
        self._binds = histogram("time_to_bind_seconds", "From seeing a pod ungated to seeing it bound", buckets=_BINDS)
        self._rejections = Counter(
            "bayplan_kubelet_rejections_total", "Pods that a kubelet refused once bound", ["reason"], registry=None
        )
        for reason in REJECTIONS:
            self._rejections.labels(reason)  # from 0, or the first would not show as an increase

    def collect(self) -> Iterable[Metric]:
        """Safe in any thread."""
        for metric in (self._cycles, self._binds, self._rejections):
            yield from metric.collect()
        faults = ((stage.value, count) for stage, count in self._context.engine.faults.counts.items())
        yield counter("bayplan_faults_total", "Exceptions that were contained", ["stage"], faults)

    def cycled(self, _: Sequence[Decision], seconds: float) -> None:
        self._cycles.observe(seconds)

    def pod_changed(self, old: PodFacts | None, new: PodFacts | None) -> None:
        if not (pod := new or old) or not self._context.ours(pod.scheduler):
            return
        uid = pod.metadata.uid
        if new and not (new.node or new.gates or new.finished):
            self._unbound.setdefault(uid, self._now())
        elif (since := self._unbound.pop(uid, None)) is not None and new and new.node:
            self._binds.observe((self._now() - since) / SECOND)
        if old and new and new.rejection:  # a pod that has failed is forgotten, so this comes once
            self._rejections.labels(next(each for each in REJECTIONS if new.rejection.startswith(each))).inc()


def own_gauges(controller: Controller, now: Millis) -> Steps[list[Metric]]:
    view, started = controller.engine.view, controller.context.started
    found = [_one("leader", "1 on the replica that has loaded the cluster and schedules it", started)]
    if not started:
        return found
    cluster = yield from gather_load(view)
    found += [
        _one("set_aside", "Jobs and pods that are set aside after a fault in bayplan", len(view.set_aside)),
        _one("nodes", "Nodes that the scheduler knows", len(cluster.nodes)),
        _one("holds", "Pending jobs that have a reservation", len(cluster.reservations)),
        _one("held_nodes", "Nodes in a reservation", sum(bool(load.reserved) for load in cluster.nodes.values())),
    ]
    for name, text, amounts in (
        ("allocatable_resources", "What all nodes offer", cluster.size),
        ("used_resources", "What pods and admitted jobs have of the nodes", cluster.used),
        ("held_resources", "What is free, and reserved for a pending job", cluster.idle_reserved),
        ("unusable_resources", "What is free, on nodes that are out of use", cluster.unusable),
    ):
        readings = ((resource, units(resource, amounts[resource])) for resource in cluster.resources)
        found.append(gauge(f"bayplan_{name}", text, ["resource"], readings))
    closed = [load.closures[0].code for load in cluster.nodes.values() if load.closures]
    text = "Nodes that are out of use, by their first reason"
    found.append(gauge("bayplan_unusable_nodes", text, ["reason"], ((code, closed.count(code)) for code in CLOSURES)))
    models = ((row.model, row.available_gpus) for row in by_model((yield from rows_of(view, cluster))))
    found.append(gauge("bayplan_available_gpus", "Free GPUs that nothing keeps out of use", ["model"], models))
    waits = dict.fromkeys(view.layout.queues, 0.0)
    for queue, since in view.waiting_since():
        waits[queue] = max(0, now - since) / SECOND
        yield
    text = "The longest that a job in the queue has waited"
    found.append(gauge("bayplan_longest_wait_seconds", text, ["cluster_queue"], waits.items()))
    usage = yield from unqueued_usage(controller)
    rows = ((namespace, each, units(each, used[each])) for namespace, used in usage.items() for each in used)
    text = "What pods on nodes request, and their number, that no queue is charged for"
    return [*found, gauge("bayplan_unqueued_resources", text, ["namespace", "resource"], rows)]


def _one(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"bayplan_{name}", text, value)
