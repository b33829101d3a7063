"""Where on a cluster each kind is read."""

from bayplan.controllers.autoscaling import autoscalers
from bayplan.controllers.catalog import READERS
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.meta import Kind


def scopes(settings: Settings) -> dict[Kind, str]:
    """The kinds that scheduling reads under these settings, each with its namespace; empty for all of them."""
    found = dict.fromkeys(READERS, "")
    found[autoscalers.STATUS] = autoscalers.STATUS_NAMESPACE
    del found[autoscalers.ANSWER]  # a watch of Events is dear, so it starts only once a flavor may grow
    if settings.as_yunikorn:
        found[kinds.CONFIG_MAP] = settings.yunikorn_namespace
    else:
        del found[kinds.CONFIG_MAP]
    return found
