"""Wire types as the structural OpenAPI schemas that a CRD takes: no references, and no unions but int-or-string."""

import re

import msgspec
from msgspec import inspect

from bayplan.objects.meta import Json


def schema_of(wire_type: object) -> Json:
    return _schema(inspect.type_info(wire_type))


def _schema(info: inspect.Type) -> Json:
    match info:
        case inspect.Metadata():
            return _schema(info.type) | (info.extra_json_schema or {})
        case inspect.UnionType():
            return _union([_schema(option) for option in info.types if not isinstance(option, inspect.NoneType)])
        case inspect.StructType():
            return _given(
                type="object",
                properties={field.encode_name: _property(field) for field in info.fields},
                required=[field.encode_name for field in info.fields if field.required] or None,
            )
        case inspect.DictType():
            return _given(type="object", additionalProperties=_schema(info.value_type), maxProperties=info.max_length)
        case inspect.CollectionType():
            items = _schema(info.item_type)
            return _given(type="array", items=items, minItems=info.min_length, maxItems=info.max_length)
        case inspect.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case inspect.StrType():
            pattern = info.pattern and _for_go(info.pattern)
            return _given(type="string", pattern=pattern, minLength=info.min_length, maxLength=info.max_length)
        case inspect.IntType():
            return _given(type="integer", minimum=info.ge, maximum=info.le)
        case inspect.BoolType():
            return {"type": "boolean"}
    raise TypeError(f"a CRD cannot describe {info}")


def _for_go(pattern: str) -> str:
    """Go spells the end of the text, and a code point, differently from Python."""
    return re.sub(r"\\u([0-9a-f]{4})", r"\\x{\1}", pattern.replace(r"\Z", "$"))


def _union(options: list[Json]) -> Json:
    match options:
        case [only]:
            return only
        case [{"type": "integer"}, {"type": "string", **constraints}]:
            either = [{"type": "integer"}, {"type": "string"}]
            return {"x-kubernetes-int-or-string": True, "anyOf": either, **constraints}
    raise TypeError(f"a CRD cannot describe a union of {options}")


def _property(field: inspect.Field) -> Json:
    """An empty default only stands for an absent field. A struct's is `{}`, whose own fields are then defaulted."""
    schema, default = _schema(field.type), field.default
    if isinstance(default, msgspec.Struct):
        return schema | {"default": {}}
    return schema | {"default": default} if default and isinstance(default, str | int) else schema


def _given(**keywords: object) -> Json:
    return {keyword: value for keyword, value in keywords.items() if value is not None}
