"""YuniKorn in a history: a pod's application and queue, and its queues as ClusterQueues for a replay."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.yunikorn.config import Config, lineage
from bayplan.frontends.yunikorn.config_maps import read_config_map, service_of
from bayplan.frontends.yunikorn.namespaces import namespace_of
from bayplan.frontends.yunikorn.placement import Placed, dynamic_queues, place
from bayplan.frontends.yunikorn.pods import ask_of, generated_app_id, names_application
from bayplan.history.made_queues import MadeQueue
from bayplan.history.records import Description, Sighting, storable
from bayplan.history.sightings import WirePod, pod_sighting
from bayplan.model.queues import User
from bayplan.model.settings import YUNIKORN
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Object, decode


class Task(Struct, frozen=True, gc=False):
    """A pod of an application, with what the placement rules need to know."""

    sighting: Sighting
    user: User


def is_task(pod: WirePod) -> bool:
    return pod.spec.scheduler_name == YUNIKORN or names_application(pod.metadata)


def task_of(pod: WirePod) -> Task | None:
    """None for a placeholder. Raises FieldError."""
    meta = pod.metadata
    if (ask := ask_of(meta, gangs=False)).placeholder:
        return None
    seen = pod_sighting(pod)
    description = replace(seen.description, asked_queue=storable(ask.queue))
    # A generated id is shared by all of a namespace's pods, or is one pod's alone. The owner says more.
    if ask.app_id != generated_app_id(meta.namespace, unique=False) and not ask.app_id.endswith(meta.uid):
        name = storable(ask.app_id)
        description = replace(description, job=f"{meta.namespace}/{name}", name=name)
    return Task(replace(seen, description=description), ask.user)


class Hierarchy:
    """The queues that the ConfigMaps, given as JSON, define. With none that can be read, a pod's word is taken."""

    def __init__(self, config_maps: Iterable[str]) -> None:
        self._config: Config | None = None
        with suppress(FieldError):
            if maps := [read_config_map(text.encode()) for text in config_maps]:
                self._config = service_of({each.metadata.name: each for each in maps}).config

    def queue_of(self, description: Description, user: User, namespace: str | None) -> str:
        """`namespace` is the Namespace as JSON."""
        if not self._config:
            return description.asked_queue
        annotations = decode(namespace.encode(), Object).metadata.annotations if namespace else {}
        tags = {"namespace": description.namespace, **namespace_of(annotations).tags}
        found = place(self._config.rules, self._config.queues, (), user, description.asked_queue, tags)
        return storable(found.path) if isinstance(found, Placed) else description.asked_queue

    def made_queues(self, leaves: Mapping[str, str | None]) -> list[MadeQueue]:
        """These leaves and the queues above them. Each leaf comes with the Namespace of its jobs, as JSON."""
        queues = dict(self._config.queues) if self._config else {}
        preempts = bool(self._config and self._config.preemption)
        made: dict[str, MadeQueue] = {}
        for leaf, namespace in leaves.items():
            queues |= {each.path: each for each in dynamic_queues(leaf, queues)}
            if leaf not in queues or not queues[leaf].leaf:
                made[leaf] = MadeQueue(leaf)
                continue
            if namespace:
                annotations = decode(namespace.encode(), Object).metadata.annotations
                queues[leaf] = namespace_of(annotations).applied_to(queues[leaf])
            for each in (queues[path] for path in lineage(leaf) if queues[path].parent):
                parent = each.parent if queues[each.parent].parent else None
                guaranteed = each.guaranteed if each.leaf else ()
                made[each.path] = MadeQueue(each.path, parent, each.leaf, guaranteed, each.maximum, preempts)
        return list(made.values())
