"""The `bayplan run` process."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Coroutine, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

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
from bayplan.live.own_check import keep_check_active
from bayplan.live.reports import publish_reports
from bayplan.live.standby import Standby
from bayplan.live.threads import on_own_thread
from bayplan.live.unsupported import report_unsupported
from bayplan.model.settings import Settings
from bayplan.objects.errors import InputError
from bayplan.scheduler.engine import Engine
from bayplan.web.pulse import Pulse

_log = logging.getLogger(__name__)

Component: TypeAlias = Coroutine[Any, Any, None]
"""Runs until it is cancelled. If one raises, the process ends; InputError is shown as bad input."""


class _Process:
    """Starts the components of one replica. Each is imported only if it is configured."""

    def __init__(
        self, settings: Settings, client: Client, connector: Connector, history: str | None, *, validating: bool
    ) -> None:
        self._settings = settings
        self._client = client
        self._history = history  # only the dashboard reads it
        self._connect = connector  # its clients have no rate limit, so nothing waits behind the scheduler's writes
        self._controller = Controller(Engine.empty(settings, validating=validating), Events())  # empty until it leads
        self._standby = Standby(client, scopes(settings)) if settings.election else None
        self._observers: list[CycleObserver] = []
        self._pulse = Pulse()
        self._serving_webhooks = threading.Event()
        self._leading = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for component in self._on_every_replica():
                tasks.create_task(component)
            election = self._settings.election
            lead = partial(once_elected, self._connect, election, self._pulse, self._lead) if election else self._lead
            if self._settings.beside_kueue:
                await lead()
            else:
                await unless_kueue_leads(self._client, lead, election.name if election else KUEUE_LEASE)

    def _on_every_replica(self) -> Iterator[Component]:
        settings, controller, connect = self._settings, self._controller, self._connect
        if settings.webhook:
            from bayplan.webhooks.server import serve_webhooks

            yield on_own_thread("webhooks", partial(serve_webhooks, connect, settings, self._serving_webhooks.set))
        if settings.health_address:
            from bayplan.web.health import serve_probes

            yield on_own_thread("health", partial(serve_probes, settings.health_address, self._is_ready, self._pulse))
        if settings.metrics_address:
            from bayplan.web.metrics import Metrics

            metrics = Metrics(controller, now)
            self._observers += metrics.counters.attempted, metrics.own.cycled
            yield metrics.serve(settings.metrics_address, connect)
        if settings.visibility_address:
            from bayplan.web.visibility import serve_visibility

            yield serve_visibility(controller, settings.visibility_address, connect)
        if any(each.api_address(settings) for each in FRONT_ENDS):
            from bayplan.web.frontends import serve_apis

            yield from serve_apis(controller, now(), connect)
        if settings.dashboard_address:
            from bayplan.web.dashboard.routes import Dashboard

            yield Dashboard(controller, now, self._history).serve(settings.dashboard_address, connect)
        if self._standby:
            yield self._standby.run()

    async def _lead(self) -> None:
        client, settings = self._client, self._settings
        self._leading = True
        if self._standby:
            self._standby.stop()
        driver = Driver(client, self._controller, self._observers)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(driver.run(self._standby))
            if settings.beside_kueue:
                tasks.create_task(keep_check_active(client, driver.loaded))
            else:
                tasks.create_task(report_unsupported(client, settings))
                tasks.create_task(delete_orphaned_reports(client))
                tasks.create_task(run_checks(client, settings))
                tasks.create_task(publish_reports(client, self._controller))
            if pod := os.environ.get(POD_VARIABLE):
                tasks.create_task(label_leader(client, settings.namespace, pod))

    def _is_ready(self) -> bool:
        """A replica that is not ready gets no webhook calls, and loading the cluster may itself need the conversion."""
        if self._settings.webhook:
            return self._serving_webhooks.is_set()
        if self._leading:
            return self._controller.context.started
        return not self._standby or self._standby.warm


def serve(
    kubeconfig: Path | None, context: str | None, settings: Settings, history: str | None, *, validating: bool = False
) -> None:
    """Until SIGTERM or SIGINT. Raises InputError."""
    try:
        uvloop.run(_serve(kubeconfig, context, settings, history, validating))
    except asyncio.CancelledError:
        _log.info("stopped")
    except InputError:
        raise
    except Exception:
        _log.exception("stopped by a fault in bayplan; a restart rebuilds everything from the cluster")
        raise SystemExit(1) from None


async def _serve(
    kubeconfig: Path | None, context: str | None, settings: Settings, history: str | None, validating: bool
) -> None:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    rate, burst = settings.requests_per_second, settings.request_burst
    async with connect(kubeconfig, context=context, requests_per_second=rate, burst=burst) as client:
        _log.info("starting", extra={"server": client.server, "schedulerNames": settings.scheduler_names})
        try:
            connector = partial(connect, kubeconfig, context=context)
            await _Process(settings, client, connector, history, validating=validating).run()
        except ExceptionGroup as faults:
            raise _bad_input(faults) or faults from None


def _bad_input(fault: BaseException) -> InputError | None:
    if isinstance(fault, BaseExceptionGroup):
        return next(filter(None, map(_bad_input, fault.exceptions)), None)
    return fault if isinstance(fault, InputError) else None
