"""The migration record, which `--revert` needs. It is kept in a ConfigMap, so that any administrator can revert."""

import asyncio
import base64
import gzip
import zlib
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from bayplan.migrate.cluster import Cluster, MigrationError
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.documents import using_file
from bayplan.objects.errors import InputError

T = TypeVar("T")

NAMESPACE = "kube-system"  # it outlives both schedulers, and only administrators write there
_KEY = "record.json.gz"  # Kueue's CRDs alone are larger than a ConfigMap may be
_VERSION = 1


class _Envelope(Struct):
    version: int
    source: str
    saved: msgspec.Raw


class RecordStore(Generic[T]):
    def __init__(self, cluster: Cluster, source: str, content: type[T]) -> None:
        self._cluster, self._source, self._content = cluster, source, content
        self._name = f"bayplan-migration-{source}"
        self.where = f"ConfigMap {NAMESPACE}/{self._name}"

    async def load(self) -> T | None:
        if not (found := await self._cluster.get(kinds.CONFIG_MAP, NAMESPACE, self._name)):
            return None
        try:
            return self._decode(gzip.decompress(base64.b64decode(found.get("binaryData", {}).get(_KEY, ""))))
        except (ValueError, OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
            raise MigrationError(f"{self.where} cannot be read: {error}") from None

    def read(self, file: Path) -> T:
        try:
            return self._decode(file.read_bytes())
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"{file}: not a record that bayplan migrate --apply wrote: {error}") from None

    async def save(self, content: T, file: Path | None) -> None:
        data = msgspec.json.encode(_Envelope(_VERSION, self._source, msgspec.Raw(msgspec.json.encode(content))))
        if file:
            with using_file(file):
                await asyncio.to_thread(file.write_bytes, data)
        fields = {"binaryData": {_KEY: base64.b64encode(gzip.compress(data, mtime=0)).decode()}}
        if found := await self._cluster.get(kinds.CONFIG_MAP, NAMESPACE, self._name):
            await self._cluster.change(kinds.CONFIG_MAP, found, lambda _: fields)
        else:
            await self._cluster.create(kinds.CONFIG_MAP, manifest(kinds.CONFIG_MAP, self._name, NAMESPACE, **fields))

    async def discard(self) -> None:
        if found := await self._cluster.get(kinds.CONFIG_MAP, NAMESPACE, self._name):
            await self._cluster.delete(kinds.CONFIG_MAP, found)

    def _decode(self, data: bytes) -> T:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if (envelope.version, envelope.source) != (_VERSION, self._source):
            raise ValueError(
                f"it has version {envelope.version} and is for {envelope.source}; "
                f"this release reads version {_VERSION}, for {self._source}"
            )
        return msgspec.json.decode(envelope.saved, type=self._content)
