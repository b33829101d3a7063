"""Admitted work that needs no node: the input has none, or a check would find it nodes elsewhere."""

from functools import partial

from bayplan.formats import kinds
from bayplan.formats.jobs.base import MULTIKUEUE
from bayplan.formats.kueue import labels
from bayplan.formats.kueue.checks import PROVISIONING
from bayplan.formats.meta import Json, Kind
from bayplan.formats.times import spell_time
from bayplan.sim.agenda import Agenda
from bayplan.sim.owners import named_owners
from bayplan.sim.parents import GROUP_INDEX, GROUP_OF_SET, Parents
from bayplan.sim.store import Store, key_of


class Offsite:
    def __init__(self, store: Store, agenda: Agenda, parents: Parents, *, nodeless: bool) -> None:
        self._store = store
        self._agenda = agenda
        self._parents = parents
        self._nodeless = nodeless
        self._owners: set[str] = set()  # their uids
        store.listeners.append(self._observe)

    def covers(self, job: Json) -> bool:
        meta = job["metadata"]
        return meta["uid"] in self._owners or (self._nodeless and bool(meta.get("labels", {}).get(labels.QUEUE)))

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind is not kinds.WORKLOAD or not new:
            return
        owners = new["metadata"].get("ownerReferences", ())
        if not self._runs_offsite(new):
            self._owners.difference_update(owner.get("uid") for owner in owners)
            return
        self._owners.update(owner.get("uid") for owner in owners)
        if any(owner[0] is kinds.POD or owner in self._parents.pods for owner in named_owners(new)):
            self._agenda.set(("offsite", kind, key_of(new)), self._store.now, partial(self._run_pods, key_of(new)))

    def _runs_offsite(self, workload: Json) -> bool:
        status, checks = workload.get("status", {}), self._store.objects[kinds.ADMISSION_CHECK]
        found = (checks[each["name"]] for each in status.get("admissionChecks", ()) if each["name"] in checks)
        if not self._nodeless and all(
            c.get("spec", {}).get("controllerName") not in (PROVISIONING, MULTIKUEUE) for c in found
        ):
            return False
        true = {each.get("type") for each in status.get("conditions", ()) if each.get("status") == "True"}
        return "Admitted" in true and not true & {"Evicted", "Finished"}

    def _run_pods(self, key: str) -> None:
        """Those that were there before their admission."""
        store = self._store
        workload = store.objects[kinds.WORKLOAD].get(key)
        if not workload or not self._runs_offsite(workload):
            return
        group = workload["metadata"].get("annotations", {}).get(GROUP_OF_SET)
        for owner in named_owners(workload):
            for name in [owner[1]] if owner[0] is kinds.POD else list(self._parents.pods.get(owner, ())):
                pod = store.objects[kinds.POD].get(name)
                if pod and pod["status"]["phase"] == "Pending" and not pod["spec"].get("nodeName"):
                    if group is None or pod["metadata"].get("labels", {}).get(GROUP_INDEX) == group:
                        store.patch(
                            kinds.POD, name, {"status": {"phase": "Running", "startTime": spell_time(store.now)}}
                        )
