"""Queued pods, marked as Kueue's webhook and reconcilers would have marked them.

Kueue cannot do that itself afterwards: its webhook refuses those changes to a pod that has no gate.
"""

from collections import defaultdict
from collections.abc import Iterable

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks as marks
from bayplan.jobs.base import workload_name_for
from bayplan.jobs.leader_worker_set import GROUP_INDEX, LEADER_NAME, SET_NAME
from bayplan.jobs.pod import MAIN
from bayplan.migrate.kueue.installation import FINALIZER_NOTE
from bayplan.migrate.kueue.workloads import has_quota
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, controller_of, has_ended, holds, label, leaving, maps_at, name_of, place
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json

_FINALIZER = marks.MANAGED
_INDEX_LABEL = "kueue.x-k8s.io/pod-group-pod-index-label"
_LONGEST_LABEL = 63
REPLACE_PODS = ("ReplicaSet", kinds.STATEFUL_SET.name)  # these count no deleted pod as a failure


class QueuedPods:
    """Kueue deletes a pod of its own that is neither gated nor admitted, and no gate can be added to a pod.

    That suits one whose owner makes another. The rest are taken out of their queue, so that they are not lost.
    """

    def __init__(self, workloads: Iterable[Json], pods: Iterable[Json]) -> None:
        unfinished = [each for each in workloads if not holds(each, "Finished")]
        self._by_name = {place(each): each for each in unfinished}
        self._by_owner: dict[str, Json] = {}
        self._set_uids: dict[tuple[str, str], str] = {}  # of each LeaderWorkerSet
        for workload in unfinished:
            for owner in maps_at(workload, "metadata.ownerReferences"):
                if owner["kind"] == kinds.LEADER_WORKER_SET.name:
                    self._set_uids[place(workload)[0], owner["name"]] = owner["uid"]
                elif owner["kind"] in (kinds.POD.name, kinds.STATEFUL_SET.name):
                    self._by_owner[owner["uid"]] = workload
        groups: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
        for pod in pods:
            if self._workload_of(pod) or label(pod, marks.MANAGED):
                groups[place(pod)[0], _group_of(pod) or pod["metadata"]["uid"]].append(pod)
        lost = [pod for members in groups.values() if self._would_be_lost(members) for pod in members]
        self._unqueued = {pod["metadata"]["uid"] for pod in lost}
        self.unqueued = [pod for pod in lost if not (has_ended(pod) or leaving(pod))]
        self.spent = list({place(each): each for each in map(self._workload_of, lost) if each}.values())
        """Their Workloads, which Kueue would admit and never release."""

    def change(self, pod: Json) -> Json | None:
        meta = pod["metadata"]
        if meta["uid"] in self._unqueued:
            wanted: Json = {"labels": {marks.MANAGED: None}, "annotations": {FINALIZER_NOTE: None}}
            if _FINALIZER in meta.get("finalizers", ()):
                wanted["finalizers"] = [each for each in meta["finalizers"] if each != _FINALIZER]
        elif (workload := self._workload_of(pod)) and not leaving(pod):
            wanted = _marks(pod, workload)
        else:
            return None
        meta = {"labels": {}, "annotations": {}} | meta
        return None if merged(meta, wanted) == meta else {"metadata": wanted}

    def _workload_of(self, pod: Json) -> Json | None:
        namespace = place(pod)[0]
        if uid := self._set_uids.get((namespace, label(pod, SET_NAME))):
            name = f"{label(pod, SET_NAME)}-{label(pod, GROUP_INDEX)}"
            return self._by_name.get((namespace, workload_name_for(kinds.LEADER_WORKER_SET, name, uid)))
        owned = self._by_owner.get(pod["metadata"]["uid"]) or self._by_owner.get(controller_of(pod).get("uid", ""))
        return owned or self._by_name.get((namespace, _group_of(pod)))

    def _would_be_lost(self, members: list[Json]) -> bool:
        live = [pod for pod in members if not (has_ended(pod) or leaving(pod))]
        if not live or any(pod["spec"].get("nodeName") for pod in live):
            return False
        workload = self._workload_of(live[0])
        if workload and has_quota(workload) and holds(workload, "Admitted") and not holds(workload, "Evicted"):
            return False
        return any(not _gated(pod) and controller_of(pod).get("kind") not in REPLACE_PODS for pod in live)


def _marks(pod: Json, workload: Json) -> Json:
    queue = workload["spec"].get("queueName")
    own_labels = {marks.MANAGED: "true"} | ({labels.QUEUE: queue} if queue else {})
    owners = {owner["kind"] for owner in maps_at(workload, "metadata.ownerReferences")}
    parent = next((kind for kind in (kinds.LEADER_WORKER_SET, kinds.STATEFUL_SET) if kind.name in owners), None)
    if not parent:
        # It keeps a pod that has ended until Kueue has counted it.
        held = [] if annotation(pod, marks.PARENT) else [_FINALIZER]
        finalizers = list(dict.fromkeys([*pod["metadata"].get("finalizers", ()), *held]))
        return {"labels": own_labels} | ({"finalizers": finalizers} if finalizers else {})
    pod_sets, name = workload["spec"]["podSets"], name_of(workload)
    role = MAIN if len(pod_sets) == 1 else "worker" if annotation(pod, LEADER_NAME) else "leader"
    annotations = {
        marks.PARENT: marks.PARENT_KINDS[parent],
        marks.TOTAL: str(sum(each["count"] for each in pod_sets)),
        marks.SERVING: "true",
        marks.ROLE: role,
    }
    if parent is kinds.STATEFUL_SET:
        annotations |= {marks.FAST: "true", _INDEX_LABEL: "apps.kubernetes.io/pod-index"}
    # Kueue reads the annotations first, or only the labels where WorkloadIdentifierAnnotations is off.
    names = {marks.GROUP: name, labels.PREBUILT: name}
    return {"labels": own_labels | (names if len(name) <= _LONGEST_LABEL else {}), "annotations": annotations | names}


def _group_of(pod: Json) -> str:
    return annotation(pod, marks.GROUP) or label(pod, marks.GROUP)


def _gated(pod: Json) -> bool:
    return any(gate["name"] == marks.GATE for gate in maps_at(pod, "spec.schedulingGates"))
