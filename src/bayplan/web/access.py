"""Who is calling, and whether RBAC lets them. The API server decides both."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from http import HTTPStatus
from typing import TypeAlias
from urllib.parse import unquote

from aiohttp import web

from bayplan.kube.callers import Refused
from bayplan.kube.client import Client, Connector
from bayplan.kube.listener import Handler
from bayplan.model.settings import Address, Settings
from bayplan.objects import kinds, reviews
from bayplan.objects.meta import Json, Kind
from bayplan.objects.reviews import FrontProxy, User, Verdict
from bayplan.web.serving import AS_KUBERNETES, Conventions, is_loopback, listening
from bayplan.web.tls import Tls

REMEMBERED_SECONDS = 10.0
MOST_REMEMBERED = 1024
MOST_REVIEWS = 2  # at once, and each takes at least REVIEW_SECONDS, so that callers cannot flood the API server
REVIEW_SECONDS = 0.05

# A caller with rights in a few namespaces costs one review for each that there is. Those have a lane of their own.
NAMESPACE_REVIEW_SECONDS = 0.01
SHOWN_SECONDS = 30.0
HIDDEN_SECONDS = 120.0
MOST_SIGHTS = 256

Right: TypeAlias = Mapping[str, str]
"""A SubjectAccessReview's resourceAttributes, without the namespace."""

SEEING: Right = {"verb": "list", "resource": kinds.POD.plural}


class Sight:
    """Which namespaces a caller may see."""

    def __init__(self, everything: bool) -> None:
        self.everything = everything

    async def namespaces(self, candidates: Iterable[str]) -> frozenset[str]:
        """The visible ones among `candidates`. Raises ApiError. It can take seconds, so hold no shared lock."""
        return frozenset(candidates if self.everything else ())


_SIGHT = web.RequestKey("sight", Sight)


def sight_of(request: web.BaseRequest) -> Sight:
    """For the handlers of `serve_guarded`."""
    return request[_SIGHT]


class _Lane:
    """Sends reviews to the API server at a limited rate."""

    def __init__(self, client: Client, seconds: float) -> None:
        self._client = client
        self._seconds = seconds
        self._turns = asyncio.Semaphore(MOST_REVIEWS)

    async def review(self, kind: Kind, question: bytes) -> Verdict:
        await self._turns.acquire()
        asked_at = time.monotonic()
        try:
            return reviews.read_verdict(await self._client.send("POST", kind.path(), question))
        finally:
            asyncio.get_running_loop().call_later(asked_at + self._seconds - time.monotonic(), self._turns.release)


class _TenantSight(Sight):
    def __init__(self, lane: _Lane, user: User, right: Right) -> None:
        super().__init__(everything=False)
        self._lane = lane
        self._user = user
        self._right = right
        self._asking = asyncio.Lock()  # a caller's requests share their answers, and callers take turns in the lane
        self._answers: dict[str, tuple[float, bool]] = {}

    async def namespaces(self, candidates: Iterable[str]) -> frozenset[str]:
        wanted = set(candidates)
        async with self._asking:
            now = time.monotonic()
            self._answers = {name: answer for name, answer in self._answers.items() if now < answer[0]}
            for name in wanted - self._answers.keys():
                question = reviews.access_review(self._user, _within(name, self._right))
                shown = (await self._lane.review(reviews.ACCESS_REVIEW, question)).allowed
                self._answers[name] = (time.monotonic() + (SHOWN_SECONDS if shown else HIDDEN_SECONDS), shown)
            return frozenset(name for name in wanted if self._answers[name][1])


def _within(namespace: str, right: Right) -> Json:
    return {"resourceAttributes": {**right, "namespace": namespace}}


def _getting(path: str) -> Json:
    return {"nonResourceAttributes": {"verb": "get", "path": path}}


class Authorizer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lane, self._namespace_lane = _Lane(client, REVIEW_SECONDS), _Lane(client, NAMESPACE_REVIEW_SECONDS)
        self._answers: dict[bytes, tuple[float, Verdict]] = {}  # by the digest of the question; the oldest is first
        self._sights: dict[bytes, Sight] = {}  # the one that was used longest ago is first
        self._listing = asyncio.Lock()
        self._namespaces: tuple[float, list[str]] = (0, [])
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
        await self._allow(user, _getting(path), f'path "{path}"')

    async def allow_tenant(self, user: User, sight: Sight, path: str) -> None:
        """A RoleBinding cannot grant a path, so the right to see any one namespace is accepted instead."""
        if sight.everything or await self._may(user, _getting(path)):
            return
        if not await sight.namespaces(await self._all_namespaces()):
            message = f'User "{user.username}" cannot list pods in any namespace, nor get path "{path}"'
            raise Refused(HTTPStatus.FORBIDDEN, message)

    async def sight(self, user: User, right: Right = SEEING) -> Sight:
        if await self._may(user, _within("", right)):
            return Sight(everything=True)
        key = reviews.access_review(user, _within("", right))
        self._sights[key] = sight = self._sights.pop(key, None) or _TenantSight(self._namespace_lane, user, right)
        if len(self._sights) > MOST_SIGHTS:
            del self._sights[next(iter(self._sights))]
        return sight

    async def allow_resource(self, user: User, **target: str) -> None:
        """`target` is as in a SubjectAccessReview's resourceAttributes."""
        scope = f'in the namespace "{target["namespace"]}"' if target["namespace"] else "at the cluster scope"
        what = f'resource "{target["resource"]}/{target["subresource"]}" in API group "{target["group"]}" {scope}'
        await self._allow(user, {"resourceAttributes": {"verb": "get", **target}}, what)

    async def _allow(self, user: User, attributes: Json, what: str) -> None:
        if not await self._may(user, attributes):
            raise Refused(HTTPStatus.FORBIDDEN, f'User "{user.username}" cannot get {what}')

    async def _may(self, user: User, attributes: Json) -> bool:
        return (await self._ask(reviews.ACCESS_REVIEW, reviews.access_review(user, attributes))).allowed

    async def _all_namespaces(self) -> list[str]:
        """Listed from the API server, since a standby's scheduler has loaded none."""
        async with self._listing:
            if time.monotonic() >= self._namespaces[0]:
                listed = await self._client.send("GET", kinds.NAMESPACE.path(), params={"resourceVersion": "0"})
                self._namespaces = (time.monotonic() + REMEMBERED_SECONDS, reviews.read_names(listed))
            return self._namespaces[1]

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
        answer = await self._lane.review(kind, question)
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
    conventions: Conventions = AS_KUBERNETES,
    *,
    public: Container[str] = (),
    tenants: bool = False,
    announce: Callable[[], object] = lambda: None,
) -> None:
    """Serve anyone on loopback. On other addresses, serve over TLS those whom RBAC lets get the path.

    With `tenants`, also serve those who may see a namespace. The `public` paths hold no data, and need no identity.
    `announce` is called once it listens.
    """

    async def local(request: web.BaseRequest) -> web.Response:
        # A web page can point its own name at loopback, and would then be allowed to read the answer.
        if not is_loopback(request.url.host or ""):
            raise Refused(HTTPStatus.FORBIDDEN, "call this address as localhost or by its number")
        request[_SIGHT] = Sight(everything=True)
        return await handler(request)

    async def reviewed(authorizer: Authorizer, request: web.BaseRequest) -> web.Response:
        if request.path in public:
            request[_SIGHT] = Sight(everything=False)
            return await handler(request)
        user = await authorizer.identify(request)
        request[_SIGHT] = sight = await authorizer.sight(user)
        await (
            authorizer.allow_tenant(user, sight, request.path) if tenants else authorizer.allow_path(user, request.path)
        )
        return await handler(request)

    async with AsyncExitStack() as stack:
        if is_loopback(address[0]):
            listener = listening(what, address, local, None, conventions)
        else:
            tls, authorizer = Tls(settings.certificates), Authorizer(await stack.enter_async_context(connect()))
            listener = listening(what, address, partial(reviewed, authorizer), tls.context, conventions)
        async with listener:
            announce()
            await asyncio.Future()


def _text(header: str) -> str:
    return header.encode(errors="replace").decode()
