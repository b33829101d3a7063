"""Stand-ins for Volcano's controllers and webhooks, which are imported only for input that is written for Volcano."""

from collections.abc import Container

from bayplan.frontends.volcano.keys import VOLCANO
from bayplan.model.settings import Settings
from bayplan.objects.defaulting import Defaults
from bayplan.sim.store import Store


def play_volcano(
    store: Store, settings: Settings, defaults: Defaults, notes: list[str], real: Container[str] = ()
) -> None:
    """`real` has the uids of the Jobs and pods that get their PodGroup from a real controller, or not at all."""
    if VOLCANO in settings.scheduler_names:
        from bayplan.sim.volcano.jobs import VolcanoJobs
        from bayplan.sim.volcano.pod_groups import VolcanoPodGroups

        VolcanoJobs(store, defaults, notes, real)
        VolcanoPodGroups(store, real)
