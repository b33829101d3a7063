"""One process that plays every node's kubelet and agent: `python -m bayplan.sandbox.kubelets KUBECONFIG`."""

import asyncio
import logging
import sys
from pathlib import Path

from msgspec.structs import replace

from bayplan.checks.loop import Loop
from bayplan.checks.objects import Plan, Write
from bayplan.kube.client import Client, on_cluster
from bayplan.kube.informer import Change, Informer, as_json
from bayplan.kube.logs import configure_logs
from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sandbox.hami import DevicePlugins
from bayplan.sandbox.pods import next_step
from bayplan.sim.hami_device_plugin import serves
from bayplan.sim.kubelets import is_live
from bayplan.sim.managers import Managers

_log = logging.getLogger("bayplan.sandbox")


class Kubelets:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nodes = Informer(client, kinds.NODE, as_json)
        self._reports = Informer(client, kinds.NODE_TOPOLOGY, as_json)
        self._pods = Informer(client, kinds.POD, as_json, {"fieldSelector": "spec.nodeName!="})
        self._syncing = Loop(self._sync_pod, lambda _: self._pods)
        self._reporting = Loop(self._report, lambda _: self._reports)
        self._managers = Managers(self._reporting.enqueue)
        self._hami = DevicePlugins(client)
        self._names: dict[str, str] = {}  # of the live pods, by uid
        self._rejections: dict[str, str | None] = {}  # likewise
        self._nodes.on_change.append(self._node_changed)
        self._reports.on_change.append(self._report_changed)
        self._pods.on_change.append(self._pod_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (self._nodes, self._reports):  # first, so that no pod gets past the managers
                tasks.create_task(informer.run())
                await informer.synced.wait()
            tasks.create_task(self._pods.run())
            tasks.create_task(self._syncing.run())
            tasks.create_task(self._reporting.run())

    def _node_changed(self, change: Change[Json]) -> None:
        pods = self._pods.items.items()
        self._syncing.enqueue_all(key for key, pod in pods if pod["spec"]["nodeName"] == change.key)

    def _report_changed(self, change: Change[Json]) -> None:
        if change.key not in self._managers:
            try:
                self._managers.add_node(change.latest)
            except FieldError as error:
                _log.warning("cannot read a report", extra={"node": change.key, "error": str(error)})

    def _pod_changed(self, change: Change[Json]) -> None:
        """Pods are admitted here, in the order of the watch, as a kubelet does."""
        key, pod, uid = change.key, change.latest, change.latest["metadata"]["uid"]
        if not change.new or not is_live(pod):
            self._managers.release(pod)
            self._names.pop(uid, None)
            self._rejections.pop(uid, None)
        elif uid not in self._names:
            self._names[uid] = key
            try:
                running = pod["status"]["phase"] == "Running"  # as a dump's pod may be
                self._rejections[uid] = self._managers.admit(pod, started=running)
            except FieldError as error:
                _log.warning("cannot read a pod", extra={"pod": key, "error": str(error)})
        self._syncing.enqueue(key)

    async def _sync_pod(self, key: str, now: Millis) -> Plan:
        pod = self._pods.items.get(key)
        if not pod or pod["spec"]["nodeName"] not in self._nodes.items:
            return Plan()
        job = await self._job_of(pod) if is_live(pod) else None
        uid, node = pod["metadata"]["uid"], self._nodes.items.get(pod["spec"]["nodeName"])
        if pod["status"]["phase"] == "Pending" and not self._rejections.get(uid) and serves(node):
            self._rejections[uid] = await self._hami.admit(pod)
        return next_step(pod, job, self._rejections.get(uid), now)

    async def _job_of(self, pod: Json) -> Json | None:
        owner = controller_of(pod)
        if (owner.get("apiVersion"), owner.get("kind")) != (kinds.JOB.api_version, kinds.JOB.name):
            return None
        return await self._client.get(kinds.JOB, pod["metadata"]["namespace"], owner["name"])

    async def _report(self, node: str, _: Millis) -> Plan:
        if not (stored := self._reports.items.get(node)):
            return Plan()
        report = self._managers.report(node)
        holders = tuple(replace(each, name=self._names.get(each.uid, each.name)) for each in report.holders or ())
        return Plan([Write("patch", kinds.NODE_TOPOLOGY, stored, write_report(replace(report, holders=holders)))])


if __name__ == "__main__":
    configure_logs("INFO")
    on_cluster(Path(sys.argv[1]), None, lambda client: Kubelets(client).run())
