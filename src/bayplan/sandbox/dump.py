"""A cluster's dump, and what must be added to it before an API server can hold it and run its jobs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, product

import msgspec

from bayplan.controllers.catalog import READERS
from bayplan.controllers.frontends.registry import wrap_bare
from bayplan.frontends.kueue.v1beta1 import upgrade
from bayplan.jobs.kinds import Index
from bayplan.model.quantity import spell
from bayplan.model.settings import OWN_NAMESPACE
from bayplan.objects import kinds
from bayplan.objects.bodies import at, key_of, leaving, manifest, maps_at
from bayplan.objects.documents import Document, read_documents
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Object, decode
from bayplan.sandbox.nodes import ready_node
from bayplan.sim.cron_jobs import CRON_JOB
from bayplan.sim.parents import parent_of
from bayplan.sim.quota_totals import quota_in

REPLICA_SET = Kind("ReplicaSet", "apps/v1", "replicasets", namespaced=True)
KINDS = (*(kind for kind in READERS if kind.plural != kinds.EVENT.plural), REPLICA_SET, CRON_JOB)
"""Only what scheduling reads. A Secret, a webhook or a MultiKueueCluster would have the sandbox call real servers."""

_INDEX = Index(KINDS)
_ADDED = "added by the sandbox"
_HOSTNAME = "kubernetes.io/hostname"
_MOST_NODES_FOR_A_QUEUE = 64


class Dump:
    """Raises InputError for a file that cannot be read. A bad object gets a note, and the rest go on."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.notes: list[str] = []
        self.objects: dict[Kind, dict[str, Document]] = {kind: {} for kind in KINDS}
        skipped: Counter[str] = Counter()
        for document in read_documents(paths, wrap_bare):
            try:
                if not self._collect(document):
                    skipped[document.body["kind"]] += 1
            except FieldError as error:
                self.notes.append(document.describe(f"left out: {error}"))
        if not any(self.objects.values()):
            raise InputError("\n".join(["the dump has no object that bayplan reads", *self.notes]))
        if skipped:
            self.notes.append(f"left out, as scheduling does not read them: {counted(skipped)}")
        if self.objects[kinds.ADMISSION_CHECK]:
            self.notes.append("no autoscaler or worker cluster answers admission checks here: jobs behind one wait")
        self._drop_pods_that_will_be_made_again()
        if not self.objects[kinds.NODE] and self._add(kinds.NODE, self._ample_nodes()):
            self.notes.append(
                "the dump has no nodes, so each flavor gets one that holds all quota: quota alone decides"
            )
        self._add(kinds.WORKLOAD_PRIORITY_CLASS, self._workload_priority_classes())
        self._add(kinds.PRIORITY_CLASS, self._priority_classes())
        namespaces = {at(each, "metadata", "namespace") for kind in KINDS for each in self.bodies(kind)} - {None}
        self._add(kinds.NAMESPACE, (manifest(kinds.NAMESPACE, name) for name in sorted(namespaces)))

    def bodies(self, *wanted: Kind) -> list[Json]:
        return [each.body for kind in wanted for each in self.objects[kind].values()]

    def _collect(self, document: Document) -> bool:
        """Whether the object is of a kind that the sandbox takes. Raises FieldError."""
        if not (kind := _INDEX.get(document.body["apiVersion"], document.body["kind"])):
            return False
        body = upgrade(document.body)
        meta = decode(msgspec.json.encode({"metadata": body.get("metadata", {})}), Object).metadata
        if not meta.name:
            raise FieldError("metadata.name", "is required")
        body = merged(body, {"metadata": {"namespace": (meta.namespace or "default") if kind.namespaced else None}})
        if not leaving(body) and OWN_NAMESPACE not in (meta.namespace, kind is kinds.NAMESPACE and meta.name):
            self.objects[kind][key_of(body)] = Document(document.source, body)
        return True

    def _add(self, kind: Kind, bodies: Iterable[Json]) -> bool:
        """Those that the dump lacks. Whether there were any."""
        missing = {key_of(body): Document(_ADDED, body) for body in bodies if key_of(body) not in self.objects[kind]}
        self.objects[kind] |= missing
        return bool(missing)

    def _drop_pods_that_will_be_made_again(self) -> None:
        """A Deployment that comes without its ReplicaSets makes new ones. Its old pods go, with their Workloads."""
        sets = {at(each, "metadata", "uid") for each in self.bodies(REPLICA_SET)}
        gone = set()
        for pod in self.bodies(kinds.POD):
            kind, key = parent_of(pod) or (None, "")
            if kind is kinds.DEPLOYMENT and key in self.objects[kind] and sets.isdisjoint(owner_uids(pod)):
                gone.add(at(self.objects[kinds.POD].pop(key_of(pod)).body, "metadata", "uid"))
        for workload in self.bodies(kinds.WORKLOAD):
            if not gone.isdisjoint(owner_uids(workload)):
                del self.objects[kinds.WORKLOAD][key_of(workload)]

    def _ample_nodes(self) -> Iterator[Json]:
        """One for each choice of flavors that a ClusterQueue offers."""
        total = quota_in(self.bodies(kinds.CLUSTER_QUEUE, kinds.COHORT))
        size = {"cpu": "1M", "memory": "1Ei", "pods": "1M"} | {name: spell(name, each) for name, each in total.items()}
        for queue in self.bodies(kinds.CLUSTER_QUEUE):
            groups = [
                [str(each.get("name")) for each in maps_at(group, "flavors")]
                for group in maps_at(queue, "spec.resourceGroups")
            ]
            for names in filter(None, islice(product(*groups), _MOST_NODES_FOR_A_QUEUE)):
                name, labels = ".".join(names), {"kubernetes.io/os": "linux"}
                for flavor in filter(None, map(self.objects[kinds.RESOURCE_FLAVOR].get, names)):
                    topology = self.objects[kinds.TOPOLOGY].get(str(at(flavor.body, "spec", "topologyName")))
                    levels = maps_at(topology and topology.body, "spec.levels")
                    labels |= {str(level.get("nodeLabel")): name[:63] for level in levels}
                    labels |= next(maps_at(flavor.body, "spec.nodeLabels"), {})
                yield ready_node(name, {_HOSTNAME: name[:63]} | labels, size, size)

    def _workload_priority_classes(self) -> Iterator[Json]:
        for spec in maps_at(self.bodies(kinds.WORKLOAD), "spec"):
            if at(spec, "priorityClassRef", "kind") == kinds.WORKLOAD_PRIORITY_CLASS.name:
                name = str(at(spec, "priorityClassRef", "name"))
                yield manifest(kinds.WORKLOAD_PRIORITY_CLASS, name, value=spec.get("priority", 0))

    def _priority_classes(self) -> Iterator[Json]:
        """The API server refuses a pod whose class it lacks. Those of the system are there from the start."""
        for spec in maps_at(self.bodies(kinds.WORKLOAD), "spec"):
            if at(spec, "priorityClassRef", "kind") == kinds.PRIORITY_CLASS.name:
                yield from _priority_class(at(spec, "priorityClassRef", "name"), spec)
        for spec in maps_at(self.bodies(kinds.POD), "spec"):
            yield from _priority_class(spec.get("priorityClassName"), spec)


def _priority_class(name: object, spec: Json) -> Iterator[Json]:
    if isinstance(name, str) and name and not name.startswith("system-") and "priority" in spec:
        policy = spec.get("preemptionPolicy", "PreemptLowerPriority")
        yield manifest(kinds.PRIORITY_CLASS, name, value=spec["priority"], preemptionPolicy=policy)


def owner_uids(body: Json) -> list[str]:
    return [str(owner.get("uid")) for owner in maps_at(body, "metadata.ownerReferences")]


def counted(by_kind: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in sorted(by_kind.items()))
