"""Clears finished Jobs away, so that a long simulation's memory follows what is live and not all that ever ran."""

from bayplan.model.pod_admission import POD_OBJECTS
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at, holds, key_of
from bayplan.objects.meta import Json, Kind
from bayplan.sim.kubelets import is_live
from bayplan.sim.owners import named_owners
from bayplan.sim.store import Store

_COUNTED = ("spec", "hard", POD_OBJECTS)


class Sweeper:
    """Takes only what no later decision reads: a Job that no job owns, with its finished Workload and pods."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pods: dict[str, list[str]] = {}  # by their Job's key
        self._finished: dict[str, str] = {}  # the Jobs' keys, by their Workloads'
        store.listen(self._observe, kinds.POD, kinds.WORKLOAD)

    def sweep(self) -> None:
        """Deletes the Jobs that have finished. Call it while no write or decision is under way."""
        objects = self._store.objects
        while self._finished:
            workload, job = self._finished.popitem()
            pods = {key: pod for key in self._pods.pop(job, ()) if (pod := objects[kinds.POD].get(key))}
            body = objects[kinds.JOB].get(job)
            if not body or workload not in objects[kinds.WORKLOAD] or any(named_owners(body)):
                continue
            if objects[kinds.RESOURCE_QUOTA] and self._counts_pod_objects(body["metadata"]["namespace"]):
                continue
            if holds(body, "Complete", "Failed") and not any(map(_still_matters, pods.values())):
                self._store.delete(kinds.JOB, job)
                self._store.delete(kinds.WORKLOAD, workload)
                for key in pods:
                    self._store.delete(kinds.POD, key)

    def _counts_pod_objects(self, namespace: str) -> bool:
        quotas = self._store.objects[kinds.RESOURCE_QUOTA].values()
        return any(each["metadata"]["namespace"] == namespace and found_at(each, _COUNTED) for each in quotas)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if not new:
            return
        if kind is kinds.POD:
            if not old and (job := _job_above(new)):
                self._pods.setdefault(job, []).append(key_of(new))
        elif old and holds(new, "Finished") and (job := _job_above(new)):
            self._finished[key_of(new)] = job


def _job_above(body: Json) -> str | None:
    return next((key for kind, key in named_owners(body) if kind is kinds.JOB), None)


def _still_matters(pod: Json) -> bool:
    """The claim of an ephemeral volume goes with its pod, and that frees storage."""
    return is_live(pod) or any("ephemeral" in volume for volume in pod["spec"].get("volumes") or ())
