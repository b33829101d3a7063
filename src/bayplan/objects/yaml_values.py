"""YAML to JSON as kubectl converts it, and back.

Values are built from the parser's events: PyYAML's own loader reads scalars differently and holds a tree of nodes.
"""

import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from bayplan.objects import limits, yaml_scalars
from bayplan.objects.limits import UnreadableError
from bayplan.objects.meta import Json

_MERGE_TAGS = (None, "tag:yaml.org,2002:merge")
_NODE_SIZE = 4  # the quotes and separators around a value in JSON
_COMMENTED_SEPARATOR = re.compile(rb"^---#", re.MULTILINE)
_LIKELY_CAUSES = {
    "\t": "the line has a tab, and YAML is indented with spaces",
    "\u00a0": "the line has a non-breaking space, as text copied from a web page can",
    "```": "remove the Markdown fence",
}


class Converted(Struct, frozen=True):
    """One document as JSON."""

    line: int
    json: bytes
    item_lines: list[int]  # where each entry of a top-level `items` starts


def yaml_to_json(data: bytes, first_line: int = 1) -> Iterator[Converted]:
    """`data` is UTF-8. Raises UnreadableError."""
    # kubectl cuts the stream at `---` before parsing, so each piece may start with a byte order mark.
    data = _COMMENTED_SEPARATOR.sub(b"--- #", data.replace("\n\ufeff".encode(), b"\n"))
    with _located(data, first_line):
        yield from _Converter(data, first_line).documents()


class Unquoted(str):
    """A scalar with no quotes, which may also be read as a number or a boolean."""


def verbatim_yaml(data: bytes) -> Any:
    """The first document as Go's yaml.v3 sees it before it knows the fields' types. Raises UnreadableError."""
    with _located(data, 1):
        return _Verbatim(data, 1).first()


@contextmanager
def _located(data: bytes, first_line: int) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        assert mark
        problem = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark and error.context_mark.line != mark.line:
            problem += f" ({error.context} that starts on line {first_line + error.context_mark.line})"
        blamed = (error.context_mark or mark).line, mark.line
        numbered = enumerate(islice(io.BytesIO(data), mark.line + 1))
        lines = b"".join(text for number, text in numbered if number in blamed)
        problem += "".join(f"; {hint}" for sign, hint in _LIKELY_CAUSES.items() if sign.encode() in lines)
        raise UnreadableError(first_line + mark.line, problem) from None
    except yaml.reader.ReaderError as error:
        line = first_line + data.count(b"\n", 0, error.position)
        raise UnreadableError(line, f"not valid YAML: {error.reason}") from None


class _Converter:
    def __init__(self, data: bytes, first_line: int) -> None:
        self._parser: Any = yaml.CBaseLoader(data)
        self._next = self._parser.get_event
        self._first_line = first_line
        self._alias_room = limits.ALIAS_ALLOWANCE + limits.ALIAS_FACTOR * len(data)
        self._size = 0  # of the object being read, with aliases expanded
        self._anchors: dict[str, tuple[Any, int] | None] = {}  # value and size; None while it is being read
        self._item_lines: list[int] = []

    def documents(self) -> Iterator[Converted]:
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                self._size, self._anchors, self._item_lines = 0, {}, []
                root = self._next()
                json = self._encoded(root, depth=0)
                yield Converted(self._line(root), json, self._item_lines)

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _encoded(self, event: Any, depth: int) -> bytes:
        try:
            return msgspec.json.encode(self._value(event, depth))
        except RecursionError:  # by aliases of aliases
            raise UnreadableError(self._line(event), limits.TOO_DEEP) from None

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        anchor, before = event.anchor, self._size
        self._size += _NODE_SIZE
        value: Any
        if kind is yaml.ScalarEvent:
            value = self._scalar(event)
            if type(value) is float and not math.isfinite(value):
                raise UnreadableError(self._line(event), f"{event.value} is not a number that JSON can hold")
        elif depth >= limits.DEEPEST:
            raise UnreadableError(self._line(event), limits.TOO_DEEP)
        else:
            if anchor:
                self._anchors[anchor] = None
            value = self._mapping(depth + 1) if kind is yaml.MappingStartEvent else self._sequence(depth + 1)
        if self._size > limits.LARGEST_OBJECT:
            raise UnreadableError(self._line(event), limits.OBJECT_TOO_LARGE)
        if anchor:
            self._anchors[anchor] = (value, self._size - before)
        return value

    def _scalar(self, event: Any) -> yaml_scalars.Scalar:
        text: str = event.value
        self._size += len(text)
        if event.tag is None:
            return text if event.style else yaml_scalars.plain(text)
        try:
            return yaml_scalars.tagged(event.tag, text)
        except ValueError as error:
            raise UnreadableError(self._line(event), str(error)) from None

    def _alias(self, event: Any) -> Any:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            problem = "is inside its own anchor" if event.anchor in self._anchors else "has no anchor in this document"
            raise UnreadableError(self._line(event), f"the alias *{event.anchor} {problem}")
        value, size = anchored
        self._size += size
        self._alias_room -= size
        if self._size > limits.LARGEST_OBJECT:
            raise UnreadableError(self._line(event), f"with aliases expanded, {limits.OBJECT_TOO_LARGE}")
        if self._alias_room < 0:
            problem = f"aliases expand past the limit of {limits.ALIAS_FACTOR} times the file's size"
            raise UnreadableError(self._line(event), problem)
        return value

    def _sequence(self, depth: int) -> list[Any]:
        values = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            values.append(self._value(event, depth))
        return values

    def _mapping(self, depth: int) -> Json:
        mapping: Json = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, depth)
            content = self._next()
            if type(key) is not str:
                key = self._key(key, event)
            if key == "<<" and type(event) is yaml.ScalarEvent and not event.style and event.tag in _MERGE_TAGS:
                self._merge(mapping, content, depth)
            elif depth == 1 and key == "items" and type(content) is yaml.SequenceStartEvent:
                mapping[key] = self._items()
            else:
                mapping[key] = self._value(content, depth)
        return mapping

    def _key(self, key: object, event: Any) -> str:
        try:
            return yaml_scalars.as_key(key)
        except ValueError as error:
            hint = "; is this a template that has not been rendered?" if isinstance(key, dict) else ""
            raise UnreadableError(self._line(event), f"{error}{hint}") from None

    def _merge(self, mapping: Json, event: Any, depth: int) -> None:
        """Unlike in the YAML standard, `<<` overwrites the keys written above it."""
        merged = self._value(event, depth)
        for source in reversed(merged) if isinstance(merged, list) else (merged,):
            if not isinstance(source, dict):
                raise UnreadableError(self._line(event), "<< takes a map, or a list of maps")
            mapping.update(source)

    def _items(self) -> list[msgspec.Raw]:
        """A List's entries are objects of their own, and are kept encoded because there may be very many."""
        items, self._item_lines, outer_size = [], [], self._size
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            self._size = 0
            items.append(msgspec.Raw(self._encoded(event, depth=2)))
            self._item_lines.append(self._line(event))
        self._size = outer_size
        return items


class _Verbatim(_Converter):
    def first(self) -> Any:
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                return self._value(self._next(), depth=0)
        return None

    def _scalar(self, event: Any) -> yaml_scalars.Scalar:
        text: str = event.value
        self._size += len(text)
        if event.style or event.tag == "tag:yaml.org,2002:str":
            return text
        return None if yaml_scalars.plain(text) is None else Unquoted(text)

    def _mapping(self, depth: int) -> Json:
        merged: Json = {}
        own: Json = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, depth)
            key = str(key) if isinstance(key, str) else self._key(key, event)
            if key in own:
                raise UnreadableError(self._line(event), f"{key} is set twice")
            if key == "<<":
                self._merge(merged, self._next(), depth)
            else:
                own[key] = self._value(self._next(), depth)
        return merged | own


class _Dumper(yaml.CSafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        misread = yaml_scalars.plain(text) != text or not text.replace("\n", "").isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if misread else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(objects: Iterable[Json]) -> str:
    """One document for each object, with no aliases, quoted so that kubectl reads the same values back."""
    unshared = (msgspec.json.decode(msgspec.json.encode(body)) for body in objects)
    return yaml.dump_all(unshared, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
