"""`bayplan record` and `bayplan usage`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bayplan.cli.options import Kubeconfig, KubeContext, Level, LogLevel, ReportFormat
from bayplan.cli.trace_options import Since, Until
from bayplan.objects.errors import InputError


class Grouping(StrEnum):
    QUEUE = "queue"
    USER = "user"
    NAMESPACE = "namespace"


Location = Annotated[
    str,
    typer.Option(
        "--db", envvar="BAYPLAN_DB", metavar="PATH|URL", help="A SQLite file, or postgresql://USER@HOST/NAME."
    ),
]


def record(
    location: Location,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    yunikorn_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Where YuniKorn's ConfigMaps are.")
    ] = "yunikorn",
    log_level: LogLevel = Level.INFO,
) -> None:
    """Keep a cluster's jobs, nodes and quotas in a database until stopped. It only reads the cluster."""
    import logging

    from bayplan.history import recorder
    from bayplan.kube.logs import configure_logs

    configure_logs(log_level)
    if log_level is not Level.DEBUG:  # most kinds of job are not installed, and the recorder says what matters
        for name in ("alembic", "bayplan.kube.reflector"):
            logging.getLogger(name).setLevel(max(logging.WARNING, logging.getLogger().level))
    recorder.record(location, kubeconfig, context, yunikorn_namespace)


def usage(
    location: Location,
    by: Annotated[Grouping, typer.Option(help="What a row stands for.")] = Grouping.QUEUE,
    namespaces: Annotated[
        list[str] | None, typer.Option("-n", "--namespace", metavar="NAME", help="Only its jobs. Repeatable.")
    ] = None,
    since: Since = None,
    until: Until = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page with plots.")] = None,
    output: Annotated[
        ReportFormat, typer.Option("-o", "--output", help="For people or for programs.")
    ] = ReportFormat.TABLE,
) -> None:
    """Sum what `record` has kept: GPU-hours, waits and lost work."""
    from bayplan.cli import terminal, usage_text
    from bayplan.history.locations import is_database
    from bayplan.history.past import period_of
    from bayplan.history.usage import read_usage
    from bayplan.objects.documents import using_file

    if html and not html.parent.is_dir():
        raise InputError(f"{html}: the folder {html.parent} does not exist")
    if html and html.is_file() and is_database(str(html)):
        raise InputError(f"{html}: this is a database; name another file for --html")
    found = read_usage(location, by.value, period_of(since, until), namespaces or None)
    terminal.note(*found.notes)
    if html:
        from bayplan.cli.usage_html import usage_page

        with using_file(html):
            html.write_text(usage_page(found), encoding="utf-8")
    if output is ReportFormat.TABLE:
        usage_text.show_usage(found)
        return
    terminal.note(*filter(None, [usage_text.gap_summary(found)]))
    if output is ReportFormat.CSV:
        usage_text.print_csv(found)
    else:
        terminal.print_json(found)
