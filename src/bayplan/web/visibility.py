"""Pending workloads in order, at the paths of Kueue's visibility API."""

import asyncio
import logging
import re
import ssl
from collections.abc import Container
from http import HTTPStatus

import msgspec
from aiohttp import web
from msgspec import Raw

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.census import Order
from bayplan.controllers.explain.steps import STEP, Steps
from bayplan.frontends.kueue import visibility
from bayplan.frontends.kueue.visibility import GROUP, SUBRESOURCE, VERSIONS
from bayplan.kube.callers import Refused
from bayplan.kube.client import Client, Connector
from bayplan.kube.errors import ApiError
from bayplan.model.settings import Address
from bayplan.objects.errors import FieldError
from bayplan.objects.reviews import FRONT_PROXY_PATH, User, read_front_proxy
from bayplan.web.access import SEEING, Authorizer
from bayplan.web.pacing import paced
from bayplan.web.serving import json_response, listening, require_leader
from bayplan.web.tls import Tls

PROXY_SECONDS = 60.0  # between readings of the front proxy's authority

_ROUTE = re.compile(
    rf"/apis/{re.escape(GROUP)}/(?P<version>{'|'.join(VERSIONS)})"
    rf"/(?:clusterqueues|namespaces/(?P<namespace>[^/]+)/localqueues)/(?P<name>[^/]+)/{SUBRESOURCE}"
)
_OWN_QUEUES = {"verb": "get", "group": GROUP, "resource": "localqueues", "subresource": SUBRESOURCE}
_log = logging.getLogger(__name__)


async def serve_visibility(controller: Controller, address: Address, connect: Connector) -> None:
    """With a client of its own, so that callers use up none of the scheduler's rate limit."""
    async with connect() as client:
        await _Visibility(client, controller).serve(address)


class _Visibility:
    def __init__(self, client: Client, controller: Controller) -> None:
        self._client = client
        self._controller = controller
        self._tls = Tls(controller.context.settings.certificates, asks_clients=True)
        self._authorizer = Authorizer(client)
        self._discovery = visibility.discovery()
        self._working = asyncio.Lock()  # so that the scheduler gives up one step in each turn, however many ask
        self._complaint = ""

    async def serve(self, address: Address) -> None:
        await self._read_front_proxy()
        async with listening("the visibility API", address, self._answer, self._tls.context):
            while True:
                await asyncio.sleep(PROXY_SECONDS)
                await self._read_front_proxy()

    async def _read_front_proxy(self) -> None:
        try:
            proxy = read_front_proxy(await self._client.send("GET", FRONT_PROXY_PATH))
            self._tls.trust(proxy.authority)
            self._authorizer.front_proxy, self._complaint = proxy, ""
        except (ApiError, FieldError, msgspec.DecodeError, ssl.SSLError) as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                _log.warning("cannot learn the front proxy, which an APIService needs", extra={"error": str(error)})

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        user, path = await self._authorizer.identify(request), request.path.rstrip("/")
        if document := self._discovery.get(path):
            await self._authorizer.allow_path(user, path)
            return json_response(document)
        if not (route := _ROUTE.fullmatch(path)):
            raise Refused(HTTPStatus.NOT_FOUND, "the server could not find the requested resource")
        target = route.groupdict("")
        namespace, name = target["namespace"], target["name"]
        resource = "localqueues" if namespace else "clusterqueues"
        await self._authorizer.allow_resource(user, group=GROUP, resource=resource, subresource=SUBRESOURCE, **target)
        offset, limit = max(0, _number(request, "offset")), _number(request, "limit") or visibility.DEFAULT_LIMIT
        require_leader(self._controller)
        layout = self._controller.engine.view.layout
        key = f"{namespace}/{name}" if namespace else None
        queue = name if key is None else layout.local_queues[key].queue if key in layout.local_queues else None
        if queue is None or (key is None and queue not in layout.queues):
            raise Refused(HTTPStatus.NOT_FOUND, f'{resource[:-1]}.{GROUP} "{name}" not found')
        shown = {namespace} if key else await self._shown(user, queue)
        async with self._working:
            window = range(offset, offset + min(limit, visibility.LARGEST_LIMIT))
            items = await paced(self._gather(queue, key, window, shown))
        version = f"{GROUP}/{target['version']}"
        return json_response({"apiVersion": version, "kind": visibility.SUMMARY, "metadata": {}, "items": items})

    async def _shown(self, user: User, queue: str) -> set[str]:
        """Of the namespaces that feed the ClusterQueue, those that the caller may see, or ask about one by one."""
        local_queues = self._controller.engine.view.layout.local_queues.values()
        feeding, shown = {each.namespace for each in local_queues if each.queue == queue}, set[str]()
        for right in (_OWN_QUEUES, SEEING):
            if rest := feeding - shown:
                shown |= await (await self._authorizer.sight(user, right)).namespaces(rest)
        return shown

    def _gather(self, queue: str, local_queue: str | None, window: range, shown: Container[str]) -> Steps[list[Raw]]:
        order, items = Order(self._controller, [queue]), []
        yield from order.steps()
        for place in order.places(queue):
            if local_queue in (None, place.local_queue):
                position = place.in_local_queue if local_queue else place.in_queue
                if position >= window.stop:
                    break
                if position in window and (stored := place.job.stored):
                    standing = place.workload.priority, place.in_queue, place.in_local_queue
                    if stored.metadata.namespace in shown:
                        item = visibility.pending_workload(stored, *standing)
                    else:
                        item = visibility.nameless_workload(*standing)
                    items.append(Raw(msgspec.json.encode(item)))
            if not (place.in_queue + 1) % STEP:
                yield
        return items


def _number(request: web.BaseRequest, name: str) -> int:
    text = request.query.get(name) or "0"
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise Refused(HTTPStatus.BAD_REQUEST, f"{name} must be a whole number")
    return int(text)
