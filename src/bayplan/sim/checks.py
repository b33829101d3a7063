"""Plays the controller of every admission check: each passes at once."""

from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import spell_time
from bayplan.sim.store import Store


def _pending(workload: Json) -> bool:
    status = workload.get("status", {})
    return "admission" in status and any(each["state"] == "Pending" for each in status.get("admissionChecks", ()))


class Checks:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.listen(self._observe, kinds.WORKLOAD)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if new and _pending(new):
            self._store.soon(self._pass, key_of(new))

    def _pass(self, key: str) -> None:
        workload = self._store.objects[kinds.WORKLOAD].get(key)
        if not workload or not _pending(workload):
            return
        ready = {"state": "Ready", "message": "Simulated", "lastTransitionTime": spell_time(self._store.now)}
        states = workload["status"]["admissionChecks"]
        states = [each | ready if each["state"] == "Pending" else each for each in states]
        self._store.patch(kinds.WORKLOAD, key, {"status": {"admissionChecks": states}})
