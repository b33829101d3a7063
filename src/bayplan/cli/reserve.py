"""`bayplan reserve`"""

from enum import StrEnum
from typing import Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import moment_of


class Form(StrEnum):
    YAML = "yaml"
    JSON = "json"


def reserve(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The Reservation's name.")],
    start: Annotated[
        str, typer.Option("--start", metavar="TIME", help="A timestamp, a duration from now such as 2d, or now.")
    ],
    end: Annotated[str | None, typer.Option("--end", metavar="TIME", help="As for --start.")] = None,
    duration: Annotated[str | None, typer.Option("--duration", metavar="LENGTH", help="In place of --end.")] = None,
    selector: Annotated[
        list[str] | None,
        typer.Option("-l", "--selector", metavar="KEY=VALUE", help="Node labels. By default, any node. Repeatable."),
    ] = None,
    nodes: Annotated[int | None, typer.Option("--nodes", min=1, help="How many. By default, all that match.")] = None,
    queue: Annotated[
        list[str] | None,
        typer.Option("-q", "--queue", metavar="NAME", help="A ClusterQueue. With none, maintenance. Repeatable."),
    ] = None,
    lead: Annotated[
        str | None,
        typer.Option("--lead", metavar="LENGTH", help="How long before it work with no limit is kept off: 24h."),
    ] = None,
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    config: options.Config = None,
    at: options.At = None,
    everything: Annotated[bool, typer.Option("--all", help="List every job, however many.")] = False,
    output: Annotated[Form, typer.Option("-o", "--output", help="The object's format.")] = Form.YAML,
) -> None:
    """Print a Reservation of nodes to apply, and say on standard error what it would cost whom. It only reads."""
    from bayplan.api import survey
    from bayplan.cli import terminal
    from bayplan.cli.reserve_text import reservation_of, show_cost
    from bayplan.sim.booking_cost import cost_of

    view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
    now = view.controller.context.now
    body, booking = reservation_of(name, now, start, end, duration, selector or [], nodes, queue or [], lead)
    terminal.note(*notes)
    cost = cost_of(view.controller, body)
    show_cost(booking, cost, everything=everything)
    if not cost.nodes:
        terminal.fail(2, "it would reserve no node")
    terminal.print_data(body, output)
