"""Plays whoever runs a Workload that has no job in the input: it is finished when its time is up."""

import msgspec

from bayplan.frontends.kueue.workload_status import StatusEdit
from bayplan.frontends.kueue.workloads import read_workload
from bayplan.model.clock import SECOND
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import timing_of
from bayplan.sim.owners import named_owners
from bayplan.sim.store import Store


class Integrations:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.listen(self._observe, kinds.WORKLOAD)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if not new or self._has_job(new):
            return
        key, stored = key_of(new), read_workload(msgspec.json.encode(new))
        timing, limit = timing_of(stored.metadata.annotations), stored.spec.maximum_execution_time_seconds
        length = limit * SECOND if timing.run_for is None and limit else timing.run_for
        ends = [] if timing.end_at is None else [self._store.epoch + timing.end_at]
        if stored.admission and not stored.evicted and length is not None:
            ends.append(stored.admission.at + length)
        if ends and not stored.finished:
            self._store.agenda.set(("end", kind, key), min(ends), self._finish, key)
        else:
            self._store.agenda.cancel(("end", kind, key))

    def _has_job(self, workload: Json) -> bool:
        return any(key in self._store.objects[kind] for kind, key in named_owners(workload))

    def _finish(self, key: str) -> None:
        stored = read_workload(msgspec.json.encode(self._store.objects[kinds.WORKLOAD][key]))
        status = StatusEdit(stored, self._store.now).finish("Succeeded" if stored.admission else "Failed", "")
        self._store.patch(kinds.WORKLOAD, key, {"status": status})
