"""Keeps bayplan's own AdmissionCheck `Active`. Until it is, Kueue admits nothing in the queues that list it."""

import asyncio
import logging
from contextlib import suppress

from bayplan.frontends.kueue.own_check import CHECK_NAME, CONTROLLER
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.informer import Informer, as_json
from bayplan.kube.reflector import named
from bayplan.live.clock import now
from bayplan.objects import kinds
from bayplan.objects.bodies import at, holds
from bayplan.objects.conditions import set_condition
from bayplan.objects.meta import Json

_log = logging.getLogger(__name__)


async def keep_check_active(client: Client, loaded: asyncio.Event) -> None:
    """Until cancelled. It waits until the cluster is `loaded`, so that a broken install never looks ready."""
    await loaded.wait()
    checks, news, failures = Informer(client, kinds.ADMISSION_CHECK, as_json, named(CHECK_NAME)), asyncio.Event(), 0
    checks.notify(news)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(checks.run())
        await checks.synced.wait()
        while True:
            news.clear()
            try:
                await _activate(client, next(iter(checks.items.values()), None))
                failures = 0
            except ApiError as error:
                failures += 1
                _log.warning("cannot make the AdmissionCheck active; trying again", extra={"error": str(error)})
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), backoff(failures) if failures else None)


async def _activate(client: Client, check: Json | None) -> None:
    if not check or at(check, "spec", "controllerName") != CONTROLLER:
        _log.warning(f"no AdmissionCheck {CHECK_NAME} names {CONTROLLER}; apply bayplan manifests --beside-kueue")
    elif not holds(check, "Active"):
        status, message = dict(check.get("status") or {}), "bayplan finds nodes for the Workloads that have this check"
        set_condition(status, "Active", True, "Active", message, now(), check["metadata"]["generation"])
        await client.patch_unchanged(kinds.ADMISSION_CHECK, check, {"status": status}, "status")
