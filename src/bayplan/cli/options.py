"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


class Listing(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


Files = Annotated[
    list[str] | None,
    typer.Option("-f", "--filename", metavar="PATH", help="A YAML or JSON file, a folder of them, or -. Repeatable."),
]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Kueue's Configuration, bayplan's Settings, or both.")
]
Kubeconfig = Annotated[Path | None, typer.Option("--kubeconfig", metavar="FILE", help="The cluster's kubeconfig.")]
KubeContext = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context to use.")]
Output = Annotated[Format, typer.Option("-o", "--output", help="For people or for programs.")]
ReportOutput = Annotated[ReportFormat, typer.Option("-o", "--output", help="A summary, the objects, or a row a job.")]
ListingOutput = Annotated[Listing, typer.Option("-o", "--output", help="For people or for programs.")]
LogLevel = Annotated[Level, typer.Option("--log-level", help="The least that is logged.")]
Example = Annotated[bool, typer.Option("--example", help="Read the bundled example, which `bayplan example` prints.")]
Namespace = Annotated[
    str | None,
    typer.Option("-n", "--namespace", metavar="NAME", help="By default, all, or else your own."),
]
DashboardHistory = Annotated[
    str | None,
    typer.Option(
        "--db", envvar="BAYPLAN_DB", metavar="PATH|URL", help="A history from `record`, for the dashboard's Usage."
    ),
]
AllNamespaces = Annotated[bool, typer.Option("-A", "--all-namespaces", help="Every namespace, whatever -n says.")]
Queue = Annotated[
    str | None, typer.Option("-q", "--queue", metavar="NAME", help="Only this LocalQueue, ClusterQueue or Cohort.")
]
Watch = Annotated[bool, typer.Option("-w", "--watch", help="Go on, and show each change, until Ctrl-C.")]
_EXAMPLE_AT = "11h"
At = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help=f"Simulate to this time first. With --example: {_EXAMPLE_AT}."),
]


def moment_of(at: str | None, example: bool) -> str | None:
    return _EXAMPLE_AT if at is None and example else at
