"""Kueue's gauges, read from the scheduler when they are scraped."""

import math
import platform
from collections.abc import Iterable
from importlib.metadata import version

from prometheus_client import Metric

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.census import Census, Count
from bayplan.controllers.explain.steps import Steps
from bayplan.model.quantity import Amount, units
from bayplan.model.queues import LocalQueue
from bayplan.scheduler.view import QuotaNode

_VERSION = f"bayplan-{version('bayplan')}"
_HELP = {
    "build_info": "The version of bayplan",
    "pending_workloads": "Workloads that wait: active ones are due a try, inadmissible ones await a change",
    "reserving_active_workloads": "Workloads that hold quota",
    "admitted_active_workloads": "Workloads that are admitted and have not finished",
    "finished_workloads": "Finished Workloads that still exist",
    "cluster_queue_status": "1 for the status that the ClusterQueue is in",
    "cluster_queue_info": "Where the ClusterQueue is in the tree",
    "cluster_queue_nominal_quota": "The ClusterQueue's own quota",
    "cluster_queue_borrowing_limit": "The most that the ClusterQueue may borrow",
    "cluster_queue_lending_limit": "The most that the ClusterQueue lends",
    "cluster_queue_resource_reservation": "Quota that is held",
    "cluster_queue_resource_usage": "Quota that admitted Workloads hold",
    "cluster_queue_resource_pending": "What waiting Workloads ask for",
    "cluster_queue_weighted_share": "What the ClusterQueue borrows, in thousandths of what could be lent, by weight",
    "cohort_info": "Where the cohort is in the tree",
    "cohort_weighted_share": "What the cohort borrows, in thousandths of what could be lent, by weight",
    "cohort_subtree_quota": "The cohort's own quota and what its subtree lends to it",
    "cohort_subtree_resource_reservations": "Quota that is held in the cohort's subtree",
    "cohort_subtree_admitted_active_workloads": "Admitted Workloads in the cohort's subtree",
    "local_queue_status": "1 for the value of the LocalQueue's Active condition",
    "local_queue_resource_reservation": "Quota that is held through the LocalQueue",
    "local_queue_resource_usage": "Quota that the LocalQueue's admitted Workloads hold",
    "local_queue_admission_fair_sharing_usage": "The LocalQueue's past usage, by weight",
}


def _units(resource: str, amount: Amount | None) -> float:
    return math.inf if amount is None else units(resource, amount)


class Gauges:
    """One scrape's readings."""

    def __init__(self, controller: Controller, role: str) -> None:
        self._controller = controller
        self._view = controller.engine.view
        self._role = role
        self._families: dict[str, Metric] = {}

    def read(self) -> Steps[Iterable[Metric]]:
        build = {"git_version": _VERSION, "compiler": platform.python_implementation()}
        self._family("build_info").add_sample("kueue_build_info", build, 1)
        if not self._controller.context.started:
            return self._families.values()
        census = Census(self._controller)
        yield from census.steps()
        for node in self._view.quota_tree():
            if node.is_cohort:
                self._cohort(node, census.under(node.queues))
            elif node.name in self._controller.queues.queues:  # it can be deleted between two steps
                self._queue(node, census.queues[node.name])
            yield
        for key, local_queue in self._view.layout.local_queues.items():
            if key in self._controller.queues.local_queues:
                self._local_queue(key, local_queue, census.local_queues[key])
                yield
        return self._families.values()

    def _cohort(self, cohort: QuotaNode, count: Count) -> None:
        who = {"cohort": cohort.name}
        self._set("cohort_info", 1, who, parent_cohort=cohort.parent or "", root_cohort=cohort.root)
        self._set("cohort_subtree_admitted_active_workloads", count.admitted, who)
        if self._controller.context.settings.share_rules:
            self._set("cohort_weighted_share", math.inf if cohort.share.unbounded else cohort.share.permille, who)
        for (flavor, resource), quota in cohort.pool.items():
            what = who | {"flavor": flavor, "resource": resource}
            self._set("cohort_subtree_quota", _units(resource, quota), what)
            self._set("cohort_subtree_resource_reservations", _units(resource, count.reserved[flavor, resource]), what)

    def _queue(self, queue: QuotaNode, count: Count) -> None:
        who, cohort = {"cluster_queue": queue.name}, self._declared_cohort(queue.name)
        self._counts("", count, who)
        status = "pending" if queue.name in self._view.layout.closed else "active"
        if self._controller.queues.queues[queue.name].stored.metadata.deletion_timestamp:
            status = "terminating"
        for each in ("pending", "active", "terminating"):
            self._set("cluster_queue_status", each == status, who, status=each)
        self._set("cluster_queue_info", 1, who, parent_cohort=cohort, root_cohort=queue.root if queue.parent else "")
        if self._controller.context.settings.share_rules:
            value = math.nan if queue.share.unbounded else queue.share.permille
            self._set("cluster_queue_weighted_share", value, who, cohort=cohort)
        for (flavor, resource), quota in queue.quotas.items():
            what = who | {"cohort": cohort, "flavor": flavor, "resource": resource}
            for name, amount in (
                ("nominal_quota", quota.nominal),
                ("borrowing_limit", quota.borrowing_limit),
                ("lending_limit", quota.lending_limit),
                ("resource_reservation", count.reserved[flavor, resource]),
                ("resource_usage", count.used[flavor, resource]),
            ):
                self._set(f"cluster_queue_{name}", _units(resource, amount), what)
        for resource in sorted({resource for _, resource in queue.quotas} | count.wanted.keys()):
            wanted = _units(resource, count.wanted[resource])
            self._set("cluster_queue_resource_pending", wanted, who, resource=resource)

    def _declared_cohort(self, name: str) -> str:
        """A queue under a cycle of cohorts has no parent in the tree, but keeps its label."""
        queue = self._view.layout.queues.get(name)
        return queue.parent or "" if queue else ""

    def _local_queue(self, key: str, local_queue: LocalQueue, count: Count) -> None:
        who = {"name": local_queue.name, "namespace": local_queue.namespace}
        self._counts("local_queue_", count, who)
        active = str(self._controller.queues.local_queue_health(key).active)
        for each in ("True", "False", "Unknown"):
            self._set("local_queue_status", each == active, who, active=each)
        if not (queue := self._view.layout.queues.get(local_queue.queue)):
            return
        for flavor, resource in queue.quotas:
            what = who | {"flavor": flavor, "resource": resource}
            self._set("local_queue_resource_reservation", _units(resource, count.reserved[flavor, resource]), what)
            self._set("local_queue_resource_usage", _units(resource, count.used[flavor, resource]), what)
        if queue.by_past_usage and (score := self._view.past_usage_score(key, local_queue.weight)) is not None:
            self._set("local_queue_admission_fair_sharing_usage", score, who, cluster_queue=queue.name)

    def _counts(self, prefix: str, count: Count, who: dict[str, str]) -> None:
        self._set(f"{prefix}pending_workloads", count.pending - count.inadmissible, who, status="active")
        self._set(f"{prefix}pending_workloads", count.inadmissible, who, status="inadmissible")
        self._set(f"{prefix}reserving_active_workloads", count.reserving, who)
        self._set(f"{prefix}admitted_active_workloads", count.admitted, who)
        self._set(f"{prefix}finished_workloads", count.finished, who)

    def _family(self, name: str) -> Metric:
        if name not in self._families:
            text = _HELP.get(name) or _HELP[name.removeprefix("local_queue_")]
            self._families[name] = Metric(f"kueue_{name}", text, "gauge")
        return self._families[name]

    def _set(self, metric: str, value: float, who: dict[str, str], **labels: str) -> None:
        family = self._family(metric)
        family.add_sample(family.name, {**who, **labels, "replica_role": self._role}, value)
