"""The HTTPS side: AdmissionReview and ConversionReview in, and their answers out."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from aiohttp import web
from msgspec import Raw

from bayplan.formats import kinds
from bayplan.formats.errors import FieldError, InputError
from bayplan.formats.kueue.conversion import convert
from bayplan.formats.meta import Json, Wire, decode
from bayplan.formats.webhook_rules import AS_YUNIKORN, CONVERT, MUTATE, QUEUE_KINDS, VALIDATE, queued_kinds
from bayplan.formats.yunikorn.config import User
from bayplan.formats.yunikorn.hooks import TEMPLATES
from bayplan.kube.client import Connector
from bayplan.kube.errors import ApiError
from bayplan.kube.identity import Identity
from bayplan.model.settings import Settings
from bayplan.webhooks import yunikorn
from bayplan.webhooks.keeper import Keeper
from bayplan.webhooks.lookups import Lookups
from bayplan.webhooks.mutation import mutate
from bayplan.webhooks.review import Review
from bayplan.webhooks.validation import validate

LARGEST_REQUEST = 32 * 2**20  # a review holds two objects of up to 3 MiB, and a conversion may hold a list
_ANSWER_SECONDS = 9.0
_KINDS = {
    (kind.group, kind.name): kind for kind in (*queued_kinds(Settings()), *QUEUE_KINDS, *TEMPLATES, kinds.CONFIG_MAP)
}

T = TypeVar("T")
_log = logging.getLogger(__name__)


class _KindName(Wire, frozen=True):
    kind: str
    group: str = ""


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
    (host, port), certificates = settings.webhook, settings.certificates
    identity = Identity(only_tls13=certificates.only_tls13)
    async with connect() as client, asyncio.TaskGroup() as tasks:
        lookups = Lookups(client, settings)
        tasks.create_task(lookups.run())
        if certificates.folder:
            identity.follow(Path(certificates.folder))
        else:
            keeper = Keeper(client, settings, identity)
            tasks.create_task(keeper.run())
            await keeper.ready.wait()
        # It listens before the queues are loaded, since loading those stored as v1beta1 needs the conversion.
        runner = web.AppRunner(application(lookups), access_log=None, shutdown_timeout=2)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host or None, port, ssl_context=identity.context).start()
            except OSError as error:
                raise InputError(f"webhook: cannot listen on {host}:{port}: {error.strerror}") from None
            announce()
            _log.info("serving webhooks", extra={"host": host, "port": port})
            await asyncio.Future()
        finally:
            await runner.cleanup()


def application(lookups: Lookups) -> web.Application:
    app = web.Application(client_max_size=LARGEST_REQUEST)
    app.router.add_post(MUTATE, partial(_admit, mutate, lookups))
    app.router.add_post(VALIDATE, partial(_admit, validate, lookups))
    app.router.add_post(AS_YUNIKORN, partial(_admit, yunikorn.admit, lookups))
    app.router.add_post(CONVERT, _convert)
    return app


async def _read(request: web.Request, into: type[T]) -> T:
    try:
        return decode(await request.read(), into)
    except (FieldError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"not a review: {error}") from None


async def _admit(
    handle: Callable[[Review, Lookups], Awaitable[None]], lookups: Lookups, request: web.Request
) -> web.Response:
    envelope = await _read(request, _Envelope[_Admission])
    asked = envelope.request
    response: Json = {"uid": asked.uid, "allowed": True}
    if not (kind := _KINDS.get((asked.kind.group, asked.kind.kind))):
        return envelope.answer(response)
    try:
        review = Review(
            kind,
            asked.namespace,
            bytes(asked.object),
            bytes(asked.old_object),
            User(asked.user_info.username, asked.user_info.groups),
        )
        async with asyncio.timeout(_ANSWER_SECONDS):
            await lookups.loaded()
            await handle(review, lookups)
    except FieldError as error:
        status = {"code": 403, "reason": "Forbidden", "message": str(error)}
        return envelope.answer(response | {"allowed": False, "status": status})
    except (ApiError, TimeoutError) as error:
        # Not a refusal, so the webhook's failure policy decides.
        _log.warning("cannot judge a request", extra={"kind": kind.name, "error": str(error) or "timed out"})
        raise web.HTTPServiceUnavailable(text="bayplan cannot read the cluster") from None
    if patch := review.patch:
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(patch)}
    return envelope.answer(response | {"warnings": list(dict.fromkeys(review.warnings))})


async def _convert(request: web.Request) -> web.Response:
    envelope = await _read(request, _Envelope[_Conversion])
    asked = envelope.request
    if not all(isinstance(body.get(field), str) for body in asked.objects for field in ("apiVersion", "kind")):
        raise web.HTTPBadRequest(text="not a review: each object needs an apiVersion and a kind")
    try:
        converted = [convert(body, asked.version) for body in asked.objects]
    except FieldError as error:
        return envelope.answer({"uid": asked.uid, "result": {"status": "Failure", "message": str(error)}})
    return envelope.answer({"uid": asked.uid, "result": {"status": "Success"}, "convertedObjects": converted})
