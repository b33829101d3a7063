"""`bayplan simulate` and `bayplan example`"""

from pathlib import Path
from typing import Annotated

import typer

from bayplan.cli.options import Config, Example, Files, Format, Kubeconfig, KubeContext, Output
from bayplan.objects.errors import InputError


def simulate(
    files: Files = None,
    example: Example = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    at: Annotated[
        list[str] | None,
        typer.Option("--at", metavar="TIME", help="Stop and look at this time, such as 90m. Repeatable."),
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option("--compare", metavar="PATH", help="Run again with these objects added or replaced. Repeatable."),
    ] = None,
    compare_without: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Run again without the input's nodes, queues, or KIND/NAME. Repeatable."),
    ] = None,
    compare_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run again with this in place of --config.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with plots.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Show every queue and reason, however many.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Run the scheduler in virtual time. The input is files or a copy of a cluster."""
    import bayplan
    from bayplan.cli import terminal
    from bayplan.cli.report_html import page
    from bayplan.cli.report_text import show_report
    from bayplan.objects.documents import using_file

    as_json = output is Format.JSON
    if as_json and (compare or compare_without or compare_config):
        raise InputError("-o json prints the objects of one run; to compare two, use the table or --html")
    if html and not html.parent.is_dir():
        raise InputError(f"{html}: the folder {html.parent} does not exist")
    with terminal.progress() as progress:
        report = bayplan.simulate(
            files or (),
            example=example,
            kubeconfig=kubeconfig,
            context=context,
            config=config,
            at=at or (),
            objects=as_json,
            compare=compare or (),
            compare_without=compare_without or (),
            compare_config=compare_config,
            progress=progress,
        )
    terminal.note(*report.notes, *(report.alternative.notes if report.alternative else ()))
    if html:
        with using_file(html):
            html.write_text(page(report), encoding="utf-8")
    if not as_json:
        show_report(report, everything=everything)
        return
    if not report.nodes:
        terminal.note(terminal.NO_NODES)
    for snapshot in report.snapshots:
        terminal.print_json({"apiVersion": "v1", "kind": "List", "items": snapshot.objects})


def example() -> None:
    """Print the bundled example, to edit and give to -f."""
    from bayplan.api import EXAMPLE

    typer.echo(EXAMPLE.read_bytes(), nl=False)
