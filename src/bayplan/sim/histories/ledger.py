"""The histories of all jobs, and the steps that change one."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from bayplan.frontends.users import recorded_user
from bayplan.model.pod import Pod
from bayplan.objects.bodies import key_of
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import parse_time
from bayplan.sim.histories.job import Held, JobHistory, JobRun
from bayplan.sim.simulation import Simulation

_NOTHING: Held = {}


class Ledger:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._store = simulation.store
        self.lives: dict[str, JobHistory] = {}  # by the uid of what its user made
        self.last_change = self._store.now
        self.started = 0

    def open(self, kind: Kind, body: Json, local_queue: str | None) -> JobHistory:
        meta, now = body["metadata"], self._store.now
        submitted = min(now, parse_time(meta["creationTimestamp"])) if meta["creationTimestamp"] else now
        life = JobHistory(kind, key_of(body), submitted, local_queue)
        life.user = recorded_user(meta.get("annotations", {}))
        if traced := self._simulation.traced.pop(meta["uid"], None):
            life.name, life.traced = f"{traced.namespace}/{traced.name}", traced
        self.begin(meta["uid"], life)
        return life

    def begin(self, uid: str, life: JobHistory) -> None:
        self.lives[uid] = life
        self.last_change = self._store.now

    def start(self, life: JobHistory, usage: Held, *, born: bool = False) -> None:
        if not life.running:
            self.started += not life.runs
            life.was_running |= born
            life.runs.append(JobRun(self._store.now))
        self.use(life, usage)

    def stop(self, life: JobHistory, *, evicted: bool) -> None:
        if life.running:
            life.runs[-1].end, life.runs[-1].evicted = self._store.now, evicted
            self.last_change = self._store.now
            self.use(life, _NOTHING)

    def end(self, life: JobHistory) -> None:
        self.stop(life, evicted=False)
        if life.ended is None:
            life.ended = self.last_change = self._store.now

    def use(self, life: JobHistory, usage: Held) -> None:
        if not life.usage or life.usage[-1][1] != usage:
            life.usage.append((self._store.now, usage))
            self.last_change = self._store.now

    def of_owner(self, meta: Json) -> JobHistory | None:
        uids = (owner.get("uid") for owner in meta.get("ownerReferences", ()) if owner.get("kind") != "Pod")
        return next((self.lives[uid] for uid in uids if uid in self.lives), None)

    def pod_sets(self, pod_sets: Iterable[Json], namespace: str) -> list[tuple[int, Pod]]:
        """Empty for a job whose templates cannot be read; its reasons say why."""
        read = self._simulation.controller.context.templates.read
        with suppress(FieldError, MissingReference):
            return [
                (each.get("count", 1), read(msgspec.json.encode(each["template"]), namespace)[0]) for each in pod_sets
            ]
        return []
