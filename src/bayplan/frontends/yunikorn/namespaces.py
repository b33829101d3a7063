"""What a Namespace's annotations say about the dynamic queues that its applications go to."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.yunikorn import keys
from bayplan.frontends.yunikorn.config import Queue
from bayplan.frontends.yunikorn.quantities import VCORE
from bayplan.model.quantity import CPU, MEMORY, Amounts, amounts
from bayplan.objects import go
from bayplan.objects.errors import FieldError
from bayplan.objects.resources import amounts_of


class Namespace(Struct, frozen=True):
    parent_queue: str = ""
    maximum: Amounts = ()
    guaranteed: Amounts = ()
    max_applications: int = 0
    problems: tuple[str, ...] = ()  # each about an annotation that is therefore not used

    @property
    def tags(self) -> dict[str, str]:
        return {"namespace.parentqueue": self.parent_queue} if self.parent_queue else {}

    def applied_to(self, queue: Queue) -> Queue:
        """Either list of resources replaces both of the template's."""
        if queue.managed:
            return queue
        if self.maximum or self.guaranteed:
            queue = replace(queue, maximum=self.maximum, guaranteed=self.guaranteed)
        return replace(queue, max_applications=self.max_applications or queue.max_applications)


def namespace_of(annotations: Mapping[str, str]) -> Namespace:
    problems = []

    def resources(key: str, given: str | dict[str, str]) -> Amounts:
        try:
            return _amounts(given) if given else ()
        except FieldError as error:
            problems.append(f"metadata.annotations[{key}]{error.field and ' '}{error.field}: {error.problem}")
            return ()

    if quota := annotations.get(keys.QUOTA):
        maximum = resources(keys.QUOTA, quota)
    else:
        old = {name: text for name in (CPU, MEMORY) if (text := annotations.get(keys.OLD_MAX + name))}
        maximum = resources(f"{keys.OLD_MAX}*", old)
    guaranteed = resources(keys.GUARANTEED, annotations.get(keys.GUARANTEED, ""))
    most = go.integer(annotations.get(keys.MAX_APPS) or "0")
    if most is None or most < 0:
        problems.append(f"metadata.annotations[{keys.MAX_APPS}]: must be a whole number of zero or more")
    return Namespace(annotations.get(keys.PARENT_QUEUE, ""), maximum, guaranteed, max(most or 0, 0), tuple(problems))


def _amounts(given: str | dict[str, str]) -> Amounts:
    found = amounts_of(go.json(given, dict[str, str]) if isinstance(given, str) else given, "")
    if VCORE in found:  # not converted here, so it is in thousandths already
        found.setdefault(CPU, found.pop(VCORE))
    return amounts(found) if any(found.values()) else ()
