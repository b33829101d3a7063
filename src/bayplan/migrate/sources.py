"""The schedulers that `bayplan migrate --from` replaces. `--help` reads this, so it imports none of them."""

from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from bayplan.migrate.cluster import Cluster, Say
    from bayplan.migrate.findings import Outcome
    from bayplan.model.settings import Settings
    from bayplan.objects.meta import Json


class Source(StrEnum):
    KUEUE = "kueue"
    YUNIKORN = "yunikorn"


class Migration(Protocol):
    """A module that replaces the scheduler of a front end."""

    SOURCE: str  # its name in sentences

    async def installed(self, cluster: "Cluster") -> "list[Json]": ...

    async def survey(self, cluster: "Cluster", say: "Say", settings: "Settings | None") -> "Outcome": ...

    async def take_over(self, cluster: "Cluster", say: "Say", patience: float) -> "Outcome": ...

    async def hand_back(self, cluster: "Cluster", say: "Say") -> "Outcome": ...


def migrations() -> dict[str, Migration]:
    """By scheduler name. Kueue's is apart, as it alone keeps a record."""
    from bayplan.migrate.yunikorn import takeover

    return {Source.YUNIKORN.value: takeover}
