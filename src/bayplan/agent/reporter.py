"""Keeps one node's NodeResourceTopology true."""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from bayplan.agent.facts_file import POLL_SECONDS, RESYNC_SECONDS, Source
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.watching import follow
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


class _Mirror:
    """A watch's objects by uid."""

    def __init__(self, news: asyncio.Event) -> None:
        self.items: dict[str, bytes] = {}
        self.complete = False
        self._news = news

    def listing(self) -> None:
        self.items, self.complete = {}, False

    def changed(self, item: Raw, /) -> None:
        self.items[decode(item, Object).metadata.uid] = bytes(item)
        self._news.set()

    def listed(self, version: str, /) -> None:
        self.complete = True
        self._news.set()

    def deleted(self, item: Raw, /) -> None:
        self.items.pop(decode(item, Object).metadata.uid, None)
        self._news.set()

    def unserved(self) -> None:
        self.listing()
        _log.warning("cannot report until the CRD is installed: bayplan manifests --crds")


class Reporter:
    def __init__(self, client: Client, node: str, source: Source) -> None:
        self._client = client
        self._name = node
        self._source = source
        self._news = asyncio.Event()
        self._node = _Mirror(self._news)
        self._pods = _Mirror(self._news)
        self._stored = _Mirror(self._news)
        self._outdated: list[bytes] | None = None  # what the watch showed before the last write, until it catches up
        self._written: Json = {}
        self._problem = ""

    async def run(self) -> None:
        """Until cancelled. While the node cannot be read, the last report stands, unless its policies are in doubt."""
        async with asyncio.TaskGroup() as tasks:
            for kind, mirror, field in (
                (NODE, self._node, "metadata.name"),
                (POD, self._pods, "spec.nodeName"),
                (NODE_TOPOLOGY, self._stored, "metadata.name"),
            ):
                tasks.create_task(follow(self._client, kind, mirror, {"fieldSelector": f"{field}={self._name}"}))
            failures = 0
            while True:
                self._news.clear()
                stamps = self._source.stamps()
                failures = 0 if await self._refresh() else failures + 1
                deadline = time.monotonic() + (backoff(failures) if failures else RESYNC_SECONDS)
                while not self._news.is_set() and self._source.stamps() == stamps and time.monotonic() < deadline:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), POLL_SECONDS)

    async def _refresh(self) -> bool:
        """Returns False if it should be tried again."""
        if not (self._node.complete and self._pods.complete and self._stored.complete):
            return True
        try:
            try:
                node = self._node_meta()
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

    def _node_meta(self) -> Meta:
        for item in self._node.items.values():
            return decode(item, Object).metadata
        raise InputError(f"there is no Node {self._name}")

    async def _observe(self, node: Meta) -> Report:
        # The kubelet sets a start time after admission, so checkpoints read from here on hold all of such a pod.
        pods = (decode(item, _Pod) for item in self._pods.items.values())
        admitted = {
            pod.metadata.annotations.get(_MIRROR_OF, pod.metadata.uid): pod.metadata
            for pod in pods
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
        watched = list(self._stored.items.values())
        stored = self._written if watched == self._outdated else decode(watched[0], Json) if watched else {}
        same = all(stored.get(part) == wanted[part] for part in _CONTENT)
        if same and owner in stored["metadata"].get("ownerReferences", ()):
            return
        self._outdated = None
        answer = await self._client.send(
            "PATCH",
            NODE_TOPOLOGY.path(name=self._name),
            msgspec.json.encode(wanted),
            content_type="application/apply-patch+yaml",
            params={"fieldManager": "bayplan-agent", "force": "true"},
        )
        # Were there no object before, its deletion would look like a watch that lags.
        self._outdated, self._written = watched or None, decode(answer, Json)
        _log.debug("reported", extra={"node": self._name})

    async def _withdraw(self) -> None:
        if any(is_own(decode(item, Json)) for item in self._stored.items.values()):
            self._outdated = None
            try:
                await self._client.send("DELETE", NODE_TOPOLOGY.path(name=self._name))
            except ApiError as error:
                if error.status != 404:
                    raise
