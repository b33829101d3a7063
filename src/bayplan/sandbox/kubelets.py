"""One process that plays every node's kubelet and agent: `python -m bayplan.sandbox.kubelets KUBECONFIG`."""

import asyncio
import logging
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bayplan.checks.loop import Loop
from bayplan.checks.mirror import Mirror
from bayplan.checks.objects import Plan, Write
from bayplan.kube.client import Client, connect
from bayplan.kube.errors import ApiError
from bayplan.kube.logs import configure_logs
from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, key_of, name_of
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sandbox.pods import next_step
from bayplan.sim.kubelets import is_live
from bayplan.sim.managers import Managers

_log = logging.getLogger("bayplan.sandbox")


class Kubelets:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nodes = Mirror(client, kinds.NODE)
        self._reports = Mirror(client, kinds.NODE_TOPOLOGY)
        self._pods = Mirror(client, kinds.POD)
        self._syncing = Loop(self._sync_gang, lambda _: self._pods)
        self._reporting = Loop(self._report, lambda _: self._reports)
        self._managers = Managers(self._reporting.wake)
        self._names: dict[str, str] = {}  # of the live pods, by uid
        self._rejections: dict[str, str | None] = {}  # likewise
        self._nodes.on_change.append(self._node_changed)
        self._reports.on_change.append(self._report_changed)
        self._pods.on_change.append(self._pod_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for mirror in (self._nodes, self._reports):  # first, so that no pod gets past the managers
                listed = asyncio.Event()
                mirror.on_ready.append(listed.set)
                tasks.create_task(mirror.run())
                await listed.wait()
            tasks.create_task(self._pods.run({"fieldSelector": "spec.nodeName!="}))
            tasks.create_task(self._syncing.run())
            tasks.create_task(self._reporting.run())

    def _node_changed(self, node: Json) -> None:
        pods = self._pods.items.items()
        self._syncing.wake_all(key for key, pod in pods if pod["spec"]["nodeName"] == name_of(node))

    def _report_changed(self, topology: Json) -> None:
        if name_of(topology) not in self._managers:
            try:
                self._managers.add_node(topology)
            except FieldError as error:
                _log.warning("cannot read a report", extra={"node": name_of(topology), "error": str(error)})

    def _pod_changed(self, pod: Json) -> None:
        """Pods are admitted here, in the order of the watch, as a kubelet does."""
        key, uid = key_of(pod), pod["metadata"]["uid"]
        if key not in self._pods.items or not is_live(pod):
            self._managers.release(pod)
            self._names.pop(uid, None)
            self._rejections.pop(uid, None)
        elif uid not in self._names:
            self._names[uid] = key
            try:
                self._rejections[uid] = self._managers.admit(pod, started=False)
            except FieldError as error:
                _log.warning("cannot read a pod", extra={"pod": key, "error": str(error)})
        self._syncing.wake(key)

    async def _sync_gang(self, key: str, now: Millis) -> Plan:
        pod = self._pods.items.get(key)
        if not pod or pod["spec"]["nodeName"] not in self._nodes.items:
            return Plan()
        job = await self._job_of(pod) if is_live(pod) else None
        return next_step(pod, job, self._rejections.get(pod["metadata"]["uid"]), now)

    async def _job_of(self, pod: Json) -> Json | None:
        owner = controller_of(pod)
        if (owner.get("apiVersion"), owner.get("kind")) != (kinds.JOB.api_version, kinds.JOB.name):
            return None
        try:
            found = await self._client.send("GET", kinds.JOB.path(pod["metadata"]["namespace"], owner["name"]))
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return msgspec.json.decode(found, type=dict)

    async def _report(self, node: str, _: Millis) -> Plan:
        if not (stored := self._reports.items.get(node)):
            return Plan()
        report = self._managers.report(node)
        holders = tuple(replace(each, name=self._names.get(each.uid, each.name)) for each in report.holders or ())
        return Plan([Write("patch", kinds.NODE_TOPOLOGY, stored, write_report(replace(report, holders=holders)))])


async def _main(kubeconfig: Path) -> None:
    async with connect(kubeconfig) as client:
        await Kubelets(client).run()


if __name__ == "__main__":
    configure_logs("INFO")
    asyncio.run(_main(Path(sys.argv[1])))
