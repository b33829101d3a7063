"""The metrics that are bayplan's own."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.unqueued import unqueued_usage
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import units
from bayplan.objects.pod_facts import REJECTIONS, PodFacts
from bayplan.scheduler.decisions import Decision
from bayplan.web.cluster_load import gather_load

_CYCLES = [0.0005 * 2**power for power in range(15)]
_BINDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800]


class OwnCounters:
    def __init__(self, controller: Controller, now: Callable[[], Millis]) -> None:
        self._context = controller.context
        self._now = now
        self._unbound: dict[str, Millis] = {}  # by uid, since when it could have been bound
        self._cycles = Histogram(
            "bayplan_cycle_duration_seconds", "The length of a round of scheduling", buckets=_CYCLES, registry=None
        )
        self._binds = Histogram(
            "bayplan_time_to_bind_seconds",
            "From seeing a pod ungated to seeing it bound",
            buckets=_BINDS,
            registry=None,
        )
        self._rejections = Counter(
            "bayplan_kubelet_rejections_total", "Pods that a kubelet refused once bound", ["reason"], registry=None
        )
        for reason in REJECTIONS:
            self._rejections.labels(reason)  # from 0, or the first would not show as an increase

    def collect(self) -> Iterable[Metric]:
        """Safe in any thread."""
        for metric in (self._cycles, self._binds, self._rejections):
            yield from metric.collect()
        faults = CounterMetricFamily("bayplan_faults_total", "Exceptions that were contained", labels=["stage"])
        for stage, count in self._context.engine.faults.counts.items():
            faults.add_metric([stage.value], count)
        yield faults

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


class OwnGauges:
    """The readings of one scrape."""

    def __init__(self, controller: Controller, now: Millis) -> None:
        self._controller = controller
        self._now = now
        self._families: list[Metric] = []

    def collect(self) -> Iterable[Metric]:
        return self._families

    def steps(self) -> Iterator[None]:
        view, started = self._controller.engine.view, self._controller.context.started
        self._one("leader", "1 on the replica that has loaded the cluster and schedules it", started)
        if not started:
            return
        self._one("set_aside", "Jobs and pods that are set aside after a fault in bayplan", len(view.set_aside))
        cluster = yield from gather_load(view)
        self._one("nodes", "Nodes that the scheduler knows", len(cluster.nodes))
        self._one("holds", "Pending jobs that have a reservation", len(cluster.reservations))
        self._one("held_nodes", "Nodes in a reservation", sum(bool(s.reserved) for s in cluster.nodes.values()))
        for name, text, amounts in (
            ("allocatable_resources", "What all nodes offer", cluster.size),
            ("used_resources", "What pods and admitted jobs have of the nodes", cluster.used),
            ("held_resources", "What is free, and reserved for a pending job", cluster.idle_reserved),
        ):
            self._each(name, text, "resource", {each: units(each, amounts[each]) for each in cluster.resources})
        waits = dict.fromkeys(view.layout.queues, 0.0)
        for queue, since in view.waiting_since():
            waits[queue] = max(0, self._now - since) / SECOND
            yield
        self._each("longest_wait_seconds", "The longest that a job in the queue has waited", "cluster_queue", waits)
        text = "What pods on nodes request, and their number, that no queue is charged for"
        unqueued = GaugeMetricFamily("bayplan_unqueued_resources", text, labels=["namespace", "resource"])
        for namespace, used in (yield from unqueued_usage(self._controller)).items():
            for resource, amount in used.items():
                unqueued.add_metric([namespace, resource], units(resource, amount))
        self._families.append(unqueued)

    def _one(self, name: str, text: str, value: float) -> None:
        self._families.append(GaugeMetricFamily(f"bayplan_{name}", text, value))

    def _each(self, name: str, text: str, label: str, values: dict[str, float]) -> None:
        self._families.append(family := GaugeMetricFamily(f"bayplan_{name}", text, labels=[label]))
        for key, value in values.items():
            family.add_metric([key], value)
