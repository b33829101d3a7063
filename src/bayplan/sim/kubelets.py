"""Plays every node's kubelet: a bound pod runs at once, and ends when its time is up."""

from collections.abc import Iterable

from bayplan.frontends.kueue import labels
from bayplan.model.clock import SECOND
from bayplan.objects import kinds
from bayplan.objects.bodies import holds, key_of, label
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_facts import DISRUPTED, FINISHED_PHASES
from bayplan.objects.times import parse_time, spell_time, timing_of
from bayplan.sim.agents import Agents
from bayplan.sim.hami_device_plugin import DevicePlugins
from bayplan.sim.store import Store


def is_live(pod: Json | None) -> bool:
    return pod is not None and pod["status"]["phase"] not in FINISHED_PHASES


def is_running(pod: Json | None) -> bool:
    return pod is not None and pod["status"]["phase"] == "Running"


def _is_unready(condition: Json) -> bool:
    return condition.get("type") == "Ready" and condition.get("status") != "True"


def lost_last_pod(store: Store, job: Json, old: Json | None, new: Json | None, live: Iterable[str]) -> bool:
    """Whether this change of a pod evicts the last one that ran of a job with no queue, which so starts over."""
    if not is_running(old) or is_live(new) or label(job, labels.QUEUE) or not holds(new or old, DISRUPTED):
        return False
    pods = store.objects[kinds.POD]
    return not any(is_running(pods.get(key)) for key in live)


class Kubelets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._agents = Agents(store)
        self._hami = DevicePlugins(store)
        store.listen(self._observe, kinds.POD)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        key, agenda, now = key_of(new or old or {}), self._store.agenda, self._store.now
        if not new or not is_live(new):
            for step in ("run", "end"):
                agenda.cancel((step, kind, key))
            if old:
                self._agents.release(old)
        elif "deletionTimestamp" in new["metadata"]:
            agenda.set(("run", kind, key), now, self._store.delete, kind, key)
        elif not is_running(new):
            if new["spec"].get("nodeName"):
                agenda.set(("run", kind, key), now, self._start, key)
        elif not is_running(old):
            if not old:
                self._agents.admit(new, started=True)
                if "startTime" not in new["status"]:  # it is not from a cluster
                    self._store.soon(self._hami.make_up_cards, key)
            self._plan_end(key, new)
        if new and is_running(new) and any(map(_is_unready, new["status"].get("conditions", ()))):
            agenda.set(("ready", kind, key), now, self._ready, key)
        if new and not old and is_live(new):
            end_at = timing_of(new["metadata"].get("annotations", {})).end_at
            if end_at is not None:
                agenda.set(("end", kind, key), self._store.epoch + end_at, self._end, key)

    def _start(self, key: str) -> None:
        pod = self._store.objects[kinds.POD][key]
        rejection = self._agents.admit(pod, started=False) or self._hami.admit(pod)
        self._store.agenda.cancel(("run", kinds.POD, key))  # the device plugin's write to the pod has set it again
        status = {"phase": "Failed" if rejection else "Running", "reason": rejection}
        self._store.patch(kinds.POD, key, {"status": status | {"startTime": spell_time(self._store.now)}})

    def _ready(self, key: str) -> None:
        if pod := self._store.objects[kinds.POD].get(key):
            conditions = [c | {"status": "True"} if _is_unready(c) else c for c in pod["status"]["conditions"]]
            self._store.patch(kinds.POD, key, {"status": {"conditions": conditions}})

    def _plan_end(self, key: str, pod: Json) -> None:
        started = pod["status"].get("startTime")
        run_for = timing_of(pod["metadata"].get("annotations", {})).run_for
        limit = pod["spec"].get("activeDeadlineSeconds", 0) * SECOND or None
        if lengths := [length for length in (run_for, limit) if length is not None]:
            overruns = run_for is not None and run_for > min(lengths)
            end = (parse_time(started) if started else self._store.now) + min(lengths)
            self._store.agenda.set(
                ("run", kinds.POD, key), end, self._end, key, "DeadlineExceeded" if overruns else None
            )

    def _end(self, key: str, failure: str | None = None) -> None:
        if not is_running(self._store.objects[kinds.POD][key]):
            failure = "EndedBeforeStart"
        self._store.patch(
            kinds.POD, key, {"status": {"phase": "Failed" if failure else "Succeeded", "reason": failure}}
        )
