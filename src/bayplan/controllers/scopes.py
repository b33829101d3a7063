"""Where on a cluster each kind is read."""

from bayplan.controllers.autoscaling import autoscalers
from bayplan.controllers.catalog import READERS
from bayplan.controllers.frontends.registry import FRONT_END_OF, enabled_front_ends
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.meta import Kind
from bayplan.objects.run_times import RUN_TIMES


def scopes(settings: Settings) -> dict[Kind, str]:
    """The kinds that scheduling reads under these settings, each with its namespace; empty for all of them."""
    found = dict.fromkeys(READERS, "")
    found[autoscalers.STATUS] = autoscalers.STATUS_NAMESPACE
    found[RUN_TIMES] = settings.namespace
    if not settings.hold_by_estimates:
        del found[RUN_TIMES]
    del found[autoscalers.ANSWER]  # a watch of Events is dear, so it starts only once a flavor may grow
    if settings.beside_kueue:
        del found[kinds.RESERVATION]  # one would evict
    for kind, front_end in FRONT_END_OF.items():
        if front_end in enabled_front_ends(settings):
            found[kind] = front_end.namespace(settings)
        else:
            del found[kind]
    return found
