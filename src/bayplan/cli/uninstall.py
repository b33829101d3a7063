"""`bayplan uninstall`"""

import os
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bayplan.cli.options import Config, Kubeconfig, KubeContext, Listing, ListingOutput
from bayplan.objects.errors import InputError


def uninstall(
    apply: Annotated[bool, typer.Option("--apply", help="Make the changes.")] = False,
    replacements: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write copies of the jobs and pods that must be created again.")
    ] = None,
    resume_all: Annotated[
        bool, typer.Option("--resume-all", help="Another scheduler answers to bayplan's name, so resume those too.")
    ] = False,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="How long --apply waits for its pods to go.")] = "2m",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    output: ListingOutput = Listing.TABLE,
) -> None:
    """Remove bayplan from a cluster, and let waiting work go. Without --apply it only reads."""
    from bayplan.cli import migration, terminal
    from bayplan.migrate.removal.changes import Changes
    from bayplan.migrate.removal.command import remove
    from bayplan.objects.documents import dump_yaml

    patience, settings = migration.patience_of(timeout), migration.settings_of(config)
    if replacements and not apply:
        raise InputError("--replacements goes with --apply: until bayplan has stopped, any of those jobs may start")
    # An earlier file may hold the only copy of a job.
    if replacements and (replacements.exists() or not replacements.parent.is_dir()):
        raise InputError(f"--replacements: {replacements} must be a new file, in a folder that exists")
    work = partial(remove, settings=settings, resume_all=resume_all, patience=patience)
    removal, copies = migration.run(
        kubeconfig, context, lambda cluster: work(Changes(cluster, migration.say, real=apply))
    )
    if not apply and removal.changes:
        removal.steps.insert(0, "Run this again with --apply.")
    if copies and replacements:
        _write_privately(replacements, dump_yaml(copies))
        command = f"kubectl replace --force -f {shlex.quote(str(replacements))}"
        removal.steps.append(f"Replace the jobs and pods that cannot start ({len(copies):,}): {command}")
    elif copies:
        removal.steps.append(f"For copies of what cannot start ({len(copies):,}), give --apply --replacements FILE.")
    if output is Listing.TABLE:
        migration.show_removal(removal)
    else:
        terminal.print_data(removal, output)


def _write_privately(file: Path, text: str) -> None:
    """A job's environment may hold secrets."""
    try:
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise InputError(f"--replacements: cannot write {file}: {error.strerror}") from None
