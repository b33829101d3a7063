"""The `bayplan` command. Commands import what they need when they run, so that `--help` is quick."""

import gc
from typing import Annotated

import typer

import bayplan
from bayplan.cli.agent import agent
from bayplan.cli.dashboard import dashboard
from bayplan.cli.explain import explain
from bayplan.cli.extend import extend
from bayplan.cli.hold import hold, release
from bayplan.cli.jobs import jobs
from bayplan.cli.manifests import manifests
from bayplan.cli.migrate import migrate
from bayplan.cli.nodes import nodes
from bayplan.cli.numa import numa
from bayplan.cli.queues import queues
from bayplan.cli.record import record, usage
from bayplan.cli.reserve import reserve
from bayplan.cli.run import run
from bayplan.cli.sandbox import sandbox
from bayplan.cli.simulate import example, simulate
from bayplan.cli.uninstall import uninstall
from bayplan.objects.errors import InputError

app = typer.Typer(
    help="A Kubernetes batch scheduler that decides quota, nodes and NUMA placement as one.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bayplan {bayplan.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


_DAILY = run, sandbox, simulate, explain, queues, jobs, nodes, hold, release, extend, reserve, dashboard, example
for command in *_DAILY, record, usage, manifests, migrate, uninstall, agent:
    app.command()(command)
app.add_typer(numa, name="numa")


def main(arguments: list[str] | None = None, name: str | None = None) -> None:
    """Typer itself ends quietly on Ctrl-C and on a closed pipe."""
    # Nearly all that is allocated lives as long as its pod, so frequent collections would find nothing.
    gc.set_threshold(50_000, 20, 100)
    try:
        app(arguments, name)
    except InputError as error:
        from bayplan.cli.terminal import fail

        fail(2, error)
    finally:
        gc.freeze()  # or the interpreter would collect a whole cluster's objects on its way out
