"""Who is calling, and whether RBAC lets them. The API server decides both."""

import asyncio
import hashlib
import time
from contextlib import AsyncExitStack
from functools import partial
from http import HTTPStatus
from urllib.parse import unquote

from aiohttp import web

from bayplan.formats import reviews
from bayplan.formats.meta import Json, Kind
from bayplan.formats.reviews import FrontProxy, User, Verdict
from bayplan.kube.client import Client, Connector
from bayplan.model.settings import Address, Settings
from bayplan.web.serving import AS_KUBERNETES, Handler, Manners, Refused, is_loopback, listening
from bayplan.web.tls import Tls

REMEMBERED_SECONDS = 10.0
MOST_REMEMBERED = 1024
MOST_REVIEWS = 2  # at once, and each takes at least REVIEW_SECONDS, so that callers cannot flood the API server
REVIEW_SECONDS = 0.05


class Guard:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._reviewing = asyncio.Semaphore(MOST_REVIEWS)
        self._answers: dict[bytes, tuple[float, Verdict]] = {}  # by the digest of the question; the oldest is first
        self.front_proxy = FrontProxy()

    async def identify(self, request: web.BaseRequest) -> User:
        """Raises Refused or ApiError."""
        if user := self._proxied(request):
            return user
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (token := token.strip()) and token.isascii():
            verdict = await self._ask(reviews.TOKEN_REVIEW, reviews.token_review(token))
            if verdict.authenticated and verdict.user:
                return verdict.user
        raise Refused(HTTPStatus.UNAUTHORIZED, "Unauthorized")

    async def allow_path(self, user: User, path: str) -> None:
        await self._allow(user, {"nonResourceAttributes": {"verb": "get", "path": path}}, f'path "{path}"')

    async def allow_resource(self, user: User, **target: str) -> None:
        """`target` is as in a SubjectAccessReview's resourceAttributes."""
        scope = f'in the namespace "{target["namespace"]}"' if target["namespace"] else "at the cluster scope"
        what = f'resource "{target["resource"]}/{target["subresource"]}" in API group "{target["group"]}" {scope}'
        await self._allow(user, {"resourceAttributes": {"verb": "get", **target}}, what)

    async def _allow(self, user: User, attributes: Json, what: str) -> None:
        if not (await self._ask(reviews.ACCESS_REVIEW, reviews.access_review(user, attributes))).allowed:
            raise Refused(HTTPStatus.FORBIDDEN, f'User "{user.username}" cannot get {what}')

    def _proxied(self, request: web.BaseRequest) -> User | None:
        """TLS has verified any client certificate, against the front proxy's authority alone."""
        proxy, headers = self.front_proxy, request.headers
        if not proxy.authority or not (certificate := request.get_extra_info("peercert")):
            return None
        names = [value for part in certificate["subject"] for key, value in part if key == "commonName"]
        if proxy.allowed_names and (not names or names[-1] not in proxy.allowed_names):
            return None

        def values(keys: tuple[str, ...]) -> list[str]:
            return [_text(value) for key in keys for value in headers.getall(key, ()) if value]

        extra: dict[str, list[str]] = {}
        for prefix in map(str.lower, proxy.extra_prefixes):
            for key, value in headers.items():
                if key.lower().startswith(prefix):
                    extra.setdefault(unquote(key.lower().removeprefix(prefix)), []).append(_text(value))
        usernames, uids = values(proxy.username_headers), values(proxy.uid_headers)
        groups = tuple(values(proxy.group_headers))
        return User(usernames[0], uids[0] if uids else "", groups, extra) if usernames else None

    async def _ask(self, kind: Kind, question: bytes) -> Verdict:
        key = hashlib.sha256(question).digest()
        if (known := self._answers.get(key)) and time.monotonic() < known[0]:
            return known[1]
        await self._reviewing.acquire()
        try:
            answer = reviews.read_verdict(await self._client.send("POST", kind.path(), question))
        finally:
            asyncio.get_running_loop().call_later(REVIEW_SECONDS, self._reviewing.release)
        self._answers.pop(key, None)
        self._answers[key] = (time.monotonic() + REMEMBERED_SECONDS, answer)
        if len(self._answers) > MOST_REMEMBERED:
            del self._answers[next(iter(self._answers))]
        return answer


async def serve_guarded(
    what: str,
    address: Address,
    handler: Handler,
    settings: Settings,
    connect: Connector,
    manners: Manners = AS_KUBERNETES,
) -> None:
    """On loopback to anyone. Elsewhere over TLS, to those whom RBAC lets get the path."""

    async def local(request: web.BaseRequest) -> web.Response:
        # A web page can point its own name at loopback, and would then be allowed to read the answer.
        if not is_loopback(request.url.host or ""):
            raise Refused(HTTPStatus.FORBIDDEN, "call this address as localhost or by its number")
        return await handler(request)

    async def reviewed(guard: Guard, request: web.BaseRequest) -> web.Response:
        await guard.allow_path(await guard.identify(request), request.path)
        return await handler(request)

    async with AsyncExitStack() as stack:
        if is_loopback(address[0]):
            listener = listening(what, address, local, None, manners)
        else:
            tls, guard = Tls(settings.certificates), Guard(await stack.enter_async_context(connect()))
            listener = listening(what, address, partial(reviewed, guard), tls.context, manners)
        async with listener:
            await asyncio.Future()


def _text(header: str) -> str:
    return header.encode(errors="replace").decode()
