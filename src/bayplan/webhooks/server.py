"""The HTTPS side: AdmissionReview and ConversionReview in, and their answers out."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

import msgspec
from aiohttp import web
from msgspec import Raw

from bayplan.controllers.frontends.registry import FRONT_END_OF, FRONT_ENDS
from bayplan.controllers.routing.lookups import queued_kinds
from bayplan.controllers.routing.mutation import mutate
from bayplan.controllers.routing.review import Review
from bayplan.frontends.kueue.conversion import convert
from bayplan.install.webhook_rules import CONVERT, MUTATE, QUEUE_KINDS, VALIDATE
from bayplan.jobs.kinds import Index
from bayplan.kube.callers import Allowance, Refused
from bayplan.kube.client import Connector
from bayplan.kube.errors import ApiError
from bayplan.kube.identity import Identity
from bayplan.kube.listener import listener
from bayplan.model.queues import User
from bayplan.model.settings import Settings
from bayplan.objects.errors import FieldError
from bayplan.objects.limits import DEEPEST, MIB, TOO_DEEP
from bayplan.objects.meta import Json, Wire, decode
from bayplan.objects.nesting import deeper_than
from bayplan.objects.pod_owners import TEMPLATES
from bayplan.webhooks.cert_rotator import CertRotator
from bayplan.webhooks.lookups import ClusterLookups
from bayplan.webhooks.validation import validate

LARGEST_REQUEST = 32 * MIB  # a review holds two objects of up to 3 MiB, and a conversion may hold a list
MOST_VALUES = 2_000_000  # each costs far more memory than the two bytes that can spell it
# One address may be an API server that speaks for a whole cluster.
ALLOWANCE = Allowance(LARGEST_REQUEST, 128 * MIB, in_flight=1024, connections=2048, per_second=2000, burst=10_000)

_ANSWER_SECONDS = 9.0
_KINDS = Index((*queued_kinds(Settings()), *QUEUE_KINDS, *TEMPLATES, *FRONT_END_OF))

T = TypeVar("T")
Handler: TypeAlias = Callable[[Review], Awaitable[None]]
_log = logging.getLogger(__name__)


class _KindName(Wire, frozen=True):
    kind: str
    group: str = ""
    version: str = ""


class _Caller(Wire, frozen=True):
    username: str = ""
    groups: tuple[str, ...] = ()


class _Admission(Wire, frozen=True):
    uid: str
    kind: _KindName
    user_info: _Caller = _Caller()
    namespace: str = ""
    object: Raw = Raw(b"null")
    old_object: Raw = Raw(b"null")


class _Conversion(Wire, frozen=True):
    uid: str
    version: str = msgspec.field(name="desiredAPIVersion")
    objects: list[Json] = []


class _Envelope(Wire, Generic[T], frozen=True):
    api_version: str
    kind: str
    request: T

    def answer(self, response: Json) -> web.Response:
        body = {"apiVersion": self.api_version, "kind": self.kind, "response": response}
        return web.Response(body=msgspec.json.encode(body), content_type="application/json")


async def serve_webhooks(connect: Connector, settings: Settings, announce: Callable[[], object]) -> None:
    """Until cancelled. `announce` is called once requests can be answered. Raises InputError."""
    assert settings.webhook
    certificates = settings.certificates
    identity = Identity(only_tls13=certificates.only_tls13)
    async with connect() as client, asyncio.TaskGroup() as tasks:
        lookups = ClusterLookups(client, settings)
        tasks.create_task(lookups.run())
        if certificates.folder:
            identity.follow(Path(certificates.folder))
        else:
            rotator = CertRotator(client, settings, identity)
            tasks.create_task(rotator.run())
            await rotator.ready.wait()
        # It listens before the queues are loaded, since loading those stored as v1beta1 needs the conversion.
        answer = partial(_answer, lookups, _handlers(lookups))
        async with listener("webhooks", settings.webhook, answer, identity.context, _refuse, ALLOWANCE):
            announce()
            await asyncio.Future()


def _handlers(lookups: ClusterLookups) -> dict[str, Handler]:
    """By path."""
    own = {f"/{each.name}": webhook.admit for each in FRONT_ENDS if (webhook := each.webhook(lookups))}
    return {MUTATE: partial(mutate, lookups=lookups), VALIDATE: partial(validate, lookups=lookups), **own}


async def _answer(lookups: ClusterLookups, handlers: dict[str, Handler], request: web.BaseRequest) -> web.Response:
    """Anyone may call, so nothing here writes to the cluster or reaches the scheduler."""
    if request.method != "POST":
        raise Refused(HTTPStatus.METHOD_NOT_ALLOWED, "the webhooks take only POST")
    if request.path == CONVERT:
        return await _convert(request)
    if request.path not in handlers:
        raise Refused(HTTPStatus.NOT_FOUND, "no webhook is at this path")
    return await _admit(handlers[request.path], lookups, request)


def _refuse(status: HTTPStatus, message: str) -> web.Response:
    """The API server tries again after a 429 that says when."""
    headers = {"Retry-After": "1"} if status is HTTPStatus.TOO_MANY_REQUESTS else {}
    return web.Response(status=status, text=message, headers=headers)


async def _read(request: web.BaseRequest, into: type[T]) -> T:
    body = await request.read()
    if sum(map(body.count, b",[{")) > MOST_VALUES:
        raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"it has more than the limit of {MOST_VALUES:,} values")
    if deeper_than(body, DEEPEST):
        raise Refused(HTTPStatus.BAD_REQUEST, TOO_DEEP)
    try:
        return decode(body, into)
    except (FieldError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refused(HTTPStatus.BAD_REQUEST, f"not a review: {error}") from None


async def _admit(handle: Handler, lookups: ClusterLookups, request: web.BaseRequest) -> web.Response:
    envelope = await _read(request, _Envelope[_Admission])
    asked = envelope.request
    response: Json = {"uid": asked.uid, "allowed": True}
    if not (kind := _KINDS.get(f"{asked.kind.group}/{asked.kind.version}", asked.kind.kind)):
        return envelope.answer(response)
    user = User(asked.user_info.username, asked.user_info.groups)
    try:
        review = Review(kind, asked.namespace, bytes(asked.object), bytes(asked.old_object), user)
        async with asyncio.timeout(_ANSWER_SECONDS):
            await lookups.loaded()
            await handle(review)
    except FieldError as error:
        status = {"code": 403, "reason": "Forbidden", "message": str(error)}
        return envelope.answer(response | {"allowed": False, "status": status})
    except (ApiError, TimeoutError) as error:
        # Not a refusal, so the webhook's failure policy decides.
        _log.warning("cannot judge a request", extra={"kind": kind.name, "error": str(error) or "timed out"})
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "bayplan cannot read the cluster") from None
    if patch := review.patch:
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(patch)}
    return envelope.answer(response | {"warnings": list(dict.fromkeys(review.warnings))})


async def _convert(request: web.BaseRequest) -> web.Response:
    envelope = await _read(request, _Envelope[_Conversion])
    asked = envelope.request
    if not all(isinstance(body.get(field), str) for body in asked.objects for field in ("apiVersion", "kind")):
        raise Refused(HTTPStatus.BAD_REQUEST, "not a review: each object needs an apiVersion and a kind")
    try:
        converted = [convert(body, asked.version) for body in asked.objects]
    except FieldError as error:
        return envelope.answer({"uid": asked.uid, "result": {"status": "Failure", "message": str(error)}})
    return envelope.answer({"uid": asked.uid, "result": {"status": "Success"}, "convertedObjects": converted})
