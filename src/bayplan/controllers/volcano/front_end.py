"""Volcano as a front end. Its readers and its controller are imported once they are needed."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.controller import FrontEndController
from bayplan.controllers.frontends.interface import FrontEnd
from bayplan.frontends.volcano import keys
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Meta


def _reader(module: str, name: str) -> Callable[[Encoded], Any]:
    return lambda data: getattr(import_module(f"bayplan.frontends.volcano.{module}"), name)(data)


class Volcano(FrontEnd):
    name = keys.VOLCANO
    domain = keys.DOMAIN
    readers = {
        keys.CONF: _reader("scheduler_conf", "read_scheduler_conf"),
        keys.QUEUE: _reader("queues", "read_queue"),
        keys.JOB: _reader("jobs", "read_job"),
        keys.POD_GROUP: _reader("pod_groups", "read_pod_group"),
    }
    writes = ((keys.POD_GROUP, "", ("patch",)), (keys.QUEUE, "status", ("patch",)))

    def claims(self, pod: Meta) -> bool:
        return keys.GROUP_NAME in pod.annotations

    def controller(self, context: Context) -> FrontEndController:
        from bayplan.controllers.volcano.controller import VolcanoGroups

        return VolcanoGroups(context)

    def problem_in(self, objects: Mapping[str, Any]) -> tuple[str, FieldError] | None:
        """Its readers refuse little, so that on a cluster a bad object can say what is wrong with it."""
        return next(((key, FieldError("", each.problem)) for key, each in objects.items() if each.problem), None)
