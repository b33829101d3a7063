"""`bayplan migrate`: chooses the survey, the takeover or the revert, for the scheduler of `--from`."""

import asyncio
from enum import Enum
from pathlib import Path

from bayplan.kube.client import connect
from bayplan.kube.snapshot import read_cluster
from bayplan.migrate.cluster import Cluster, Say
from bayplan.migrate.findings import Outcome
from bayplan.migrate.kueue.handback import hand_back
from bayplan.migrate.kueue.survey import survey
from bayplan.migrate.kueue.takeover import take_over
from bayplan.migrate.sources import migrations
from bayplan.model.settings import Settings
from bayplan.objects.documents import Document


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

    async def snapshot(under: Settings) -> list[Document]:
        # It runs a loop of its own.
        documents, left_out = await asyncio.to_thread(read_cluster, kubeconfig, context, under)
        for note in left_out:
            say(note)
        return documents

    async def run() -> Outcome:
        async with connect(kubeconfig, context=context) as client:
            cluster = Cluster(client)
            if other := migrations().get(source or ""):
                if action is Action.APPLY:
                    return await other.take_over(cluster, snapshot, say, patience)
                if action is Action.REVERT:
                    return await other.hand_back(cluster, say)
                return await other.survey(cluster, snapshot, settings)
            if action is Action.APPLY:
                return await take_over(cluster, say, file=record, patience=patience)
            if action is Action.REVERT:
                return await hand_back(cluster, say, settings or Settings(), file=record)
            for name, other in migrations().items():
                if not source and await other.installed(cluster):
                    say(f"this cluster has {other.SOURCE}; give --from {name} to see what replacing that would change")
            return await survey(cluster, snapshot, settings)

    return asyncio.run(run())
