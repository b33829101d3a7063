"""The whole install as a Helm chart. It is built with a marker for each value, which becomes a Helm expression."""

import re
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from bayplan.install.parts import CONFIG_FILE, NAME
from bayplan.install.whole import inside
from bayplan.objects import kinds
from bayplan.objects.documents import Document, dump_yaml
from bayplan.objects.kinds import DEFINITION
from bayplan.objects.meta import Json

_NAMESPACE = "738201946573820194"  # a valid name, and one that YAML must quote
_CONFIG_FOLDER, _CONFIG_TEXT = "@folder-of-config@", "@text-of-config@"
_EXPRESSIONS = {
    f'"{_NAMESPACE}"': "{{ toYaml .Release.Namespace }}",
    _NAMESPACE: "{{ .Release.Namespace }}",
    f"'{_CONFIG_FOLDER}'": "{{ dir .Values.agent.kubeletConfig | toJson }}",
    _CONFIG_FOLDER: "{{ dir .Values.agent.kubeletConfig }}",
    "@.Values.agent.kubeletDir@": "{{ .Values.agent.kubeletDir }}",  # inside an argument
    f"'{_CONFIG_TEXT}'": '{{ tpl (.Files.Get "' + CONFIG_FILE + '") . | toJson }}',
}
_MARKER = re.compile(r"'@(\.Values[\w.]+)@'")
_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
_SWITCHES = {DEFINITION.name: ".Values.crds", kinds.DAEMON_SET.name: ".Values.agent.enabled"}


def chart_files(given: Sequence[Document], values: Json, version: str, *, visible: bool) -> dict[str, str]:
    """The text of each file, by its path. Raises InputError."""
    markers = _markers(values, ".Values")
    markers["agent"] = _markers(values["agent"], ".Values.agent")
    markers["agent"]["kubeletConfig"] = f"{_CONFIG_FOLDER}/name"
    by_kind: defaultdict[str, list[Json]] = defaultdict(list)
    for body in inside(given, _NAMESPACE, markers, visible=visible):
        by_kind[body["kind"]].append(body)
    del by_kind[kinds.NAMESPACE.name]  # Helm keeps its own record there, so it must exist first
    for body in by_kind[DEFINITION.name]:  # Helm would delete them, and with them every queue
        body["metadata"].setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"
    data = by_kind[kinds.CONFIG_MAP.name][0]["data"]
    config, data[CONFIG_FILE] = data[CONFIG_FILE], _CONFIG_TEXT
    header = {
        "apiVersion": "v2",
        "name": NAME,
        "description": "The bayplan batch scheduler and its node agent",
        "version": version,
        "appVersion": version,
    }
    values = {"crds": True} | values | {"agent": {"enabled": True} | values["agent"]}
    schema = _schema(values)
    schema["properties"] |= {"agent": _schema(values["agent"]), "global": {"type": "object"}}
    return {
        "Chart.yaml": dump_yaml([header]),
        "values.yaml": dump_yaml([values]),
        "values.schema.json": msgspec.json.format(msgspec.json.encode(schema)).decode() + "\n",
        CONFIG_FILE: _template(config),
        **{f"templates/{kind.lower()}.yaml": _of_kind(kind, objects) for kind, objects in by_kind.items()},
    }


def _markers(values: Json, path: str) -> Json:
    return {name: f"@{path}.{name}@" for name in values}


def _schema(values: Json) -> Json:
    """A JSON schema, so that Helm refuses a value that would have no effect."""
    properties = {name: {"type": _TYPES[type(value)]} for name, value in values.items()}
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _of_kind(kind: str, objects: list[Json]) -> str:
    text = _template(dump_yaml(body for body in objects if "aggregationRule" not in body))
    text += "".join(_unless_present(body) for body in objects if "aggregationRule" in body)
    return "{{ if " + _SWITCHES[kind] + " }}\n" + text + "{{ end }}\n" if kind in _SWITCHES else text


def _unless_present(role: Json) -> str:
    """Helm refuses to install over Kueue's role, and must not delete one that a later Kueue has come to share."""
    kept = role | {"metadata": role["metadata"] | {"annotations": {"helm.sh/resource-policy": "keep"}}}
    found = f'lookup "{role["apiVersion"]}" "{role["kind"]}" "" "{role["metadata"]["name"]}"'
    return "{{ if not (" + found + ") }}\n---\n" + _template(dump_yaml([kept])) + "{{ end }}\n"


def _template(text: str) -> str:
    text = _MARKER.sub(r"{{ toJson \1 }}", text.replace("{{", '{{ "{{" }}'))
    for marker, expression in _EXPRESSIONS.items():
        text = text.replace(marker, expression)
    return text
