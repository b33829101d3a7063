"""Where a front end is registered."""

from collections.abc import Callable

from msgspec import Raw

from bayplan.controllers.frontends.interface import FrontEnd
from bayplan.controllers.podgroups.front_ends import Coscheduling, KubernetesGroups
from bayplan.controllers.volcano.front_end import Volcano
from bayplan.controllers.yunikorn.front_end import YuniKorn
from bayplan.model.settings import Settings
from bayplan.objects.meta import Json

FRONT_ENDS: tuple[FrontEnd, ...] = (Volcano(), YuniKorn(), Coscheduling(), KubernetesGroups())

FRONT_END_OF = {kind: each for each in FRONT_ENDS for kind in each.readers}
FRONT_END_DOMAINS = tuple(each.domain for each in FRONT_ENDS if each.domain)


def enabled_front_ends(settings: Settings) -> list[FrontEnd]:
    """Those whose kinds are watched."""
    return [each for each in FRONT_ENDS if each.on_demand or each.name in settings.scheduler_names]


def named_front_ends(settings: Settings) -> list[FrontEnd]:
    """Those that a scheduler name turns on, and that therefore run from the start."""
    return [each for each in enabled_front_ends(settings) if not each.on_demand]


def wrap_bare(fields: dict[str, Raw], text: Callable[[], bytes]) -> Json | None:
    """For `read_documents`."""
    return next(filter(None, (each.wrap_bare(fields, text) for each in FRONT_ENDS)), None)
