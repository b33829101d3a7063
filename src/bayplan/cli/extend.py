"""`bayplan extend`"""

from typing import Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import Listing
from bayplan.objects.errors import InputError


def extend(
    subject: Annotated[str, typer.Argument(metavar="KIND/NAME", help="A running job, queued pod or workload.")],
    by: Annotated[str, typer.Option("--by", metavar="TIME", help="How much longer it may run, such as 2h.")],
    apply: Annotated[bool, typer.Option("--apply", help="Store the extension.")] = False,
    files: options.Files = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    namespace: options.Namespace = None,
    config: options.Config = None,
    at: options.At = None,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """Give a running job more time, and say whom that delays. Without --apply it only reads."""
    from bayplan.api import extension
    from bayplan.cli import terminal
    from bayplan.objects.times import spell_duration, spell_time

    if apply and (files or at):
        raise InputError("--apply changes the cluster as it is now, so it goes with neither -f nor --at")
    found, notes = extension(subject, namespace, by, files or (), kubeconfig, context, config, at)
    terminal.note(*notes)
    if apply:
        from bayplan.kube.client import Client, on_cluster
        from bayplan.live.extension import raise_deadline, store_extension

        async def store(client: Client) -> None:
            await store_extension(client, found.stored, found.seconds, found.time_limit)
            if found.raises_deadline:
                await raise_deadline(client, found.job, found.time_limit)

        on_cluster(kubeconfig, context, store)
    end = spell_time(found.end)
    if output is not Listing.TABLE:
        terminal.print_data({"name": found.job.key, "end": end, "applied": apply, "delays": found.delays}, output)
        return
    print(terminal.plain(f"{found.job.key} {'may now' if apply else 'could'} run until {end}."))
    rows = [
        (each.name, each.start_before, each.start_after or "unknown", spell_duration(int(wait * 1000)) if wait else "")
        for each in found.delays
        for wait in (each.by_seconds,)
    ]
    if rows:
        terminal.table(terminal.console(), [("DELAYED", "FROM", "TO", "BY"), *rows])
    else:
        print("No waiting job's forecast start is put back.")
    if not apply:
        print("Nothing is changed without --apply.")
