"""`bayplan simulate` and `bayplan example`"""

from pathlib import Path
from typing import Annotated

import typer

from bayplan.cli import trace_options
from bayplan.cli.options import Config, Example, Files, Kubeconfig, KubeContext, ReportFormat, ReportOutput
from bayplan.objects.errors import InputError


def simulate(
    files: Files = None,
    example: Example = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    at: Annotated[
        list[str] | None,
        typer.Option("--at", metavar="TIME", help="Stop and look at this time, such as 90m or 30d. Repeatable."),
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
    output: ReportOutput = ReportFormat.TABLE,
    trace: trace_options.TraceFile = None,
    columns: trace_options.Columns = None,
    time_unit: trace_options.TimeUnit = None,
    date_order: trace_options.DateOrder = None,
    queues: trace_options.Routes = None,
    gpus: trace_options.Gpus = None,
    cpus: trace_options.Cpus = None,
    nodes: trace_options.Nodes = None,
    strict_fifo: trace_options.StrictFifo = False,
    since: trace_options.Since = None,
    until: trace_options.Until = None,
) -> None:
    """Run the scheduler in virtual time. The input is files, a copy of a cluster, or a trace of past jobs."""
    import bayplan
    from bayplan.cli import terminal
    from bayplan.cli.report_csv import print_csv
    from bayplan.cli.report_text import show_report
    from bayplan.objects.documents import using_file

    if output is not ReportFormat.TABLE and (compare or compare_without or compare_config):
        what = "objects" if output is ReportFormat.JSON else "jobs"
        raise InputError(f"-o {output} prints the {what} of one run; to compare two, use the table or --html")
    past = bayplan.Trace(
        trace or "",
        columns=trace_options.pairs("--column", columns),
        time_unit=time_unit or "s",
        date_order=date_order,
        queues=trace_options.pairs("--queue", queues, "*"),
        gpus=gpus,
        cpus=cpus,
        nodes=nodes,
        strict_fifo=strict_fifo,
        since=since,
        until=until,
    )
    if trace is None and (time_unit or past != bayplan.Trace("")):
        flags = (
            "--column, --time-unit, --date-order, --queue, --gpus, --cpus, --nodes, --strict-fifo, --since and --until"
        )
        raise InputError(f"{flags} are for a trace; give --trace FILE")
    if html and not html.parent.is_dir():
        raise InputError(f"{html}: the folder {html.parent} does not exist")
    with terminal.progress() as progress:
        report = bayplan.simulate(
            files or (),
            trace=None if trace is None else past,
            example=example,
            kubeconfig=kubeconfig,
            context=context,
            config=config,
            at=at or (),
            objects=output is ReportFormat.JSON,
            compare=compare or (),
            compare_without=compare_without or (),
            compare_config=compare_config,
            progress=progress,
        )
    terminal.note(*report.notes, *(report.alternative.notes if report.alternative else ()))
    if html:
        from bayplan.cli.report_html import page

        with using_file(html):
            html.write_text(page(report), encoding="utf-8")
    if output is ReportFormat.TABLE:
        show_report(report, everything=everything)
        return
    if not report.nodes and trace is None:
        terminal.note(terminal.NO_NODES)
    if output is ReportFormat.CSV:
        print_csv(report)
        return
    for snapshot in report.snapshots:
        terminal.print_json({"apiVersion": "v1", "kind": "List", "items": snapshot.objects})


def example() -> None:
    """Print the bundled example, to edit and give to -f."""
    from bayplan.api import EXAMPLE

    typer.echo(EXAMPLE.read_bytes(), nl=False)
