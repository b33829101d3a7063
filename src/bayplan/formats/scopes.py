"""Where on a cluster each kind is read."""

from bayplan.formats import kinds
from bayplan.formats.autoscaling import autoscalers
from bayplan.formats.catalog import READERS
from bayplan.formats.meta import Kind
from bayplan.model.settings import Settings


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
