"""Plays the resource managers and the agent of each node that has a NodeResourceTopology."""

from functools import partial

import msgspec

from bayplan.formats import kinds
from bayplan.formats.kubelet.reports import read_report, write_report
from bayplan.formats.meta import Json, Kind
from bayplan.formats.pod_facts import read_pod
from bayplan.model.refusals import Code, Refusal
from bayplan.numa.fleet import Fleet
from bayplan.sim.agenda import Agenda
from bayplan.sim.store import Store


class Agents:
    """Keeps books of its own, as a real node does, so a wrong prediction ends in a rejection here too."""

    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        self._fleet = Fleet()
        self._nodes: dict[str, str] = {}  # of the pods that hold something, by uid
        store.listeners.append(self._observe)

    def admit(self, pod: Json, *, started: bool) -> str | None:
        """The kubelet's reason, if it rejects the pod."""
        node = pod["spec"].get("nodeName", "")
        if node not in self._fleet:
            return None
        facts = read_pod(msgspec.json.encode(pod))
        uid, shape = facts.metadata.uid, facts.pod.shape
        if not self._fleet.concerns(shape):
            return None
        self._fleet.add(node, uid, shape, uid, started=started)
        if not started and uid in self._fleet.misfits(node):
            self._fleet.remove(node, uid)
            refusal = self._fleet.judge(node, shape)
            if isinstance(refusal, Refusal) and refusal.code is Code.KUBELET:
                return refusal.subject.partition(":")[0]
            return "TopologyAffinityError"
        self._nodes[uid] = node
        self._report_soon(node)
        return None

    def release(self, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        if node := self._nodes.pop(uid, None):
            self._fleet.remove(node, uid)
            self._report_soon(node)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind is kinds.NODE_TOPOLOGY and new and not old:
            self._fleet.set_report(read_report(msgspec.json.encode(new)))

    def _report_soon(self, node: str) -> None:
        self._agenda.set(("report", node), self._store.now, partial(self._report, node))

    def _report(self, node: str) -> None:
        report = self._fleet.predicted_report(node)
        self._fleet.set_report(report)
        self._store.patch(kinds.NODE_TOPOLOGY, node, write_report(report))
