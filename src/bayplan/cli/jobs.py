"""`bayplan jobs`"""

from collections.abc import Sequence
from typing import Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of
from bayplan.controllers.explain.row_types import State
from bayplan.objects.errors import InputError


def jobs(
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    queue: options.Queue = None,
    config: options.Config = None,
    at: options.At = None,
    finished: Annotated[bool, typer.Option("--all", help="Show finished jobs too.")] = False,
    state: Annotated[
        list[str] | None,
        typer.Option("-t", "--state", metavar="STATE", help="Only these, such as pending,held or running."),
    ] = None,
    user: Annotated[
        str | None,
        typer.Option("-u", "--user", metavar="NAME", help="Only the jobs of this user."),
    ] = None,
    watch: options.Watch = False,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """List queued jobs in order. Each has its position, state, wait and reason. It only reads."""
    from bayplan.cli.listing_text import show_jobs
    from bayplan.cli.session import Page, confined, is_live, present
    from bayplan.cli.terminal import NO_NODES

    states, namespace = _states(state or (), finished=finished), None if everywhere else namespace

    def look() -> Page:
        if session:
            from bayplan.namespaced import listings
            from bayplan.namespaced.reading import Namespace

            own = Namespace(session.client, namespace)
            rows, notes = session.runner.run(listings.jobs(own, queue, states, user)), tuple(own.notes)
        else:
            from bayplan.api import survey

            view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
            rows, notes = view.jobs(queue, namespace, states, user), notes + (() if view.nodes else (NO_NODES,))
        return Page({"items": rows}, notes, lambda: show_jobs(rows))

    with confined(kubeconfig, context, live=is_live(files, example, at, watch=watch)) as session:
        present(look, output, watch=watch)


def _states(given: Sequence[str], *, finished: bool) -> set[State]:
    """Raises InputError."""
    known = {state.lower(): state for state in State} | {"running": State.ADMITTED}
    words = [word.strip().lower() for each in given for word in each.split(",")]
    if unknown := [word for word in words if word not in known]:
        raise InputError(f"--state: {unknown[0]!r} is none of {', '.join(known)}")
    chosen = {known[word] for word in words} or set(State) - {State.FINISHED}
    return chosen | {State.FINISHED} if finished else chosen
