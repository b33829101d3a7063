"""ClusterQueues and Cohorts that stand, in a replay, for recorded queues that were not Kueue's."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from bayplan.model.quantity import Amounts, spell
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json

_ROOT = "recorded-root"  # the cohort that holds what no queue is guaranteed, and the flavor


class MadeQueue(Struct, frozen=True):
    path: str
    parent: str | None = None
    leaf: bool = True
    guaranteed: Amounts = ()
    maximum: Amounts = ()
    reclaims: bool = False


def manifests_for(
    queues: Sequence[MadeQueue], capacity: Mapping[str, int], taken: Collection[str]
) -> tuple[list[Json], dict[str, str]]:
    """The objects, and each leaf's ClusterQueue. A guarantee is nominal quota, and the rest is borrowed."""
    names: dict[str | None, str] = {None: _ROOT}
    used = {_ROOT, *taken}
    for number, queue in enumerate(queues):
        name = re.sub(r"[^a-z0-9]+", "-", queue.path.lower())[:50].strip("-") or "no-queue"
        names[queue.path] = f"{name}-{number}" if name in used else name
        used.add(names[queue.path])
    parents = {queue.path: queue.parent for queue in queues}
    below: dict[str | None, Counter[str]] = {path: Counter() for path in names}
    for queue in queues:
        below[None].update(dict(queue.guaranteed))
        path: str | None = queue.path
        while path is not None:
            below[path].update(dict(queue.guaranteed))
            path = parents[path]

    def groups(nominal: Mapping[str, int], borrowable: Mapping[str, int]) -> list[Json]:
        resources = [
            {"name": name, "nominalQuota": spell(name, max(0, nominal.get(name, 0)))}
            | ({"borrowingLimit": spell(name, max(0, borrowable[name]))} if name in borrowable else {})
            for name in capacity
        ]
        return [{"coveredResources": list(capacity), "flavors": [{"name": _ROOT, "resources": resources}]}]

    spare = {name: size - below[None][name] for name, size in capacity.items()}
    objects = [
        manifest(kinds.RESOURCE_FLAVOR, _ROOT),
        manifest(kinds.COHORT, _ROOT, spec={"resourceGroups": groups(spare, {})}),
    ]
    for queue in queues:
        borrowable = {name: most - below[queue.path][name] for name, most in queue.maximum}
        spec: Json = {"resourceGroups": groups(dict(queue.guaranteed), borrowable)}
        if queue.leaf:
            preemption = {"reclaimWithinCohort": "Any" if queue.reclaims else "Never"}
            spec |= {"cohortName": names[queue.parent], "namespaceSelector": {}, "preemption": preemption}
        else:
            spec["parentName"] = names[queue.parent]
        objects.append(manifest(kinds.CLUSTER_QUEUE if queue.leaf else kinds.COHORT, names[queue.path], spec=spec))
    return objects, {queue.path: names[queue.path] for queue in queues if queue.leaf}
