"""The reads that `bayplan-user` and `bayplan-node-viewer` allow. Each raises InputError."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Raw

from bayplan.controllers.explain.report_types import (
    NODE_REPORT,
    NODE_VIEWER,
    QUEUE_REPORT,
    REPORT_NAME,
    NamespaceData,
    NodeData,
    Report,
)
from bayplan.controllers.explain.row_types import NodeRow
from bayplan.jobs.names import meant_by
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.objects import kinds
from bayplan.objects.documents import printable
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Kind, Meta, Object, Wire, decode
from bayplan.objects.strict import SUBDOMAIN

T = TypeVar("T")
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class _List(Wire, frozen=True):
    items: list[Raw] | None = None


async def sees_cluster(client: Client) -> bool:
    """Whether the caller may list what the scheduler reads. Three kinds stand for all."""

    async def may_list(kind: Kind) -> bool:
        try:
            await client.send("GET", kind.path(), params={"limit": "1"}, accept=_ONLY_METADATA)
        except ApiError as error:
            if error.status not in (403, 404):
                raise InputError(f"cannot list {kind.plural} on {client.server}: {error}") from None
            return error.status == 404
        return True

    return await may_list(kinds.NODE) and all(await asyncio.gather(may_list(kinds.POD), may_list(kinds.WORKLOAD)))


async def published_nodes(client: Client) -> tuple[list[NodeRow], str]:
    """The nodes as the scheduler last reported them, and the time of the last change."""
    try:
        items = decode(await client.send("GET", NODE_REPORT.path()), _List).items or []
    except ApiError as error:
        if error.status == 403:
            bind = f"kubectl create clusterrolebinding NAME --clusterrole={NODE_VIEWER} --user=YOU"
            raise InputError(f"you lack the role {NODE_VIEWER}. An admin gives it with: {bind}") from None
        if error.status != 404:
            raise InputError(f"cannot list {NODE_REPORT.plural} on {client.server}: {error}") from None
        items = []
    if not (reports := sorted((decode(item, Report) for item in items), key=lambda report: report.time)):
        raise InputError("there is no NodeReport: bayplan is not this cluster's scheduler, or its CRD is not installed")
    rows = {row.name: row for report in reports for row in _data(report, NodeData).nodes}
    return list(rows.values()), reports[-1].time


class Namespace:
    """One namespace's objects."""

    def __init__(self, client: Client, name: str | None) -> None:
        """With no name, it is the one that kubectl would use."""
        self.client = client
        self.name = _checked(name or client.namespace)
        self.notes: list[str] = []

    async def all(
        self, kind: Kind, into: type[T], selectors: Mapping[str, str] | None = None, accept: str = ""
    ) -> list[T]:
        """In one piece, which the API server serves from its cache. A kind that is not installed has no objects."""
        try:
            page = await self.client.send("GET", kind.path(self.name), params=selectors, accept=accept)
        except ApiError as error:
            if error.status == 404:
                return []
            raise self.refused(f"list {kind.plural}", error) from None
        found = []
        for item in decode(page, _List).items or ():
            try:
                found.append(decode(item, into))
            except FieldError as error:
                self.notes.append(f"a {kind.name} that cannot be read is left out: {error}")
        return found

    async def metadata(self, kind: Kind, labels: str = "") -> list[Meta]:
        selectors = {"labelSelector": labels} if labels else None
        return [each.metadata for each in await self.all(kind, Object, selectors, _ONLY_METADATA)]

    async def get(self, kind: Kind, name: str, into: type[T]) -> T | None:
        try:
            return decode(await self.client.send("GET", kind.path(self.name, _checked(name))), into)
        except FieldError as error:
            raise InputError(printable(f"{kind.name} {name} cannot be read: {error}")) from None
        except ApiError as error:
            if error.status == 404:
                return None
            raise self.refused(f"get {kind.plural}", error) from None

    async def find(self, kind: Kind, name: str, into: type[T]) -> tuple[Kind, T]:
        """The object, and the version of its kind that is served."""
        for version in meant_by(kind):
            try:
                if found := await self.get(version, name, into):
                    return version, found
            except InputError:
                if version.group == kind.group:  # else it was only a guess, to which the caller may have no rights
                    raise
        raise InputError(printable(f"there is no {kind.name} {name} in the namespace {self.name}"))

    async def report(self) -> NamespaceData:
        """Empty, with a note, where there is none that can be read."""
        with suppress(InputError):
            if report := await self.get(QUEUE_REPORT, REPORT_NAME, Report):
                data = _data(report, NamespaceData)
                self.notes.append(
                    f"you see the namespace {self.name} alone; positions, quota and forecasts are as of {report.time}"
                )
                return data
        self.notes.append(
            f"you see the namespace {self.name} alone, and it has no QueueReport that you can read, "
            "so positions, remedies and quota are not known"
        )
        return NamespaceData()

    def refused(self, what: str, error: ApiError) -> InputError:
        if error.status != 403:
            return InputError(f"cannot {what} in the namespace {self.name}: {error}")
        return InputError(f"you may not {what} in the namespace {self.name}; -n names another ({error.message})")


def _data(report: Report, into: type[T]) -> T:
    try:
        return msgspec.json.decode(report.data, type=into)
    except msgspec.DecodeError as error:
        raise InputError(f"the report {report.metadata.name} is from another version of bayplan: {error}") from None


def _checked(name: str) -> str:
    """A name goes into a URL's path."""
    if not re.fullmatch(SUBDOMAIN, name):
        raise InputError(printable(f"{name!r} is not a name: one has lower-case letters, digits, '-' and '.'"))
    return name
