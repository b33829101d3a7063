"""A front end whose groups are each one stored object, with no queue."""

from collections.abc import Iterable
from typing import Any

from bayplan.controllers.context import Context
from bayplan.controllers.podgroups.controller import GroupController
from bayplan.controllers.podgroups.spec import GroupSpec
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind, Meta


class StoredGroups(GroupController):
    def __init__(self, context: Context, scheme: str, kinds: Iterable[Kind]) -> None:
        super().__init__(context, scheme)
        # By kind and key, each as its reader gives it. One that cannot be read is a spec that says so.
        self.objects: dict[Kind, dict[str, Any]] = {kind: {} for kind in kinds}

    def observe(self, kind: Kind, key: str, value: Any) -> None:
        if kind not in self.objects:
            return
        if value is None:
            self.objects[kind].pop(key, None)
        else:
            self.objects[kind][key] = value
        namespace, _, name = key.partition("/")
        for each in self.groups_in(kind, namespace, name):
            self.changed(namespace, each)

    def observe_invalid(self, kind: Kind, meta: Meta, error: FieldError) -> None:
        if kind in self.objects:
            problem = f"{kind.name} {meta.key} is invalid: {error}"
            self._context.events.record(kind, meta, Code.INVALID.value, problem, self._context.now, warning=True)
            self.observe(kind, meta.key, GroupSpec(kind, meta, 1, obstacle=Refusal(Code.INVALID, problem)))

    def groups_in(self, kind: Kind, namespace: str, name: str) -> list[str]:
        """The names of the groups that this object defines."""
        return [name]
