"""Plays the controllers of Deployments, StatefulSets and LeaderWorkerSets: they make pods, and replace evicted ones."""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple, TypeAlias

import msgspec

from bayplan.frontends.kueue.workloads import MOST_PODS, Count
from bayplan.jobs.leader_worker_set import LEADER_NAME, group_pod, read_leader_worker_set
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.jobs.replicas import ordinal_labels
from bayplan.jobs.stateful_set import claim_name
from bayplan.model.clock import SECOND
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of, reference_to
from bayplan.objects.defaulting import Defaults
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Wire, decode
from bayplan.objects.times import END_AT, RUN_FOR, parse_time
from bayplan.plugins.volumes.objects.catalog import CLAIM
from bayplan.sim.admission import admit_pod
from bayplan.sim.kubelets import is_live, is_running
from bayplan.sim.owners import named_owners
from bayplan.sim.store import Store

_LWS = "leaderworkerset.sigs.k8s.io/"
_HASH = "pod-template-hash"
_Name: TypeAlias = tuple[Kind, str]


class _Group(Wire, frozen=True):
    worker_template: Json
    leader_template: Json | None = None
    size: Annotated[int, msgspec.Meta(ge=1)] = 1


class _Spec(Wire, frozen=True):
    replicas: Count = 1
    template: Json | None = None
    leader_worker_template: _Group | None = None


class _Parent(Wire, frozen=True):
    spec: _Spec


class Declared(NamedTuple):
    field: str
    template: Json
    pods: int


def declared(kind: Kind, body: Json) -> list[Declared]:
    """Raises FieldError."""
    spec = decode(msgspec.json.encode(body), _Parent).spec
    field = "spec.leaderWorkerTemplate" if kind is kinds.LEADER_WORKER_SET else "spec.template"
    if kind is kinds.LEADER_WORKER_SET and (group := spec.leader_worker_template):
        leader = "leaderTemplate" if group.leader_template else "workerTemplate"
        found = [
            Declared(f"{field}.{leader}", group.leader_template or group.worker_template, spec.replicas),
            Declared(f"{field}.workerTemplate", group.worker_template, spec.replicas * (group.size - 1)),
        ]
    elif kind is not kinds.LEADER_WORKER_SET and spec.template:
        found = [Declared(field, spec.template, spec.replicas)]
    else:
        raise FieldError(field, "is required")
    if sum(each.pods for each in found) > MOST_PODS:
        raise FieldError("spec.replicas", f"makes more than the limit of {MOST_PODS:,} pods")
    return found


def parent_of(pod: Json) -> _Name | None:
    meta = pod["metadata"]
    marks = meta.get("labels", {})
    if name := marks.get(f"{_LWS}name"):
        return kinds.LEADER_WORKER_SET, f"{meta['namespace']}/{name}"
    for owner in meta.get("ownerReferences", ()):
        if owner.get("kind") == "ReplicaSet" and _HASH in marks:
            return kinds.DEPLOYMENT, f"{meta['namespace']}/{owner.get('name', '').removesuffix(f'-{marks[_HASH]}')}"
    return next((owner for owner in named_owners(pod) if owner[0] is kinds.STATEFUL_SET), None)


class Parents:
    """A parent that has a status has made its pods already, so it only replaces those that go."""

    def __init__(self, store: Store, defaults: Defaults) -> None:
        self._store = store
        self._defaults = defaults
        self.pods: dict[_Name, dict[str, None]] = {}  # the keys of each parent's
        self._paced: set[_Name] = set()  # StatefulSets that wait for `minReadySeconds` between pods
        store.listen(self._observe, kinds.POD, *PARENT_KINDS)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind in PARENT_KINDS and new and not old:
            self.pods.setdefault((kind, key_of(new)), {})
            spec = new["spec"]
            if (
                kind is kinds.STATEFUL_SET
                and spec.get("minReadySeconds")
                and spec.get("podManagementPolicy") != "Parallel"
            ):
                self._paced.add((kind, key_of(new)))
            if not new.get("status") and not new["metadata"].get("ownerReferences"):
                self._wake((kind, key_of(new)))
        elif kind is kinds.POD and self.pods and not (old and new) and (parent := parent_of(new or old or {})):
            if new and parent in self.pods:
                self.pods[parent][key_of(new)] = None
            elif old and key_of(old) in self.pods.get(parent, ()):
                del self.pods[parent][key_of(old)]
                if is_live(old):
                    self._wake(parent)
        started = kind is kinds.POD and self._paced and is_running(new) and not is_running(old)
        if started and new and (parent := parent_of(new)) and parent in self._paced:
            self._wake(parent)

    def _wake(self, parent: _Name) -> None:
        self._store.agenda.set(("sync", *parent), self._store.now, self._sync, parent)

    def _sync(self, parent: _Name) -> None:
        kind, body = parent[0], self._store.objects[parent[0]][parent[1]]
        meta, sets = body["metadata"], declared(kind, body)
        missing = sum(each.pods for each in sets) - len(self.pods[parent])
        if parent in self._paced:
            missing = min(missing, int(self._count_available(parent, body) == len(self.pods[parent])))
        times = {key: value for key, value in meta.get("annotations", {}).items() if key in (RUN_FOR, END_AT)}
        for template, own in _MAKERS[kind](body, sets):
            if missing > 0 and f"{meta['namespace']}/{own['name']}" not in self._store.objects[kinds.POD]:
                missing -= 1
                marks = {key: template.get("metadata", {}).get(key, {}) for key in ("labels", "annotations")}
                own = merged(merged(marks, own), {"namespace": meta["namespace"], "annotations": times})
                pod = {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "metadata": own,
                    "spec": self._claimed(body, own, template["spec"]),
                }
                self._store.submit_pod(admit_pod(pod, self._defaults), partial(self._wake, parent))

    def _count_available(self, parent: _Name, body: Json) -> int:
        """Counts the pods ready for `minReadySeconds`, stores the count, and sets a timer for the next such pod."""
        store, wait = self._store, body["spec"]["minReadySeconds"] * SECOND
        pods = filter(is_running, (store.objects[kinds.POD][key] for key in self.pods[parent]))
        moments = [parse_time(at) + wait if (at := pod["status"].get("startTime")) else 0 for pod in pods]
        if later := [moment for moment in moments if moment > store.now]:
            self._store.agenda.set(("available", *parent), min(later), self._sync, parent)
        available = len(moments) - len(later)
        if available != body.get("status", {}).get("availableReplicas", 0):
            store.patch(*parent, {"status": {"availableReplicas": available}})
        return available

    def _claimed(self, parent: Json, pod: Json, spec: Json) -> Json:
        """Makes the claims that a StatefulSet's templates give this pod. They outlive it."""
        volumes = {}
        for template in parent["spec"].get("volumeClaimTemplates", ()):
            name = template["metadata"]["name"]
            meta = template["metadata"] | {"name": claim_name(name, pod["name"]), "namespace": pod["namespace"]}
            claim = {"apiVersion": "v1", "kind": CLAIM.name, "metadata": meta, "spec": template["spec"]}
            if key_of(claim) not in self._store.objects[CLAIM]:
                self._store.create(CLAIM, claim)
            volumes[name] = {"name": name, "persistentVolumeClaim": {"claimName": meta["name"]}}
        others = [each for each in spec.get("volumes", ()) if each.get("name") not in volumes]
        return spec | {"volumes": [*volumes.values(), *others]} if volumes else spec


def _between(kind: str, name: str, parent: Json) -> Json:
    """A reference to the object that stands between a parent and its pods, which is left out of the store."""
    uid = hashlib.sha1(f"{parent['metadata']['uid']}/{name}".encode(), usedforsecurity=False).hexdigest()[:32]
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": True}


def _of_deployment(body: Json, sets: list[Declared]) -> Iterator[tuple[Json, Json]]:
    ((_, template, pods),) = sets
    digest = hashlib.sha1(msgspec.json.encode(template), usedforsecurity=False).hexdigest()[:10]
    owner = _between("ReplicaSet", f"{body['metadata']['name']}-{digest}", body)
    for index in range(pods):
        yield template, {"name": f"{owner['name']}-{index}", "labels": {_HASH: digest}, "ownerReferences": [owner]}


def _ordinal(owner: Json, index: int) -> Json:
    name = f"{owner['name']}-{index}"
    return {"name": name, "labels": ordinal_labels(owner["name"], index), "ownerReferences": [owner]}


def _of_stateful_set(body: Json, sets: list[Declared]) -> Iterator[tuple[Json, Json]]:
    first = body["spec"].get("ordinals", {}).get("start", 0)
    for index in range(first, first + sets[0].pods):
        yield sets[0].template, _ordinal(reference_to(body), index)


def _of_leader_worker_set(body: Json, sets: list[Declared]) -> Iterator[tuple[Json, Json]]:
    (leaders, workers), name = sets, body["metadata"]["name"]
    parent = read_leader_worker_set(msgspec.json.encode(body))
    for group in range(leaders.pods):
        size, leader = 1 + workers.pods // leaders.pods, f"{name}-{group}"
        for index in range(size):
            notes = {f"{_LWS}size": str(size)} | ({LEADER_NAME: leader} if index else {})
            own = _ordinal(_between("StatefulSet", leader if index else name, body), index or group)
            yield (
                group_pod(parent, group, index, (workers if index else leaders).template),
                own | {"annotations": notes},
            )


_MAKERS = {
    kinds.DEPLOYMENT: _of_deployment,
    kinds.STATEFUL_SET: _of_stateful_set,
    kinds.LEADER_WORKER_SET: _of_leader_worker_set,
}
