"""The kubeconfig format, and the cluster and user that a context selects from one or more files."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, field

from bayplan.objects.errors import InputError
from bayplan.objects.limits import UnreadableError
from bayplan.objects.meta import Json
from bayplan.objects.yaml_values import yaml_to_json


class Entry(Struct):
    name: str = ""
    cluster: Json | None = None
    user: Json | None = None
    context: Json | None = None


class Config(Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[Entry] | None = None
    users: list[Entry] | None = None
    contexts: list[Entry] | None = None


class Cluster(Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str | None = None
    certificate_authority_data: bytes | None = None
    insecure_skip_tls_verify: bool | None = None
    tls_server_name: str | None = None
    proxy_url: str | None = None
    extensions: list[Json] | None = None  # an exec plugin may ask for these


class User(Struct, rename="kebab"):
    token: str | None = None
    token_file: str | None = field(default=None, name="tokenFile")
    client_certificate: str | None = None
    client_certificate_data: bytes | None = None
    client_key: str | None = None
    client_key_data: bytes | None = None
    username: str | None = None
    password: str | None = None
    impersonated: str | None = field(default=None, name="as")
    exec: Json | None = None
    auth_provider: Json | None = None


class Selected(Struct):
    """A relative path in an entry starts from the folder of the file that has the entry."""

    cluster: Cluster
    cluster_folder: Path
    user: User
    user_folder: Path


def select(paths: Sequence[Path], context: str | None) -> Selected:
    """Merges as kubectl does: the first file that sets a value, or has an entry of a name, wins."""
    files = [(path.absolute().parent, _read(path)) for path in paths if path.exists()]
    if not files:
        raise InputError("no such file")
    context = context or next((config.current_context for _, config in files if config.current_context), None)
    if not context:
        raise InputError("current-context is not set")

    def find(kind: str, name: str | None, *, required: bool = True) -> tuple[Json, Path]:
        for folder, config in files:
            for entry in getattr(config, f"{kind}s") or ():
                if entry.name == name:
                    if (fields := getattr(entry, kind)) is None:
                        raise InputError(f"Expected key {kind} in the entry of {kind}s with the name {name}")
                    return fields, folder
        if required:
            raise InputError(f"there is no {kind} with the name {name}")
        return {}, Path()

    names, _ = find("context", context)
    user, user_folder = find("user", names.get("user"), required=False)
    cluster, cluster_folder = find("cluster", names.get("cluster"))
    return Selected(cluster_of(cluster), cluster_folder, user_of(user), user_folder)


def cluster_of(fields: Json) -> Cluster:
    return msgspec.convert(_unwrapped(fields), Cluster)


def user_of(fields: Json) -> User:
    return msgspec.convert(_unwrapped(fields), User)


def _unwrapped(fields: Json) -> Json:
    """Base64 may be wrapped over lines."""
    return {
        name: "".join(value.split()) if name.endswith("-data") and isinstance(value, str) else value
        for name, value in fields.items()
    }


def _read(path: Path) -> Config:
    data = path.read_bytes()
    try:
        document = next(yaml_to_json(data), None)
    except UnreadableError as error:  # its own message may quote a secret
        raise InputError(f"line {error.line} is not valid YAML") from None
    if not document or document.json == b"null":
        raise InputError(f"{path.name}: the file is empty")
    return msgspec.json.decode(document.json, type=Config)
