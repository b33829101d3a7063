"""`bayplan migrate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayplan.cli.options import Config, Kubeconfig, KubeContext, Listing, ListingOutput
from bayplan.migrate.sources import Source, migrations
from bayplan.objects.errors import InputError

if TYPE_CHECKING:
    from bayplan.migrate.cluster import Cluster
    from bayplan.migrate.findings import Outcome


def migrate(
    source: Annotated[Source | None, typer.Option("--from", help="The scheduler to replace. [default: kueue]")] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Stop it and clear away what it leaves behind.")] = False,
    revert: Annotated[bool, typer.Option("--revert", help="Undo --apply, once bayplan is stopped.")] = False,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A copy of the record: --apply writes it, --revert reads it.")
    ] = None,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="How long --apply waits for it to stop.")] = "2m",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    output: ListingOutput = Listing.TABLE,
) -> None:
    """Say what would differ if bayplan replaced the scheduler of --from. Without --apply or --revert it only reads."""
    from bayplan.cli import migration, terminal
    from bayplan.migrate.kueue.handback import hand_back
    from bayplan.migrate.kueue.survey import survey
    from bayplan.migrate.kueue.takeover import take_over

    if apply and revert:
        raise InputError("give --apply or --revert, not both")
    if record and (source not in (None, Source.KUEUE) or not (apply or revert)):
        raise InputError("--record goes with --apply or --revert, for Kueue")
    patience, settings, say = migration.patience_of(timeout), migration.settings_of(config), migration.say

    async def carry_out(cluster: "Cluster") -> "Outcome":
        if other := migrations().get(source or ""):
            if apply:
                return await other.take_over(cluster, say, patience)
            return await (other.hand_back(cluster, say) if revert else other.survey(cluster, say, settings))
        if apply:
            return await take_over(cluster, say, file=record, patience=patience)
        if revert:
            return await hand_back(cluster, say, settings, file=record)
        for name, other in migrations().items():
            if not source and await other.installed(cluster):
                say(f"this cluster has {other.SOURCE}; give --from {name} to see what replacing that would change")
        return await survey(cluster, say, settings)

    outcome = migration.run(kubeconfig, context, carry_out)
    if output is Listing.TABLE:
        migration.show_outcome(outcome)
    else:
        terminal.print_data(outcome, output)
