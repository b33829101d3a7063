"""The API client of `migrate` and `uninstall`: it retries conflicts, and words failures for the user."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeAlias

import msgspec

from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.reflector import list_items
from bayplan.kube.snapshot import read_cluster
from bayplan.model.settings import Settings
from bayplan.objects.bodies import place
from bayplan.objects.documents import Document
from bayplan.objects.kinds import MUTATING, POD, VALIDATING
from bayplan.objects.meta import Json, Kind

WEBHOOKS = (MUTATING, VALIDATING)

Say: TypeAlias = Callable[[str], None]
Change: TypeAlias = Callable[[Json], Json | None]
"""Gives the merge patch that an object needs, if any."""

_WRITERS = 16
_ATTEMPTS = 8
_POLL = 0.25


class MigrationError(Exception):
    """The command cannot go on. What was done so far stands, and the command can be run again."""


class Cluster:
    """A request that fails raises MigrationError."""

    def __init__(self, client: Client, *, managed_fields: bool = False) -> None:
        self.client = client
        self._managed_fields = managed_fields

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        try:
            body = await self.client.get(kind, namespace, name)
        except ApiError as error:
            raise MigrationError(f"cannot read {kind.name} {name}: {error}") from error
        return body and self._typed(kind, body)

    async def all(self, kind: Kind, namespace: str = "", /, **params: str) -> list[Json]:
        """A kind that is not installed has no objects."""
        try:
            items = await list_items(self.client, kind, params, namespace)
        except ApiError as error:
            if error.status != 404:
                raise MigrationError(f"cannot list {kind.plural} on {self.client.server}: {error}") from error
            return []
        return [self._typed(kind, msgspec.json.decode(item)) for item in items]

    async def snapshot(self, settings: Settings, say: Say) -> list[Document]:
        """All that the scheduler would read. Raises InputError."""
        documents, left_out = await read_cluster(self.client, settings)
        for note in left_out:
            say(note)
        return documents

    async def pods_of(self, deployment: Json) -> list[Json]:
        selector = ",".join(f"{k}={v}" for k, v in deployment["spec"]["selector"].get("matchLabels", {}).items())
        return await self.all(POD, place(deployment)[0], labelSelector=selector)

    async def create(self, kind: Kind, body: Json) -> None:
        """An object that exists already is left as it is."""
        try:
            await self.client.create(kind, body)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise MigrationError(f"cannot create {title(body)}: {error}") from error

    async def delete(self, kind: Kind, body: Json) -> None:
        try:
            await self.client.delete(kind, *place(body))
        except ApiError as error:
            raise MigrationError(f"cannot delete {title(body)}: {error}") from error

    async def change(self, kind: Kind, body: Json, change: Change, subresource: str = "") -> bool:
        """Patches an object, and reads it again after a conflict. Returns False if it needed no patch."""
        current: Json | None = body
        attempt = 0
        while current and (patch := change(current)) is not None:
            attempt += 1
            try:
                await self.client.patch_unchanged(kind, current, patch, subresource)
                return True
            except ApiError as error:
                # For a moment the API server goes on calling a webhook that has been removed.
                if attempt >= _ATTEMPTS or not (error.status in (404, 409) or error.outcome_unknown):
                    raise MigrationError(f"cannot change {title(body)}: {error}") from error
            await asyncio.sleep(backoff(attempt - 1))
            current = await self.get(kind, *place(body))
        return False

    async def change_all(self, kind: Kind, bodies: Iterable[Json], change: Change, subresource: str = "") -> int:
        """Returns how many objects were patched. One that is refused does not stop the rest."""
        rest, written = iter(bodies), 0
        failures: list[MigrationError] = []

        async def write() -> None:
            nonlocal written
            for body in rest:
                try:
                    done = await self.change(kind, body, change, subresource)
                    written += done
                except MigrationError as error:
                    failures.append(error)
                    if not isinstance(cause := error.__cause__, ApiError) or cause.outcome_unknown:
                        return

        await asyncio.gather(*(write() for _ in range(_WRITERS)))
        if failures:
            more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
            raise MigrationError(f"{failures[0]}{more}")
        return written

    def _typed(self, kind: Kind, body: Json) -> Json:
        body = {"apiVersion": kind.api_version, "kind": kind.name} | body
        if not self._managed_fields:
            body["metadata"].pop("managedFields", None)
        return body


async def within(seconds: float, reached: Callable[[], Awaitable[bool]]) -> bool:
    """Polls until `reached`. False if the time ran out first."""
    deadline = time.monotonic() + seconds
    while not await reached():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(_POLL)
    return True


def title(body: Json) -> str:
    return f"{body['kind']} {'/'.join(filter(None, place(body)))}"


def stored_kind(crd: Json) -> Kind:
    """The kind that a CRD defines, at its storage version, which needs no conversion."""
    spec = crd["spec"]
    version = next(each["name"] for each in spec["versions"] if each["storage"])
    names = spec["names"]
    return Kind(names["kind"], f"{spec['group']}/{version}", names["plural"], spec["scope"] == "Namespaced")
