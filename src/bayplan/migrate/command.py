"""One run of the command."""

import asyncio
from enum import Enum
from pathlib import Path

from bayplan.kube.client import connect
from bayplan.migrate import yunikorn
from bayplan.migrate.cluster import Cluster, Say
from bayplan.migrate.findings import Outcome
from bayplan.migrate.kueue.handback import hand_back
from bayplan.migrate.kueue.survey import survey
from bayplan.migrate.kueue.takeover import take_over
from bayplan.model.settings import YUNIKORN, Settings


class Action(Enum):
    SURVEY = "survey"
    APPLY = "apply"
    REVERT = "revert"


def carry_out(
    action: Action,
    kubeconfig: Path | None,
    context: str | None,
    *,
    source: str | None,
    settings: Settings | None,
    record: Path | None,
    patience: float,
    say: Say,
) -> Outcome:
    """`say` is told of each change as it is made. Raises InputError and MigrationError."""

    async def run() -> Outcome:
        async with connect(kubeconfig, context=context) as client:
            cluster = Cluster(client)
            if source == YUNIKORN:
                return await _from_yunikorn(cluster, action, settings, patience, say)
            if not source and action is Action.SURVEY and await yunikorn.installed(cluster):
                say("this cluster has YuniKorn; give --from yunikorn to see what replacing that would change")
            if action is Action.APPLY:
                return await take_over(cluster, say, file=record, patience=patience)
            if action is Action.REVERT:
                return await hand_back(cluster, say, settings or Settings(), file=record)
            return await survey(cluster, settings)

    return asyncio.run(run())


async def _from_yunikorn(
    cluster: Cluster, action: Action, settings: Settings | None, patience: float, say: Say
) -> Outcome:
    if action is Action.APPLY:
        return await yunikorn.take_over(cluster, say, patience)
    return await (yunikorn.hand_back(cluster, say) if action is Action.REVERT else yunikorn.survey(cluster, settings))
