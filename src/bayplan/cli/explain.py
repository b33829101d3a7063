"""`bayplan explain`"""

from typing import Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of
from bayplan.objects.errors import InputError


def explain(
    subject: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KIND/NAME]", help="A job, pod or workload. By default, all that wait."),
    ] = None,
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    config: options.Config = None,
    at: options.At = None,
    everything: Annotated[bool, typer.Option("--all", help="Show every answer, however many.")] = False,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """Say why pods and jobs wait, and when they will start. It only reads."""
    import bayplan
    from bayplan.cli import terminal
    from bayplan.cli.answer_text import show_answer

    if subject and (len(subject) > 2 or (len(subject) == 2 and "/" in subject[0])):
        raise InputError("give one KIND/NAME, or none for all that wait; each file needs its own -f")
    at = moment_of(at, example)
    answer = bayplan.explain(
        files or (),
        name="/".join(subject) if subject else None,
        namespace=None if everywhere else namespace,
        example=example,
        kubeconfig=kubeconfig,
        context=context,
        config=config,
        at=at,
    )
    terminal.note(*answer.notes)
    if output is Listing.TABLE:
        show_answer(answer, at=at, everything=everything)
        return
    if not answer.nodes:
        terminal.note(terminal.NO_NODES)
    terminal.print_data({"items": answer.items}, output)
