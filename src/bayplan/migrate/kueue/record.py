"""The migration record, which `--revert` needs. It is kept in a ConfigMap, so that any administrator can revert."""

import asyncio
import base64
import gzip
import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from bayplan.migrate.cluster import Cluster, MigrationError
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.documents import using_file
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json

SOURCE = "kueue"
NAMESPACE = "kube-system"  # it outlives both schedulers, and only administrators write there
_NAME = f"bayplan-migration-{SOURCE}"
WHERE = f"ConfigMap {NAMESPACE}/{_NAME}"
_KEY = "record.json.gz"  # Kueue's CRDs alone are larger than a ConfigMap may be
_VERSION = 1


class Controller(Struct, frozen=True):
    namespace: str
    name: str
    replicas: int


class Saved(Struct, frozen=True, rename="camel"):
    """The stored record."""

    lease_name: str
    controllers: list[Controller]
    removed: list[Json]  # webhook configurations and APIServices, ready to be created
    definitions: dict[str, Json]  # the spec of each of Kueue's CRDs, by name


class _Envelope(Struct):
    version: int
    source: str
    saved: msgspec.Raw


async def load(cluster: Cluster) -> Saved | None:
    if not (found := await cluster.get(kinds.CONFIG_MAP, NAMESPACE, _NAME)):
        return None
    try:
        return _decode(gzip.decompress(base64.b64decode(found.get("binaryData", {}).get(_KEY, ""))))
    except (ValueError, OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise MigrationError(f"{WHERE} cannot be read: {error}") from None


def read(file: Path) -> Saved:
    try:
        return _decode(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{file}: not a record that bayplan migrate --apply wrote: {error}") from None


async def save(cluster: Cluster, content: Saved, file: Path | None) -> None:
    data = msgspec.json.encode(_Envelope(_VERSION, SOURCE, msgspec.Raw(msgspec.json.encode(content))))
    if file:
        with using_file(file):
            await asyncio.to_thread(file.write_bytes, data)
    fields = {"binaryData": {_KEY: base64.b64encode(gzip.compress(data, mtime=0)).decode()}}
    if found := await cluster.get(kinds.CONFIG_MAP, NAMESPACE, _NAME):
        await cluster.change(kinds.CONFIG_MAP, found, lambda _: fields)
    else:
        await cluster.create(kinds.CONFIG_MAP, manifest(kinds.CONFIG_MAP, _NAME, NAMESPACE, **fields))


async def discard(cluster: Cluster) -> None:
    if found := await cluster.get(kinds.CONFIG_MAP, NAMESPACE, _NAME):
        await cluster.delete(kinds.CONFIG_MAP, found)


def _decode(data: bytes) -> Saved:
    envelope = msgspec.json.decode(data, type=_Envelope)
    if (envelope.version, envelope.source) != (_VERSION, SOURCE):
        raise ValueError(
            f"it has version {envelope.version} and is for {envelope.source}; "
            f"this release reads version {_VERSION}, for {SOURCE}"
        )
    return msgspec.json.decode(envelope.saved, type=Saved)
