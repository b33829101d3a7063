"""The `bayplan run` process."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Coroutine, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import uvloop

from bayplan.checks.service import run_checks
from bayplan.controllers.controller import Controller
from bayplan.controllers.events import Events
from bayplan.controllers.frontends.registry import FRONT_ENDS
from bayplan.controllers.scopes import scopes
from bayplan.frontends.kueue.lease import KUEUE_LEASE
from bayplan.install.pods import POD_VARIABLE
from bayplan.kube.client import Client, Connector, connect
from bayplan.live.clock import now
from bayplan.live.driver import CycleObserver, Driver
from bayplan.live.election import once_elected
from bayplan.live.kueue_interlock import unless_kueue_leads
from bayplan.live.leader_label import label_leader
from bayplan.live.orphaned_reports import delete_orphaned_reports
from bayplan.live.standby import Standby
from bayplan.live.threads import on_own_thread
from bayplan.live.unsupported import report_unsupported
from bayplan.model.settings import Settings
from bayplan.objects.errors import InputError
from bayplan.scheduler.engine import Engine
from bayplan.web.health import Health, Pulse

_log = logging.getLogger(__name__)

Component: TypeAlias = Coroutine[Any, Any, None]
"""Runs until it is cancelled. If one raises, the process ends; InputError is shown as bad input."""


class Process(NamedTuple):
    """What components are started with."""

    settings: Settings
    kubeconfig: Path | None
    context: str | None
    client: Client
    controller: Controller  # empty until this replica leads
    leading: asyncio.Event
    observers: list[CycleObserver]
    serving_webhooks: threading.Event
    pulse: Pulse
    standby: Standby | None


def _on_every_replica(process: Process) -> Iterator[Component]:
    """The components that run whether or not this replica leads. Each is imported only if it is configured."""
    if process.settings.webhook:
        yield _webhooks(process)
    yield from _listeners(process)
    if process.standby:
        yield process.standby.run()


def _listeners(process: Process) -> Iterator[Component]:
    settings, controller = process.settings, process.controller
    if settings.health_address:
        health = Health(partial(_is_ready, process), process.pulse)
        yield on_own_thread("health", partial(health.serve, settings.health_address))
    if settings.metrics_address:
        from bayplan.web.metrics import Metrics

        metrics = Metrics(controller, now)
        process.observers.extend((metrics.counters.attempted, metrics.own.cycled))
        yield metrics.serve(settings.metrics_address, _connector(process))
    if settings.visibility_address:
        from bayplan.web.visibility import serve_visibility

        yield serve_visibility(controller, settings.visibility_address, _connector(process))
    if any(each.api_address(settings) for each in FRONT_ENDS):
        from bayplan.web.frontends import serve_apis

        yield from serve_apis(controller, now(), _connector(process))
    if settings.dashboard_address:
        from bayplan.web.dashboard.routes import Dashboard

        yield Dashboard(controller, now).serve(settings.dashboard_address, _connector(process))


def _while_leading(process: Process) -> Iterator[Component]:
    yield Driver(process.client, process.controller, process.observers).run(process.standby)
    yield report_unsupported(process.client, process.settings)
    yield delete_orphaned_reports(process.client)
    yield run_checks(process.client, process.settings)
    if pod := os.environ.get(POD_VARIABLE):
        yield label_leader(process.client, process.settings.namespace, pod)


def serve(kubeconfig: Path | None, context: str | None, settings: Settings, *, validating: bool = False) -> None:
    """Until SIGTERM or SIGINT. Raises InputError."""
    try:
        uvloop.run(_serve(kubeconfig, context, settings, validating))
    except asyncio.CancelledError:
        _log.info("stopped")
    except InputError:
        raise
    except Exception:
        _log.exception("stopped by a fault in bayplan; a restart rebuilds everything from the cluster")
        raise SystemExit(1) from None


async def _serve(kubeconfig: Path | None, context: str | None, settings: Settings, validating: bool) -> None:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    rate, burst = settings.requests_per_second, settings.request_burst
    async with connect(kubeconfig, context=context, requests_per_second=rate, burst=burst) as client:
        _log.info("starting", extra={"server": client.server, "schedulerNames": settings.scheduler_names})
        controller = Controller(Engine.empty(settings, validating=validating), Events())
        standby = Standby(client, scopes(settings)) if settings.election else None
        process = Process(
            settings, kubeconfig, context, client, controller, asyncio.Event(), [], threading.Event(), Pulse(), standby
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                for component in _on_every_replica(process):
                    tasks.create_task(component)
                lease = settings.election.name if settings.election else KUEUE_LEASE
                await unless_kueue_leads(client, lambda: _lead(process), lease)
        except ExceptionGroup as faults:
            raise _bad_input(faults) or faults from None


async def _webhooks(process: Process) -> None:
    from bayplan.webhooks.server import serve_webhooks

    announce = process.serving_webhooks.set
    await on_own_thread("webhooks", partial(serve_webhooks, _connector(process), process.settings, announce))


def _is_ready(process: Process) -> bool:
    """A replica that is not ready gets no webhook calls, and loading the cluster may itself need the conversion."""
    if process.settings.webhook:
        return process.serving_webhooks.is_set()
    if process.leading.is_set():
        return process.controller.context.started
    return not process.standby or process.standby.warm


def _connector(process: Process) -> Connector:
    """Makes clients with no rate limit, so that nothing waits behind the scheduler's writes."""
    return partial(connect, process.kubeconfig, context=process.context)


async def _lead(process: Process) -> None:
    if election := process.settings.election:
        await once_elected(_connector(process), election, process.pulse, partial(_work, process))
    else:
        await _work(process)


async def _work(process: Process) -> None:
    process.leading.set()
    if process.standby:
        process.standby.stop()
    async with asyncio.TaskGroup() as tasks:
        for component in _while_leading(process):
            tasks.create_task(component)


def _bad_input(fault: BaseException) -> InputError | None:
    if isinstance(fault, BaseExceptionGroup):
        return next(filter(None, map(_bad_input, fault.exceptions)), None)
    return fault if isinstance(fault, InputError) else None
