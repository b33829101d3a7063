"""The parts of the Helm chart that follow from the code. `scripts/update-chart` writes them.

They are the objects of a default install. The chart's templates move them to the release's namespace, and fit them to
the configuration.
"""

import json
import re
from typing import Any

import msgspec
from msgspec.structs import replace

from bayplan.configuration import BLANK, OwnSettings, settings_from
from bayplan.controllers.frontends.registry import FRONT_ENDS
from bayplan.controllers.routing.lookups import queued_kinds
from bayplan.frontends.kueue.configuration_jobs import known_frameworks
from bayplan.frontends.kueue.configuration_types import Configuration
from bayplan.frontends.volcano.keys import VOLCANO
from bayplan.install import whole
from bayplan.install.helm import CHART
from bayplan.install.rights import rules_for
from bayplan.jobs.kinds import JOB_KINDS, frameworks
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import place
from bayplan.objects.documents import Document, dump_yaml
from bayplan.objects.meta import Json, Kind

_HEADER = "# Written by scripts/update-chart from src/bayplan/install/. Do not edit.\n"
_SCHEMA = "values.schema.json"


def generated_files() -> dict[str, str]:
    """The text of each file, by its path in the chart."""
    data = {
        "crds": {"items": whole.definitions(_settings(), None)},
        "rights": _rights(beside_kueue=False),
        "rights-beside-kueue": _rights(beside_kueue=True),
        "webhooks": _webhooks(),
    }
    schema = json.loads((CHART / _SCHEMA).read_text()) | {"definitions": _configuration_schemas()}
    files = {f"generated/{name}.yaml": _HEADER + dump_yaml([body]) for name, body in data.items()}
    return files | {_SCHEMA: json.dumps(schema, indent=2) + "\n"}


def _settings(**fields: object) -> Settings:
    return settings_from([Document("the chart", BLANK["Configuration"] | {"webhook": {}} | fields)])[0]


def _rights(*, beside_kueue: bool) -> Json:
    def objects(settings: Settings, *, visible: bool = False) -> list[Json]:
        by_hand = {kind.name for kind in (kinds.DEFINITION, kinds.NAMESPACE, kinds.SERVICE)}
        by_hand |= {kinds.MUTATING.name, kinds.VALIDATING.name}
        every = whole.outside(replace(settings, beside_kueue=beside_kueue), None, visible=visible)
        return [each for each in every if each["kind"] not in by_hand and place(each)[0] != "kube-system"]

    always = objects(Settings())
    rights = {"always": always, "ownCertificate": [each for each in objects(_settings()) if each not in always]}
    if beside_kueue:
        return rights | {"withHami": [each for each in objects(Settings(hami=True)) if each not in always]}
    with_volcano = objects(Settings(scheduler_names=(*Settings().scheduler_names, VOLCANO)))
    return rights | {
        "withVolcano": [each for each in with_volcano if each not in always],
        "visibility": [each for each in objects(Settings(), visible=True) if each not in always],
        "rulesToDeleteJobs": rules_for((kind, "", ("delete",)) for kind in JOB_KINDS),
    }


def _webhooks() -> Json:
    """Every entry that a configuration can turn on, and the resources that each of Kueue's frameworks queues."""

    def resource(kind: Kind) -> str:
        return f"{kind.group}/{kind.api_version.rpartition('/')[2]}/{kind.plural}"

    def queued(*names: str) -> list[str]:
        return sorted(map(resource, queued_kinds(_settings(integrations={"frameworks": list(names)}))))

    def configurations(settings: Settings) -> list[Json]:
        return [each for each in whole.outside(settings, None, visible=False) if "webhooks" in each]

    names = tuple(each.name for each in FRONT_ENDS if any(each.webhook_rules(Settings())))
    widest = replace(_settings(manageJobsWithoutQueueName=True), scheduler_names=names)
    return {
        "queued": queued(),
        "frameworks": {name: queued(name) for name in sorted(known_frameworks(frameworks()))},
        "items": configurations(widest),
        "besideKueue": configurations(replace(_settings(), beside_kueue=True)),
    }


def _configuration_schemas() -> Json:
    """So that Helm refuses a misspelt field, which would otherwise stop the new pods."""
    _, found = msgspec.json.schema_components([Configuration, OwnSettings], ref_template="#/definitions/{name}")
    found["Settings"] = found.pop(OwnSettings.__name__)
    for kind in BLANK:
        del found[kind]["required"]  # the chart gives apiVersion and kind
    schemas: Json = _for_helm(found)
    return schemas


def _for_helm(value: Any) -> Any:
    """A schema with patterns that Go can read, no descriptions, and no null, whose error would hide a field's own."""
    if isinstance(value, list):
        return [_for_helm(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _for_helm(each) for key, each in value.items() if key not in ("title", "description", "default")}
    if isinstance(kept.get("pattern"), str):
        kept["pattern"] = re.sub(r"\\u(\w{4})", r"\\x{\1}", kept["pattern"]).replace(r"\Z", "$")
    if "anyOf" in kept:
        kept["anyOf"] = [each for each in kept["anyOf"] if each != {"type": "null"}]
        if len(kept["anyOf"]) == 1:
            kept |= kept.pop("anyOf")[0]
    return kept


if __name__ == "__main__":
    for path, text in generated_files().items():
        (CHART / path).write_text(text, encoding="utf-8")
