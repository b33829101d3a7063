"""Questions about Workloads as the API server gives them."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.ownership import Owners
from bayplan.migrate.cluster import Cluster, title
from bayplan.model.settings import DEFAULT_SCHEDULER
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, holds, maps_at, place
from bayplan.objects.meta import Json


def has_quota(workload: Json) -> bool:
    return bool(workload.get("status", {}).get("admission")) and not holds(workload, "Finished")


def job_of(workload: Json) -> str:
    """The title of the object that its user made."""
    owner = controller_of(workload)
    return f"{owner['kind']} {place(workload)[0]}/{owner['name']}" if owner else title(workload)


def schedulers_of(workload: Json) -> set[str]:
    specs = maps_at(workload, "spec.podSets.template.spec")
    return {spec.get("schedulerName") or DEFAULT_SCHEDULER for spec in specs if not spec.get("nodeName")}


def _handed_over(workload: Json) -> Json | None:
    """The change that lets Kueue clear all of its status. It must have been read with its managedFields."""
    if holds(workload, "Finished"):
        return None
    return Owners(msgspec.json.encode(workload["metadata"].get("managedFields", []))).handover(leaving=True)


async def hand_over_fields(cluster: Cluster) -> int:
    """Gives each Workload's status to Kueue's field managers. Returns how many needed it."""
    whole = Cluster(cluster.client, managed_fields=True)
    return await whole.change_all(kinds.WORKLOAD, await whole.all(kinds.WORKLOAD), _handed_over)


class PodsByWorkload:
    """The pods of each Workload."""

    def __init__(self, pods: Iterable[Json]) -> None:
        self._pods: dict[object, list[Json]] = defaultdict(list)
        for pod in pods:
            meta = pod["metadata"]
            named = meta.get("annotations", {}).get(labels.WORKLOAD)
            for key in (meta["uid"], controller_of(pod).get("uid"), named and (meta["namespace"], named)):
                if key:
                    self._pods[key].append(pod)

    def get(self, workload: Json) -> list[Json]:
        keys = (place(workload), *(owner["uid"] for owner in maps_at(workload, "metadata.ownerReferences")))
        return list({pod["metadata"]["uid"]: pod for key in keys for pod in self._pods.get(key, ())}.values())
