"""Starts each controller when an AdmissionCheck first names it."""

import asyncio

from bayplan.frontends.kueue.checks import PROVISIONING
from bayplan.jobs.base import MULTIKUEUE
from bayplan.kube.client import Client
from bayplan.kube.informer import Change, Informer, as_json, containing
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import at
from bayplan.objects.meta import Json


async def run_checks(client: Client, settings: Settings) -> None:
    """Until cancelled. A controller outlives its checks, since it may have things to clean up."""
    checks = Informer(client, kinds.ADMISSION_CHECK, as_json)
    workloads = Informer(client, kinds.WORKLOAD, containing(b'"admissionChecks"', b'"clusterName"'))
    started: set[str] = set()

    def start(change: Change[Json]) -> None:
        name = at(change.latest, "spec", "controllerName")
        if name in started or name not in (PROVISIONING, MULTIKUEUE):
            return
        if not started:
            tasks.create_task(workloads.run())
        started.add(name)
        if name == PROVISIONING:
            from bayplan.checks.provisioning.controller import Provisioner

            tasks.create_task(Provisioner(client, checks, workloads).run())
        else:
            from bayplan.checks.multikueue.controller import Dispatcher

            tasks.create_task(Dispatcher(client, settings, checks, workloads).run())

    checks.on_change.append(start)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(checks.run())
