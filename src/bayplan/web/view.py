"""The namespaces and queues that one caller may see."""

from typing import NamedTuple

from bayplan.controllers.controller import Controller
from bayplan.frontends.yunikorn.config import lineage
from bayplan.web.access import Sight


class Viewer(NamedTuple):
    namespaces: frozenset[str] | None = None  # None: all of them
    queues: frozenset[str] | None = None

    @classmethod
    async def of(cls, controller: Controller, sight: Sight) -> "Viewer":
        """A queue that a placement rule made is often named after a namespace or user, so it shows only to its own."""
        if sight.everything:
            return cls()
        applications, home = controller.registry.applications, controller.context.settings.yunikorn_namespace
        namespaces = await sight.namespaces({home, *controller.engine.view.namespaces})
        known = (*applications.by_key.values(), *applications.ended)
        used = {each.queue for each in known if each.queue and each.namespace in namespaces}
        configured = (path for path, queue in applications.hierarchy.queues.items() if queue.managed)
        return cls(namespaces, frozenset((*configured, *(above for path in used for above in lineage(path)))))

    def has_namespace(self, name: str) -> bool:
        return self.namespaces is None or name in self.namespaces

    def sees(self, name: str) -> bool:
        """Whether the caller may see the object with this namespace/name."""
        return self.has_namespace(name.partition("/")[0])

    def has_queue(self, path: str) -> bool:
        return self.queues is None or path in self.queues
