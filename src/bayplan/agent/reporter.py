"""Keeps one node's NodeResourceTopology up to date."""

import asyncio
import logging
import time
from contextlib import suppress

from msgspec.structs import replace

from bayplan.agent.facts_file import POLL_SECONDS, RESYNC_SECONDS, Source
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.informer import Informer, as_json
from bayplan.kube.reflector import named
from bayplan.model.numa import Report
from bayplan.objects.errors import InputError
from bayplan.objects.kinds import NODE, NODE_TOPOLOGY, POD
from bayplan.objects.meta import Json, Meta, Object, Wire, decode
from bayplan.objects.pod_facts import FINISHED_PHASES
from bayplan.plugins.numa.objects.facts import UnknownConfigError
from bayplan.plugins.numa.objects.reports import is_own, write_report

_MIRROR_OF = "kubernetes.io/config.mirror"
_CONTENT = ("attributes", "zones")
_UNKNOWN = "cannot learn the kubelet's configuration, so this node has no report"

_log = logging.getLogger(__name__)


class _Status(Wire, frozen=True):
    phase: str = ""
    start_time: str | None = None


class _Pod(Object, frozen=True):
    status: _Status = _Status()


class Reporter:
    def __init__(self, client: Client, node: str, source: Source) -> None:
        self._client = client
        self._name = node
        self._source = source
        self._news = asyncio.Event()
        self._node = Informer(client, NODE, lambda data: decode(data, Object).metadata, named(node))
        self._pods = Informer(client, POD, lambda data: decode(data, _Pod), {"fieldSelector": f"spec.nodeName={node}"})
        self._stored = Informer(client, NODE_TOPOLOGY, as_json, named(node))
        self._stored.on_ready.append(self._check_crd)
        self._informers = (self._node, self._pods, self._stored)
        self._problem = ""

    async def run(self) -> None:
        """Until cancelled. While the node cannot be read, the last report stands, unless its policies are in doubt."""
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                informer.notify(self._news)
                tasks.create_task(informer.run())
            failures = 0
            while True:
                self._news.clear()
                stamps = self._source.stamps()
                failures = 0 if await self._refresh() else failures + 1
                deadline = time.monotonic() + (backoff(failures) if failures else RESYNC_SECONDS)
                while not self._news.is_set() and self._source.stamps() == stamps and time.monotonic() < deadline:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), POLL_SECONDS)

    def _check_crd(self) -> None:
        if self._stored.synced.is_set() and self._stored.problem:
            _log.warning("cannot report until the CRD is installed: bayplan manifests --crds")

    async def _refresh(self) -> bool:
        """Returns False if it should be tried again."""
        if not all(informer.current for informer in self._informers):
            return True
        try:
            try:
                if not (node := self._node.items.get(self._name)):
                    raise InputError(f"there is no Node {self._name}")
                await self._publish(write_report(await self._observe(node)), node)
            except UnknownConfigError:
                await self._withdraw()
                raise
        except (InputError, ApiError) as error:
            if str(error) != self._problem:
                unknown = isinstance(error, UnknownConfigError)
                _log.warning(_UNKNOWN if unknown else "cannot report; trying again", extra={"error": str(error)})
            self._problem = str(error)
            return False
        self._problem = ""
        return True

    async def _observe(self, node: Meta) -> Report:
        # The kubelet sets a start time after admission, so checkpoints read from here on hold all of such a pod.
        admitted = {
            pod.metadata.annotations.get(_MIRROR_OF, pod.metadata.uid): pod.metadata
            for pod in self._pods.items.values()
            if pod.status.start_time and pod.status.phase not in FINISHED_PHASES
        }
        facts = await asyncio.to_thread(self._source.facts)
        report = facts.report(node.name, node.annotations, {uid: meta.key for uid, meta in admitted.items()})
        # A scheduler knows a static pod by its mirror's uid.
        holders = (replace(h, uid=admitted[h.uid].uid) if h.uid in admitted else h for h in report.holders or ())
        return replace(report, holders=tuple(holders))

    async def _publish(self, wanted: Json, node: Meta) -> None:
        # The garbage collector then deletes the report with its Node, when no agent is left to do it.
        owner = {"apiVersion": NODE.api_version, "kind": NODE.name, "name": node.name, "uid": node.uid}
        wanted["metadata"]["ownerReferences"] = [owner]
        stored = self._stored.items.get(self._name, {})
        same = all(stored.get(part) == wanted[part] for part in _CONTENT)
        if same and owner in stored["metadata"].get("ownerReferences", ()):
            return
        self._stored.assume(await self._client.apply(NODE_TOPOLOGY, wanted, "bayplan-agent", force=True))
        _log.debug("reported", extra={"node": self._name})

    async def _withdraw(self) -> None:
        if (stored := self._stored.items.get(self._name)) and is_own(stored):
            await self._client.delete(NODE_TOPOLOGY, "", self._name)
