"""The read-only routes under /ws/v1."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import unquote

import msgspec
from aiohttp import web

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.controllers.pod.state import TrackedPod
from bayplan.controllers.yunikorn.application import Application, State
from bayplan.controllers.yunikorn.usage import Usage
from bayplan.frontends.yunikorn.config import QUEUE_NAME, QUEUE_NAME_RULE, ROOT
from bayplan.frontends.yunikorn.limits import Holder
from bayplan.frontends.yunikorn.queues_yaml import read_config
from bayplan.kube.callers import Refused
from bayplan.kube.client import Connector
from bayplan.model.clock import Millis
from bayplan.model.settings import Address
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json
from bayplan.web.access import serve_guarded, sight_of
from bayplan.web.exposition import exposition
from bayplan.web.pacing import paced
from bayplan.web.serving import Conventions, json_response, metrics_response, require_leader
from bayplan.web.viewer import Viewer
from bayplan.web.yunikorn.applications import application_json, applications_of, nanoseconds, node_json
from bayplan.web.yunikorn.configuration import config_json, config_yaml, rule_json
from bayplan.web.yunikorn.metrics import queue_metrics
from bayplan.web.yunikorn.queues import holder_json, partition_json, queue_json

VALIDATION = "/ws/v1/validate-conf"

_ACTIVE = (State.NEW, State.ACCEPTED, State.RUNNING, State.COMPLETING, State.FAILING, State.RESUMING)
_LISTS = {"active": _ACTIVE, "rejected": (State.REJECTED,), "completed": (State.COMPLETED, State.FAILED)}


def _failure(status: HTTPStatus, message: str) -> Json:
    return {"status_code": status.value, "message": message, "description": message}


def _not_found(what: str) -> Refused:
    return Refused(HTTPStatus.NOT_FOUND, f"{what} not found")


def _allow_configuration(controller: Controller, view: Viewer) -> None:
    if not view.has_namespace(home := controller.context.settings.yunikorn_namespace):
        raise Refused(HTTPStatus.FORBIDDEN, f'the configuration is for those who may list pods in "{home}"')


class RestApi:
    def __init__(self, controller: Controller, started: Millis) -> None:
        self._controller = controller
        self._started = started
        self._working = asyncio.Lock()  # so that the scheduler gives up one step in each turn, however many ask

    async def serve(self, address: Address, connect: Connector) -> None:
        conventions = Conventions(_failure, posted=(VALIDATION,))
        settings = self._controller.context.settings
        await serve_guarded("YuniKorn's REST API", address, self._answer, settings, connect, conventions, tenants=True)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        view = await Viewer.of(self._controller, sight_of(request))
        if request.path == VALIDATION:
            _allow_configuration(self._controller, view)
            text = await request.read()
            async with self._working:
                return json_response(await asyncio.to_thread(_verdict, text))
        require_leader(self._controller)
        parts = [unquote(part) for part in request.rel_url.raw_path.strip("/").split("/")]
        if parts == ["ws", "v1", "metrics"]:
            async with self._working:
                metrics = await paced(queue_metrics(self._controller))
            return metrics_response(await exposition(metrics, self._controller, sight_of(request)))
        if parts[:2] != ["ws", "v1"]:
            raise _not_found("Route")
        async with self._working:
            if parts[2:] == ["config"]:
                return await self._configuration(view, request)
            routes = _Routes(self._controller, self._started, view)
            return json_response(await paced(routes.route(parts[2:], request)))

    async def _configuration(self, view: Viewer, request: web.BaseRequest) -> web.Response:
        _allow_configuration(self._controller, view)
        service = applications_of(self._controller).hierarchy.service
        if request.headers.get("Accept") == "application/json":
            return json_response(await asyncio.to_thread(config_json, service))
        return web.Response(text=await asyncio.to_thread(config_yaml, service), content_type="application/x-yaml")


class _Routes:
    """The routes, showing what one caller may see."""

    def __init__(self, controller: Controller, started: Millis, view: Viewer) -> None:
        self._controller = controller
        self._started = started
        self._view = view
        self._applications = applications_of(controller)
        self._hierarchy = self._applications.hierarchy
        self._scheduler = controller.engine.view

    def route(self, parts: list[str], request: web.BaseRequest) -> Steps[object]:
        service = self._hierarchy.service
        match parts:
            case ["scheduler", "healthcheck"] | ["partition", _, "placementrules"]:
                _allow_configuration(self._controller, self._view)
        match parts:
            case ["clusters"]:
                build = {"rmId": service.cluster_id, "buildVersion": f"bayplan-{version('bayplan')}"}
                cluster = {"partition": service.config.partition, "clusterName": "kubernetes"}
                return [{"startTime": nanoseconds(self._started), "rmBuildInformation": [build], **cluster}]
            case ["partitions"]:
                usage, nodes = (yield from self._usage()), len(self._scheduler.nodes)
                return [partition_json(service, usage, self._scheduler.capacity, nodes, self._known())]
            case ["scheduler", "healthcheck"]:
                return (yield from self._health())
            case ["partition", name, *rest]:
                if name != service.config.partition:
                    raise _not_found("Partition")
                return (yield from self._in_partition(rest, request))
        raise _not_found("Route")

    def _in_partition(self, parts: list[str], request: web.BaseRequest) -> Steps[object]:
        config, capacity = self._hierarchy.service.config, self._scheduler.capacity
        match parts:
            case ["placementrules"]:
                return [rule_json(rule) for rule in config.rules]
            case ["queues"]:
                usage = yield from self._usage()
                return queue_json(usage, ROOT, capacity, subtree=True) | {"partition": config.partition}
            case ["queue", name]:
                path, usage = self._queue(name), (yield from self._usage())
                return queue_json(usage, path, capacity, subtree="subtree" in request.query)
            case ["queue", name, "applications", *state] if len(state) < 2:
                return (yield from self._listed(self._queue(name), "".join(state) or "active", request))
            case ["queue", name, "application", wanted]:
                return self._application(wanted, self._queue(name))
            case ["application", wanted]:
                return self._application(wanted, None)
            case ["applications", state]:
                return (yield from self._listed(None, state, request))
            case ["nodes"]:
                return (yield from _encoded((yield from self._nodes(None))))
            case ["node", name]:
                for node in (yield from self._nodes(name)):
                    return node
                raise _not_found("Node")
            case ["usage", "users" | "groups" as kinds]:
                kind: Holder = "user" if kinds == "users" else "group"
                usage = yield from self._usage()
                return (yield from _encoded(holder_json(usage, kind, name) for name in sorted(usage.holders[kind])))
            case ["usage", "user" | "group" as one, name]:
                kind, usage = "user" if one == "user" else "group", (yield from self._usage())
                if name not in usage.holders[kind]:
                    raise _not_found(kind.title())
                return holder_json(usage, kind, name)
        raise _not_found("Route")

    def _usage(self) -> Steps[Usage]:
        usage = Usage(self._hierarchy, self._applications.by_key, self._view.namespaces)
        yield from usage.steps()
        for children in usage.children.values():
            children[:] = filter(self._view.has_queue, children)
        return usage

    def _known(self) -> list[Application]:
        """The applications that the caller may see, with the ended ones last."""
        known = (*self._applications.by_key.values(), *reversed(self._applications.ended))
        return [each for each in known if self._view.has_namespace(each.namespace)]

    def _queue(self, name: str) -> str:
        if not all(map(QUEUE_NAME.fullmatch, name.split("."))):
            raise Refused(HTTPStatus.BAD_REQUEST, f"each part of a queue's path must be {QUEUE_NAME_RULE}")
        if name.lower() not in self._hierarchy.queues or not self._view.has_queue(name.lower()):
            raise _not_found("Queue")
        return name.lower()

    def _application(self, wanted: str, queue: str | None) -> Json:
        for each in self._known():
            if each.id == wanted and queue in (None, each.queue):
                return application_json(each, self._hierarchy.service.config.partition)
        raise _not_found("Application")

    def _listed(self, queue: str | None, which: str, request: web.BaseRequest) -> Steps[list[msgspec.Raw]]:
        allowed = ["active"] if queue else list(_LISTS)
        if (which := which.lower()) not in allowed:
            raise Refused(HTTPStatus.BAD_REQUEST, f"the state must be one of: {', '.join(allowed)}")
        states = _LISTS[which]
        if which == "active" and (status := request.query.get("status", "").lower()):
            states = tuple(state for state in _ACTIVE if state.lower() == status)
            if not states:
                raise Refused(HTTPStatus.BAD_REQUEST, f"the status must be one of: {', '.join(_ACTIVE).lower()}")
        partition = self._hierarchy.service.config.partition
        chosen = [each for each in self._known() if each.state in states and queue in (None, each.queue)]
        return (yield from _encoded(application_json(each, partition) for each in chosen))

    def _nodes(self, only: str | None) -> Steps[Iterator[Json]]:
        pods: defaultdict[str, list[TrackedPod]] = defaultdict(list)
        for batch in batches(self._controller.registry.pods.values()):
            for pod in batch:
                pods[pod.node or pod.target].append(pod)
            yield
        nodes = sorted(self._scheduler.nodes.items())
        return (node_json(node, pods[name], self._view.has_namespace) for name, node in nodes if only in (None, name))

    def _health(self) -> Steps[Json]:
        overfull = []
        for node in (yield from self._nodes(None)):
            if min(node.get("available", {}).values(), default=0) < 0:
                overfull.append(node["nodeID"])
            yield
        findings = (
            ("Configuration", "The stored configuration is the one in force", self._hierarchy.problem),
            ("Negative resources", "No node's pods ask for more than it has", ", ".join(overfull)),
        )
        checks = [
            {"Name": name, "Succeeded": not fault, "Description": promise, "DiagnosisMessage": fault}
            for name, promise, fault in findings
        ]
        return {"Healthy": all(check["Succeeded"] for check in checks), "HealthChecks": checks}


def _encoded(items: Iterable[Json]) -> Steps[list[msgspec.Raw]]:
    done = []
    for item in items:
        done.append(msgspec.Raw(msgspec.json.encode(item)))
        yield
    return done


def _verdict(text: bytes) -> Json:
    try:
        read_config(text.decode("utf-8-sig"))
    except (FieldError, UnicodeDecodeError) as error:
        return {"allowed": False, "reason": str(error)}
    return {"allowed": True}
