"""Plays the kubelet's resource managers on each node that has a NodeResourceTopology."""

from collections.abc import Callable

import msgspec

from bayplan.model.numa import Report
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Json
from bayplan.objects.pod_facts import read_pod
from bayplan.plugins.numa.cache import NumaCache
from bayplan.plugins.numa.objects.reports import read_report


class Managers:
    """Keeps books of its own, as a real node does, so a wrong prediction ends in a rejection here too."""

    def __init__(self, changed: Callable[[str], None]) -> None:
        """`changed` is told of each node whose report is out of date."""
        self._changed = changed
        self._numa = NumaCache()
        self._nodes: dict[str, str] = {}  # of the pods that hold something, by uid

    def __contains__(self, node: str) -> bool:
        return node in self._numa

    def add_node(self, topology: Json) -> None:
        self._numa.set_report(read_report(msgspec.json.encode(topology)))

    def admit(self, pod: Json, *, started: bool) -> str | None:
        """The kubelet's reason, if it rejects the pod."""
        node = pod["spec"].get("nodeName", "")
        if node not in self._numa:
            return None
        facts = read_pod(msgspec.json.encode(pod))
        uid, shape = facts.metadata.uid, facts.pod.shape
        if not self._numa.concerns(shape):
            return None
        self._numa.add(node, uid, shape, uid, started=started)
        if not started and uid in self._numa.misfits(node):
            self._numa.remove(node, uid)
            refusal = self._numa.judge(node, shape)
            if isinstance(refusal, Refusal) and refusal.code is Code.KUBELET:
                return refusal.subject.partition(":")[0]
            return "TopologyAffinityError"
        self._nodes[uid] = node
        self._changed(node)
        return None

    def release(self, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        if node := self._nodes.pop(uid, None):
            self._numa.remove(node, uid)
            self._changed(node)

    def report(self, node: str) -> Report:
        report = self._numa.predicted_report(node)
        self._numa.set_report(report)
        return report
