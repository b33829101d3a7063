"""Admitted work that needs no node: the input has none, or a check would find it nodes elsewhere."""

from bayplan.controllers.controller import Controller
from bayplan.controllers.job.queued_pods import QueuedPods
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.checks import PROVISIONING
from bayplan.jobs.base import MULTIKUEUE
from bayplan.objects import kinds
from bayplan.objects.bodies import holds, key_of
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import spell_time
from bayplan.sim.store import Store


class Offsite:
    def __init__(self, store: Store, *, nodeless: bool) -> None:
        self._store = store
        self._nodeless = nodeless
        self._workloads: set[str] = set()  # the keys of those that run offsite now
        self._owners: set[str] = set()  # the uids of their owners
        store.listen(self._observe, kinds.WORKLOAD)

    def covers(self, job: Json) -> bool:
        meta = job["metadata"]
        return meta["uid"] in self._owners or (self._nodeless and bool(meta.get("labels", {}).get(labels.QUEUE)))

    def start_pods(self, controller: Controller) -> bool:
        """Starts the offsite pods that were queued as pods, not through a job. Returns whether there were any."""
        if not (self._workloads and controller.registry.groups):
            return False
        keys = [
            pod.facts.metadata.key
            for entry in map(controller.registry.jobs.get, controller.engine.view.runs)
            if isinstance(entry, QueuedPods) and entry.stored and entry.stored.metadata.key in self._workloads
            for pod in entry.pods
            if pod.cleared and pod.bindable and pod.facts.phase != "Running"
        ]
        for key in keys:
            self._store.patch(
                kinds.POD, key, {"status": {"phase": "Running", "startTime": spell_time(self._store.now)}}
            )
        return bool(keys)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if workload := new or old:
            owners = (owner.get("uid") for owner in workload["metadata"].get("ownerReferences", ()))
            if new and self._runs_offsite(new):
                self._workloads.add(key_of(new))
                self._owners.update(owners)
            elif key_of(workload) in self._workloads:
                self._workloads.remove(key_of(workload))
                self._owners.difference_update(owners)

    def _runs_offsite(self, workload: Json) -> bool:
        known, status = self._store.objects[kinds.ADMISSION_CHECK], workload.get("status", {})
        checks = (known.get(each["name"], {}).get("spec", {}) for each in status.get("admissionChecks", ()))
        if not self._nodeless and all(each.get("controllerName") not in (PROVISIONING, MULTIKUEUE) for each in checks):
            return False
        return holds(workload, "Admitted") and not holds(workload, "Evicted", "Finished")
