"""The sandbox's configuration: the user's, with the listeners that one process on this machine needs."""

from collections.abc import Sequence

from bayplan.configuration import BLANK, OwnSettings, settings_from
from bayplan.model.settings import DEFAULT_SCHEDULER
from bayplan.objects.documents import Document
from bayplan.objects.meta import Json

# These say where a process runs and listens, and change no decision.
_OF_THE_PROCESS = (
    *("namespace", "webhook", "internalCertManagement", "leaderElection", "metrics", "health", "visibilityServer"),
    *(name for name in OwnSettings.__struct_encode_fields__ if name.endswith("Address")),
)
_WITH_NONE_GIVEN = {"holding": {"after": "10s"}}  # jobs here take minutes, not hours


def set_aside(given: Sequence[Document]) -> list[str]:
    """A note for each document with fields that the sandbox does not take."""
    found = ((each, [name for name in _OF_THE_PROCESS if name in each.body]) for each in given)
    return [each.describe(f"the sandbox has its own {', '.join(names)}") for each, names in found if names]


def sandbox_configuration(given: Sequence[Document], webhook_port: int, dashboard: str) -> list[Json]:
    bodies = BLANK | {
        each.body["kind"]: {name: value for name, value in each.body.items() if name not in _OF_THE_PROCESS}
        for each in given
    }
    # There is no other scheduler, so pods with no queue run too.
    names = list(dict.fromkeys((*settings_from(given)[0].scheduler_names, DEFAULT_SCHEDULER)))
    own = {"schedulerNames": names, "dashboardAddress": dashboard} | ({} if given else _WITH_NONE_GIVEN)
    return [
        bodies["Configuration"] | {"webhook": {"host": "127.0.0.1", "port": webhook_port}},
        bodies["Settings"] | own,
    ]
