"""Watches what provisioning checks depend on, and carries out their decisions."""

import asyncio
from collections import defaultdict

from bayplan.checks.loop import Loop
from bayplan.checks.objects import Plan, parameters_of, set_active
from bayplan.checks.provisioning.decisions import Scene, decide
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.check_types import ProvisioningSpec
from bayplan.frontends.kueue.checks import PROVISIONING
from bayplan.jobs.pod_marks import MANAGED
from bayplan.kube.client import Client
from bayplan.kube.informer import Change, Informer, as_json
from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, at, controller_of, key_of
from bayplan.objects.kinds import POD_TEMPLATE, PROVISIONING_REQUEST
from bayplan.objects.meta import Json


class Provisioner:
    def __init__(self, client: Client, checks: Informer[Json], workloads: Informer[Json]) -> None:
        self._checks = checks
        self._workloads = workloads
        self._configs = Informer(client, kinds.PROVISIONING_CONFIG, as_json)
        self._flavors = Informer(client, kinds.RESOURCE_FLAVOR, as_json)
        managed = {"labelSelector": f"{MANAGED}=true"}
        self._requests = Informer(client, PROVISIONING_REQUEST, as_json, managed)
        self._templates = Informer(client, POD_TEMPLATE, as_json, managed)
        self._written = {
            kinds.ADMISSION_CHECK: checks,
            kinds.WORKLOAD: workloads,
            PROVISIONING_REQUEST: self._requests,
            POD_TEMPLATE: self._templates,
        }
        self._all = [*self._written.values(), self._configs, self._flavors]
        self._by_check = Loop(self._decide_check, lambda write: self._written[write.kind])
        self._by_workload = Loop(self._decide_workload, lambda write: self._written[write.kind])
        self._owned: defaultdict[str, set[str]] = defaultdict(set)  # keys of requests, by Workload
        self._specs: dict[str, ProvisioningSpec | str] | None = None  # by check; None until all is listed

    async def run(self) -> None:
        for informer in self._all:
            informer.on_ready.append(self._resync)
        for informer in (self._checks, self._configs, self._flavors):
            informer.on_change.append(lambda _: self._resync())
        self._workloads.on_change.append(lambda change: self._by_workload.enqueue(change.key))
        self._requests.on_change.append(self._request_changed)
        self._templates.on_change.append(self._template_changed)
        parts = (self._configs, self._flavors, self._requests, self._templates, self._by_check, self._by_workload)
        await asyncio.gather(*(part.run() for part in parts))

    def _resync(self) -> None:
        if all(informer.ready for informer in self._all):
            problem = next((informer.problem for informer in self._all if informer.problem), "")
            self._specs = {
                name: problem or parameters_of(check, kinds.PROVISIONING_CONFIG, self._configs.items, ProvisioningSpec)
                for name, check in self._checks.items.items()
                if at(check, "spec", "controllerName") == PROVISIONING
            }
            self._by_check.enqueue_all(self._specs)
            self._by_workload.enqueue_all([*self._workloads.items, *self._owned])

    def _request_changed(self, change: Change[Json]) -> None:
        request = change.latest
        if (owner := controller_of(request)).get("kind") == kinds.WORKLOAD.name:
            key = key_of(request, owner["name"])
            self._owned[key].add(key_of(request))
            self._by_workload.enqueue(key)

    def _template_changed(self, change: Change[Json]) -> None:
        template = change.latest
        if workload := annotation(template, labels.WORKLOAD):
            self._by_workload.enqueue(key_of(template, workload))

    async def _decide_check(self, name: str, now: Millis) -> Plan:
        if not self._specs or name not in self._specs:
            return Plan()
        check, spec = self._checks.items[name], self._specs[name]
        if isinstance(spec, str):
            reason = "RequestsUnavailable" if spec == self._requests.problem else "BadParametersRef"
            return set_active(kinds.ADMISSION_CHECK, check, False, reason, spec, now)
        return set_active(kinds.ADMISSION_CHECK, check, True, "Active", "The admission check is active", now)

    async def _decide_workload(self, key: str, now: Millis) -> Plan:
        if self._specs is None or self._workloads.problem:
            return Plan()
        found = (self._requests.items.get(each) for each in self._owned.pop(key, ()))
        requests = [request for request in found if request and controller_of(request)]
        if requests:
            self._owned[key] = set(map(key_of, requests))
        workload, refusal = self._workloads.items.get(key), self._by_workload.refusal(key)
        return decide(Scene(workload, requests, self._specs, self._flavors.items, self._templates.items, now, refusal))
