"""The namespaces and queues that one caller may see."""

from typing import NamedTuple

from bayplan.controllers.controller import Controller
from bayplan.controllers.frontends.registry import enabled_front_ends
from bayplan.web.access import Sight


class Viewer(NamedTuple):
    namespaces: frozenset[str] | None = None  # None: all of them
    queues: frozenset[str] | None = None

    @classmethod
    async def of(cls, controller: Controller, sight: Sight) -> "Viewer":
        if sight.everything:
            return cls()
        settings, front_ends = controller.context.settings, controller.registry.front_ends.values()
        homes = filter(None, (each.namespace(settings) for each in enabled_front_ends(settings)))
        namespaces = await sight.namespaces({*homes, *controller.engine.view.namespaces})
        return cls(namespaces, frozenset(queue for each in front_ends for queue in each.visible_queues(namespaces)))

    def has_namespace(self, name: str) -> bool:
        return self.namespaces is None or name in self.namespaces

    def sees(self, name: str) -> bool:
        """Whether the caller may see the object with this namespace/name."""
        return self.has_namespace(name.partition("/")[0])

    def has_queue(self, path: str) -> bool:
        return self.queues is None or path in self.queues
