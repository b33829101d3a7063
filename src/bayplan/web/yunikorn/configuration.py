"""The configuration in force, as YuniKorn's REST API gives it back."""

from collections.abc import Callable

from msgspec import Struct

from bayplan.frontends.yunikorn.config import ROOT, Filter, Rule
from bayplan.frontends.yunikorn.config_maps import Service
from bayplan.frontends.yunikorn.wire import read_wire
from bayplan.objects.meta import Json
from bayplan.objects.yaml_values import dump_yaml


def omit_empty(**fields: object) -> Json:
    """The fields, less those that Go's `omitempty` drops. Booleans are always given."""
    return {name: value for name, value in fields.items() if value or isinstance(value, bool)}


def config_json(service: Service) -> Json:
    """With the keys that Go's JSON encoder gives YuniKorn's structs."""
    return _document(service, lambda name: name.title().replace("_", "").replace("Acl", "ACL"))


def config_yaml(service: Service) -> str:
    return dump_yaml([_document(service, lambda name: name.replace("_", ""))])


def _document(service: Service, spelling: Callable[[str], str]) -> Json:
    def spelt(value: object) -> object:
        if isinstance(value, Struct):
            given = {name: spelt(getattr(value, name)) for name in value.__struct_fields__}
            return {spelling(name): each for name, each in given.items() if each or _off_matters(name, each)}
        return [spelt(each) for each in value] if isinstance(value, tuple) else value

    partitions = spelt(read_wire(service.config.text).partitions)
    whole = omit_empty(partitions=partitions, checksum=service.config.checksum, extra=service.entries)
    return {spelling(name): value for name, value in whole.items()}


def _off_matters(name: str, value: object) -> bool:
    """A switch named `enabled` that is false differs from one that is left out, so it is printed."""
    return value is False and name.endswith("enabled")


def rule_json(rule: Rule) -> Json:
    parameters = {"create": str(rule.create).lower()}
    if rule.name == "fixed":
        parameters |= {"queue": rule.value, "qualified": str(rule.value.startswith(ROOT)).lower()}
    elif rule.name == "tag":
        parameters["tagName"] = rule.value
    parent = rule.parent and rule_json(rule.parent)
    return omit_empty(name=rule.name, parameters=parameters, filter=_filter_json(rule.filter), parentRule=parent)


def _filter_json(given: Filter) -> Json:
    found: Json = {}
    for kind, names in (("user", given.users), ("group", given.groups)):
        if names and names.pattern:
            found[f"{kind}Exp"] = names.pattern.pattern
        elif names:
            found[f"{kind}List"] = sorted(names.listed)
    return found and {"type": "allow" if given.allow else "deny", **found}
