"""The `bayplan` command. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from bayplan.cli.agent import agent
from bayplan.cli.explain import explain
from bayplan.cli.manifests import manifests
from bayplan.cli.numa import numa
from bayplan.cli.run import run
from bayplan.cli.simulate import simulate
from bayplan.formats.errors import InputError

app = typer.Typer(
    help="A Kubernetes batch scheduler that decides quota, nodes and NUMA placement as one.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def root() -> None:
    pass


app.command()(run)
app.command()(simulate)
app.command()(explain)
app.command()(manifests)
app.command()(agent)
app.add_typer(numa, name="numa")


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
