"""Telling the engine of ResourceQuotas, and of the pods that count toward them."""

from collections import Counter

from bayplan.controllers.context import Context
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.registry import Registry
from bayplan.model.pod_admission import ResourceQuota
from bayplan.objects.pod_admission.resource_quotas import counted
from bayplan.objects.pod_facts import PodFacts
from bayplan.scheduler.fit.namespace_quotas import NamespaceBooks, namespace_of


class QuotaUsage:
    """Does nothing for a namespace that has no ResourceQuota."""

    def __init__(self, context: Context, registry: Registry) -> None:
        self._context = context
        self._registry = registry
        self._books = context.engine.cache.namespace_quotas.books

    def put_quota(self, key: str, quota: ResourceQuota | None) -> None:
        namespace = key.partition("/")[0]
        quota = quota if quota and quota.hard else None
        if not (books := self._books.get(namespace) or (quota and self._open(namespace))):
            return
        if not quota and key not in books.quotas:
            return
        if books.set_quota(key, quota):
            self._context.engine.restocked()
        else:
            self._changed(books)
        if not books.quotas:
            del self._books[namespace]

    def put_pod(self, namespace: str, uid: str, facts: PodFacts | None) -> None:
        if (books := self._books.get(namespace)) and books.set_pod(uid, counted(facts) if facts else None):
            self._changed(books)

    def count(self, job: QueuedJob) -> None:
        """After its sync. The pods that it has are no longer to come."""
        if not (self._books and job.built and (books := self._books.get(namespace_of(job.built.workload)))):
            return
        made = Counter(pod.facts.pod.footprint for pod in job.pods if not pod.gone) if not job.over else Counter()
        if (run := job.run) and not job.job and not made:
            # Nothing may ever tie an outside integration's pods to it, so after a while they are taken to exist.
            context = self._context
            if not context.snapshot and context.now >= run.since + context.settings.pods_timeout:
                for each, size in zip(run.workload.pod_sets, run.sizes, strict=True):
                    made[each.pod.footprint] += size
        if books.set_made(job.key, {footprint: count for footprint, count in made.items() if footprint}):
            self._changed(books)

    def _open(self, namespace: str) -> NamespaceBooks:
        """Finished pods are not remembered, so for those from before this moment only the quota's status counts."""
        books = self._books[namespace] = NamespaceBooks()
        for uid, pod in self._registry.pods.items():
            if pod.facts.pod.namespace == namespace:
                books.set_pod(uid, counted(pod.facts))
        for run in self._context.engine.cache.runs.values():
            if namespace_of(run.workload) == namespace:
                books.add(run)
        for job in self._registry.jobs.values():
            if job.built and namespace_of(job.built.workload) == namespace:
                self.count(job)
        return books

    def _changed(self, books: NamespaceBooks) -> None:
        if books.refused:
            books.refused = False
            self._context.engine.allocations_changed()
