"""API objects that are kept whole, as decoded JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from bayplan.objects.kinds import DEFINITION
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_facts import FINISHED_PHASES


def manifest(kind: Kind, name: str, namespace: str = "", /, **fields: object) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if kind.namespaced else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def definition_of(kind: Kind, short_names: list[str], versions: list[Json]) -> Json:
    names = {"kind": kind.name, "listKind": f"{kind.name}List", "plural": kind.plural, "singular": kind.name.lower()}
    spec = {
        "group": kind.group,
        "names": names | {"shortNames": short_names},
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "versions": versions,
    }
    return manifest(DEFINITION, f"{kind.plural}.{kind.group}", spec=spec)


def found_at(value: Any, path: Sequence[str | int]) -> Any:
    """None where the path leads nowhere."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def at(value: Any, *path: str | int) -> Any:
    return found_at(value, path)


def maps_at(value: Any, path: str) -> Iterator[Json]:
    """Every map at a dotted path, through any lists on the way."""
    step, _, rest = path.partition(".")
    for entry in value if isinstance(value, list) else (value,):
        if isinstance(entry, dict):
            yield from maps_at(entry.get(step), rest) if step else (entry,)


def name_of(body: Json) -> str:
    return str(body["metadata"]["name"])


def place(body: Json) -> tuple[str, str]:
    """The object's namespace and name."""
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]


def key_of(body: Json, name: str = "") -> str:
    """The object's namespace/name, or that of the named object in its namespace."""
    meta = body["metadata"]
    return f"{meta.get('namespace', '')}/{name or meta['name']}".lstrip("/")


def annotation(body: Json | None, key: str) -> str:
    return at(body, "metadata", "annotations", key) or ""


def label(body: Json | None, key: str) -> str:
    return at(body, "metadata", "labels", key) or ""


def leaving(body: Json) -> bool:
    return "deletionTimestamp" in body["metadata"]


def controller_of(body: Json) -> Json:
    """The object's controlling owner reference. Empty if it has none."""
    return next((owner for owner in body["metadata"].get("ownerReferences", ()) if owner.get("controller")), {})


def reference_to(body: Json) -> Json:
    """The owner reference that makes this object the controller of another."""
    named = {"apiVersion": body["apiVersion"], "kind": body["kind"], "name": name_of(body)}
    return named | {"uid": body["metadata"]["uid"], "controller": True}


def condition(body: Json | None, kind: str) -> Json:
    """The object's status condition of that type. Empty if it has none."""
    return next((each for each in at(body, "status", "conditions") or () if each.get("type") == kind), {})


def holds(body: Json | None, *kinds: str) -> bool:
    """Whether any of these conditions is true."""
    return any(condition(body, kind).get("status") == "True" for kind in kinds)


def has_ended(pod: Json) -> bool:
    return at(pod, "status", "phase") in FINISHED_PHASES
