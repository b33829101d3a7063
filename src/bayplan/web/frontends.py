"""Where a front end's own HTTP API and metrics are registered. Most front ends have neither."""

from collections.abc import Coroutine, Iterator

from prometheus_client import Metric

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.steps import Steps
from bayplan.kube.client import Connector
from bayplan.model.clock import Millis
from bayplan.web.yunikorn.metrics import queue_metrics
from bayplan.web.yunikorn.routes import RestApi


def serve_apis(controller: Controller, started: Millis, connect: Connector) -> Iterator[Coroutine[None, None, None]]:
    if address := controller.context.settings.yunikorn_address:
        yield RestApi(controller, started).serve(address, connect)


def front_end_metrics(controller: Controller) -> Steps[list[Metric]]:
    return (yield from queue_metrics(controller)) if controller.context.settings.as_yunikorn else []
