"""What a new sandbox holds, and the jobs that it offers: the bundled example, made to fit."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import deepcopy
from itertools import cycle, islice
from math import ceil

from bayplan.api import EXAMPLE
from bayplan.frontends.kueue import labels
from bayplan.model.quantity import spell
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.documents import read_documents
from bayplan.objects.meta import Json, Kind
from bayplan.objects.resources import amounts_of
from bayplan.objects.times import RUN_FOR, parse_duration, spell_duration
from bayplan.sandbox.nodes import CPU_NODE, GPU, LEVELS, MODEL, NO_GPU, model_of, nodes_like, report_of

SPEED = 60  # an hour of the example takes a minute
_OWN_LOCAL_QUEUE, _OWN_CLUSTER_QUEUE = "user-queue", "cluster-queue"  # as in Kueue's examples
_TOPOLOGY = "racks"
_GPU_NODES_PER_CPU_NODE = 4


class Contents:
    def __init__(self) -> None:
        self._example: defaultdict[str, list[Json]] = defaultdict(list)
        for document in read_documents([EXAMPLE]):
            self._example[document.body["kind"]].append(document.body)

    def objects(self, gpu_nodes: int, *, taint_gpus: bool = False) -> Iterator[tuple[Kind, Json]]:
        """The objects, in the order to create them. Tainted GPU nodes come with a pool of CPU nodes."""
        patterns, flavors = list(islice(cycle(self._of(kinds.NODE)), gpu_nodes)), self._of(kinds.RESOURCE_FLAVOR)
        if taint_gpus:
            patterns += [CPU_NODE] * ceil(gpu_nodes / _GPU_NODES_PER_CPU_NODE)
            flavors.append(manifest(kinds.RESOURCE_FLAVOR, NO_GPU, spec={"nodeLabels": {MODEL: NO_GPU}}))
        nodes = list(nodes_like(patterns, taint_gpus=taint_gpus))
        for node in nodes:
            yield kinds.NODE, node
            if model_of(node) != NO_GPU:
                yield kinds.NODE_TOPOLOGY, report_of(node)
        yield _made(kinds.TOPOLOGY, _TOPOLOGY, spec={"levels": [{"nodeLabel": level} for level in LEVELS]})
        for flavor in flavors:
            flavor["spec"]["topologyName"] = _TOPOLOGY
            yield kinds.RESOURCE_FLAVOR, flavor
        yield from ((kinds.WORKLOAD_PRIORITY_CLASS, each) for each in self._of(kinds.WORKLOAD_PRIORITY_CLASS))
        yield from ((kinds.CLUSTER_QUEUE, each) for each in self._cluster_queues(nodes))
        for queue in self._of(kinds.LOCAL_QUEUE):
            yield _made(kinds.NAMESPACE, queue["metadata"]["namespace"])
            yield kinds.LOCAL_QUEUE, queue
        yield _made(kinds.LOCAL_QUEUE, _OWN_LOCAL_QUEUE, "default", spec={"clusterQueue": _OWN_CLUSTER_QUEUE})

    def busy_day(self) -> Iterator[Json]:
        """The example's jobs, sped up."""
        for job in self._of(kinds.JOB):
            meta = job["metadata"]
            meta["annotations"] = {RUN_FOR: spell_duration(parse_duration(meta["annotations"][RUN_FOR]) // SPEED)}
            if limit := meta["labels"].get(labels.TIME_LIMIT):
                meta["labels"][labels.TIME_LIMIT] = str(int(limit) // SPEED)
            yield job

    def _cluster_queues(self, nodes: list[Json]) -> list[Json]:
        """The teams share half of the cluster as in the example, and the user's own queue has the rest."""
        had, has = Counter(map(model_of, self._of(kinds.NODE))), Counter(map(model_of, nodes))
        left: Counter[tuple[str, str]] = Counter()
        for node in nodes:
            size = amounts_of(node["status"]["allocatable"], "")
            left.update({(model_of(node), resource): amount for resource, amount in size.items()})
        teams = self._of(kinds.CLUSTER_QUEUE)
        for team in teams:
            for flavor, quota in _quotas(team):
                resource = quota["name"]
                share = amounts_of({resource: quota["nominalQuota"]}, "")[resource] * has[flavor] // (2 * had[flavor])
                quota["nominalQuota"] = spell(resource, share)
                left[flavor, resource] -= share
        own: Json = deepcopy(teams[0]) | {"metadata": {"name": _OWN_CLUSTER_QUEUE}}
        if has[NO_GPU]:
            flavors = own["spec"]["resourceGroups"][0]["flavors"]
            flavors.insert(0, deepcopy(flavors[0]) | {"name": NO_GPU})
        for flavor, quota in _quotas(own):
            quota["nominalQuota"] = spell(quota["name"], left[flavor, quota["name"]])
        return [*teams, own]

    def _of(self, kind: Kind) -> list[Json]:
        return deepcopy(self._example[kind.name])


def first_job() -> Json:
    """The sample Job. It has only the queue label: the webhooks do the rest."""
    resources = {"limits": {GPU: 4, "cpu": 16, "memory": "64Gi"}}
    container = {"name": "main", "image": "busybox", "command": ["sleep", "5"], "resources": resources}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    job = manifest(kinds.JOB, "hello", "default", spec={"parallelism": 2, "completions": 2, "template": template})
    job["metadata"]["labels"] = {labels.QUEUE: _OWN_LOCAL_QUEUE}
    return job


def _quotas(queue: Json) -> Iterator[tuple[str, Json]]:
    for group in queue["spec"]["resourceGroups"]:
        yield from ((flavor["name"], quota) for flavor in group["flavors"] for quota in flavor["resources"])


def _made(kind: Kind, name: str, namespace: str = "", **fields: object) -> tuple[Kind, Json]:
    return kind, manifest(kind, name, namespace, **fields)
