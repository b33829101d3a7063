"""`bayplan run`"""

from typing import Annotated

import typer

from bayplan.cli.options import Config, DashboardHistory, Kubeconfig, KubeContext, Level, LogLevel
from bayplan.cli.startup import importing


def run(
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    history: DashboardHistory = None,
    log_level: LogLevel = Level.INFO,
    validate: Annotated[bool, typer.Option("--validate", hidden=True)] = False,
) -> None:
    """Schedule a cluster. Queued jobs start as gangs, and other pods that name this scheduler one by one."""
    with importing():
        import logging

        from bayplan.configuration import read_configuration
        from bayplan.kube.logs import configure_logs
        from bayplan.live.service import serve

    settings, warnings = read_configuration(config)
    configure_logs(log_level)
    for warning in warnings:
        logging.getLogger("bayplan").warning(warning)
    serve(kubeconfig, context, settings, history, validating=validate)
