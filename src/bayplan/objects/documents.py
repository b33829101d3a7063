"""The objects in the files that `-f` names, read as kubectl reads them."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import msgspec
from msgspec import Raw, Struct

from bayplan.objects import limits
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.limits import UnreadableError
from bayplan.objects.meta import Json
from bayplan.objects.yaml_values import dump_yaml, yaml_to_json

__all__ = ["Document", "dump_yaml", "parse_documents", "printable", "read_documents"]

_EXTENSIONS = (".json", ".yaml", ".yml")
_JSON_START = re.compile(rb"(?:\s|null\s)*+(?=\{)")
_STARTS_AS_AN_OBJECT = re.compile(rb'\{\s*"(?:apiVersion|kind)"')
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_DOCUMENT_END = re.compile(rb"\n(?:---|\.\.\.)(?=[\s#]|\Z)")
_LONGEST_MESSAGE = 1000
_NOT_AN_OBJECT = {'"//': "comments start with #", "\u00a0": "it has a non-breaking space"}

Wrap: TypeAlias = Callable[[dict[str, Raw], Callable[[], bytes]], Json | None]
"""Given the fields and the text of a document that has no apiVersion or kind, the object that it stands for."""


class Document(Struct, frozen=True):
    source: str  # such as "jobs.yaml:12"
    body: Json  # has a string apiVersion and kind, no null in any map, and shares no value with another body

    def error(self, error: FieldError) -> InputError:
        return InputError(self.describe(str(error)))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a FieldError into an InputError that names the file and the object."""
        try:
            yield
        except FieldError as error:
            raise self.error(error) from None

    def describe(self, remark: str) -> str:
        """The remark after the file and the object, fit for a terminal."""
        metadata = self.body.get("metadata")
        metadata = metadata if isinstance(metadata, dict) else {}
        parts = metadata.get("namespace"), metadata.get("name") or metadata.get("generateName")
        subject = f"{self.body['kind']} {'/'.join(str(part) for part in parts if part)}".rstrip(" ")
        return printable(f"{self.source}: {subject}: {remark}")


def printable(text: str) -> str:
    """One line with control characters escaped, and the middle cut out of a very long one."""
    if len(text) > _LONGEST_MESSAGE:
        text = f"{text[: _LONGEST_MESSAGE // 2]} ... {text[-_LONGEST_MESSAGE // 2 :]}"
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


@contextmanager
def using_file(file: object, failure: type[InputError] = InputError) -> Iterator[None]:
    """Turns a failure to read, parse or write a file into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise failure(printable(f"{file}: {error.strerror}")) from None
    except (FieldError, UnreadableError) as error:
        raise failure(printable(f"{file}: {error}")) from None


def read_documents(paths: Iterable[str | Path], wrap: Wrap | None = None) -> Iterator[Document]:
    """Each path is a file, a folder or `-`. Raises InputError."""
    for path in paths:
        if path == "":  # as from an unset shell variable; Path would take it for the current folder
            raise InputError("a file name is empty")
        try:
            if str(path) == "-":
                yield from parse_documents(_read(sys.stdin.buffer, "<stdin>"), "<stdin>", wrap)
            else:
                for file in _files(Path(path)):
                    _check_size(file.stat().st_size, str(file))
                    with file.open("rb") as stream:
                        documents = parse_documents(_read(stream, str(file)), str(file), wrap)
                    yield from documents
        except OSError as error:
            raise InputError(printable(f"{error.filename or path}: {error.strerror}")) from None


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if file.name.endswith(_EXTENSIONS) and not file.is_dir())
    if not files:
        raise InputError(printable(f"{path}: the folder has no .json, .yaml or .yml file (subfolders are not read)"))
    return files


def _read(stream: BinaryIO, source: str) -> bytearray:
    """Reads in pieces up to the size limit, since a pipe does not tell its size."""
    data = bytearray()
    while piece := stream.read(limits.MIB):
        data += piece
        _check_size(len(data), source)
    return data


def _check_size(size: int, source: str) -> None:
    if size > limits.LARGEST_FILE:
        raise InputError(printable(f"{source}: larger than the limit of {limits.LARGEST_FILE // limits.MIB} MiB"))


def parse_documents(data: bytes | bytearray, source: str, wrap: Wrap | None = None) -> Iterator[Document]:
    """YAML documents or JSON values, with lists flattened. Raises InputError."""
    _check_size(len(data), source)
    text = data.decode(json.detect_encoding(data), errors="replace")
    del data  # a dump of a large cluster is not held three times
    return _documents(text.encode(), source, wrap)


def _documents(data: bytes, source: str, wrap: Wrap | None) -> Iterator[Document]:
    try:
        for line, body in _bodies(data, wrap):
            yield Document(f"{source}:{line}", body)
    except UnreadableError as error:
        raise InputError(printable(f"{source}:{error.line}: {error}")) from None


def _bodies(data: bytes, wrap: Wrap | None) -> Iterator[tuple[int, Json]]:
    """JSON values for as long as the text is JSON; the rest is YAML, which may start with a brace too."""
    lines, position = _Lines(data), 0
    while start := _JSON_START.match(data, position):
        line = lines.at(start.end())
        value = _first_json_value(memoryview(data)[start.end() :], line)
        if value is None:
            break
        yield from _flattened(_wrapped(value, partial(bytes, value), wrap), line, lines)
        position = start.end() + len(value)
    for document in yaml_to_json(data[position:], 1 + data.count(b"\n", 0, position)):
        if document.json != b"null":
            value = _wrapped(Raw(document.json), partial(_text_from, data, document.line), wrap)
            yield from _flattened(value, document.line, document.item_lines)


def _wrapped(value: Raw, text: Callable[[], bytes], wrap: Wrap | None) -> Raw:
    if not wrap or _STARTS_AS_AN_OBJECT.match(memoryview(value)):
        return value
    try:
        fields = msgspec.json.decode(value, type=dict[str, Raw])
    except (msgspec.ValidationError, RecursionError):
        return value
    body = fields.keys().isdisjoint(("apiVersion", "kind")) and wrap(fields, text)
    return Raw(msgspec.json.encode(body)) if body else value


def _text_from(data: bytes, line: int) -> bytes:
    """One YAML document, padded so that its lines keep their numbers."""
    rest = data.split(b"\n", line - 1)[-1]
    end = _DOCUMENT_END.search(rest)
    return b"\n" * (line - 1) + rest[: end.start() + 1 if end else None]


def _first_json_value(text: memoryview, line: int) -> Raw | None:
    try:
        return msgspec.json.decode(text, type=Raw)
    except RecursionError:
        raise UnreadableError(line, limits.TOO_DEEP) from None
    except msgspec.DecodeError as error:
        if trailing := _TRAILING.search(str(error)):  # the only way that msgspec tells where a value ends
            return msgspec.json.decode(text[: int(trailing[1]) - 1], type=Raw)
        if "truncated" in str(error):
            problem = "the JSON object that starts here is cut short, or has half of a \\u escape pair"
            raise UnreadableError(line, problem) from None
        return None


class _Lines:
    """Line numbers of positions that only move forward."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position, self._line = data, 0, 1

    def at(self, position: int) -> int:
        self._line += self._data.count(b"\n", self._position, position)
        self._position = position
        return self._line

    def of(self, items: list[Raw]) -> Iterator[int]:
        end = self._position
        for item in items:
            start = self._data.index(memoryview(item), end)
            end = start + len(item)
            yield self.at(start)


class _Envelope(Struct, rename="camel"):
    api_version: Any = None
    kind: Any = None
    items: list[Raw] | msgspec.UnsetType | None = msgspec.UNSET


def _flattened(
    value: Raw, line: int, item_lines: _Lines | list[int], implied: Json | None = None, depth: int = 0
) -> Iterator[tuple[int, Json]]:
    """As in kubectl, whatever has `items` is a list."""
    if memoryview(value)[0] != ord("{"):
        raise UnreadableError(line, f"expected an object with an apiVersion and a kind, but found {_glimpse(value)}")
    try:
        envelope = msgspec.json.decode(value, type=_Envelope)
    except msgspec.ValidationError as error:
        raise UnreadableError(line, str(error)) from None
    except RecursionError:
        raise UnreadableError(line, limits.TOO_DEEP) from None
    header = {"apiVersion": envelope.api_version, "kind": envelope.kind}
    if implied and not any(header.values()):
        header = implied
    for field, content in header.items():
        if not content or not isinstance(content, str):
            raise UnreadableError(line, f"{field}: {'must be text' if content else 'is required in every object'}")
    if envelope.items is msgspec.UNSET:
        yield line, _body(value, line) | header
        return
    if depth >= limits.DEEPEST:
        raise UnreadableError(line, limits.TOO_DEEP)
    items = envelope.items or []
    lines = item_lines.of(items) if isinstance(item_lines, _Lines) else chain(item_lines, repeat(line))
    implied = header | {"kind": header["kind"].removesuffix("List")}
    for item, item_line in zip(items, lines, strict=False):
        yield from _flattened(item, item_line, [], implied, depth + 2)


def _glimpse(value: Raw) -> str:
    start = bytes(memoryview(value)[:60]).decode(errors="ignore")
    if start.startswith("["):
        return "a list: put its entries under `items` in a `kind: List`"
    shown = start + ("..." if len(value) > 60 else "")
    return shown + next((f"; {hint}" for sign, hint in _NOT_AN_OBJECT.items() if sign in start), "")


def _number(text: str) -> int | float:
    """Go prints 1.0 and 1e3 as integers, so they are valid wherever an integer is."""
    number = float(text)
    if abs(number) > sys.float_info.max:
        raise ValueError(f"the number {text[:40]} is out of range")
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


_decode = msgspec.json.Decoder(float_hook=_number).decode


def _body(value: Raw, line: int) -> Json:
    if len(value) > limits.LARGEST_OBJECT:
        raise UnreadableError(line, limits.OBJECT_TOO_LARGE)
    text = bytes(value)
    try:
        body: Json = _decode(text)
        if b"null" in text or text.count(b"{") + text.count(b"[") > limits.DEEPEST:
            _drop_nulls(body, limits.DEEPEST)
    except RecursionError:
        raise UnreadableError(line, limits.TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise UnreadableError(line, str(error)) from None
    return body


def _drop_nulls(container: Any, levels_left: int) -> None:
    if not levels_left:
        raise RecursionError
    is_map, has_null = type(container) is dict, False
    for value in container.values() if is_map else container:
        kind = type(value)
        if kind is str:
            continue
        if kind is dict or kind is list:
            _drop_nulls(value, levels_left - 1)
        elif value is None:
            has_null = True
    if has_null and is_map:
        for key in [key for key, value in container.items() if value is None]:
            del container[key]
