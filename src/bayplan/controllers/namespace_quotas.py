"""Telling the engine of ResourceQuotas, and of the pods that count toward them."""

from collections import Counter

from bayplan.controllers.context import Context
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.registry import Registry
from bayplan.model.pod_admission import ResourceQuota
from bayplan.objects import kinds
from bayplan.objects.meta import Meta
from bayplan.objects.pod_admission.resource_quotas import counted
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.words import listed


class QuotaUsage:
    """Does nothing for a namespace that has no ResourceQuota."""

    def __init__(self, context: Context, registry: Registry) -> None:
        self._context = context
        self._registry = registry
        self._engine = context.engine
        self._namespaces = context.view.quota_namespaces
        self._warned: set[str] = set()  # uids

    def put_quota(self, key: str, uid: str, quota: ResourceQuota | None) -> None:
        namespace, _, name = key.partition("/")
        if not (quota and quota.not_honoured):
            self._warned.discard(uid)
        elif uid not in self._warned:
            self._warned.add(uid)
            meta, context = Meta(name, namespace, uid), self._context
            note = f"{listed(quota.not_honoured)}: not honoured for pods that bayplan places; give their queue a quota"
            context.warn(kinds.RESOURCE_QUOTA, meta, note)
            context.events.record(kinds.RESOURCE_QUOTA, meta, "NotHonoured", note, context.now, warning=True)
        known = namespace in self._namespaces
        self._engine.set_resource_quota(key, quota if quota and quota.hard else None)
        if not known and namespace in self._namespaces:
            self._count_all(namespace)

    def put_pod(self, namespace: str, uid: str, facts: PodFacts | None) -> None:
        if namespace in self._namespaces:
            self._engine.set_pod_footprint(namespace, uid, counted(facts) if facts else None)

    def count(self, job: QueuedJob) -> None:
        """Report the pods that a job has made, after its sync."""
        if not (self._namespaces and job.built) or (namespace := job.built.workload.namespace) not in self._namespaces:
            return
        made = Counter(pod.facts.pod.footprint for pod in job.pods if not pod.gone) if not job.over else Counter()
        if (run := job.run) and not job.job and not made:
            # Nothing may ever tie an outside integration's pods to it, so after a while they are taken to exist.
            context = self._context
            if not context.snapshot and context.now >= run.since + context.settings.pods_timeout:
                for each, size in zip(run.workload.pod_sets, run.sizes, strict=True):
                    made[each.pod.footprint] += size
        self._engine.set_pods_made(namespace, job.key, {each: count for each, count in made.items() if each})

    def _count_all(self, namespace: str) -> None:
        """Finished pods are not remembered, so for those from before this moment only the quota's status counts."""
        for uid, pod in self._registry.pods.items():
            if pod.facts.pod.namespace == namespace:
                self.put_pod(namespace, uid, pod.facts)
        for job in self._registry.jobs.values():
            if job.built and job.built.workload.namespace == namespace:
                self.count(job)
