"""How deep JSON is nested. The API server stores 10,000 levels, which no parser here survives."""

import re

from bayplan.objects.limits import DEEPEST

CUT_AT = DEEPEST + 50
"""Well past the limit, so that a value that was cut is still seen to be too deep, whatever it was wrapped in."""

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_OTHERS = bytes(set(range(256)) - set(b'{}[]"'))
_TEXT = re.compile(rb'"[^"]*"')
_PIECE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def deeper_than(data: bytes, levels: int) -> bool:
    """Whether the JSON is nested past the limit. It is quick, since every watched object comes through here."""
    if data.count(b"{") + data.count(b"[") <= levels:
        return False
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = _TEXT.sub(b"", data.translate(_AS_SQUARE, _OTHERS).replace(b'""', b""))
    for _ in range(levels):
        if (inner := marks.replace(b"[]", b"")) == marks:
            return marks.count(b"[") > levels  # it is cut short, or all is gone
        marks = inner
    return bool(marks)


def shallowed(data: bytes) -> bytes:
    """The JSON with null for each list and map that lies deeper than CUT_AT."""
    if not deeper_than(data, CUT_AT):
        return data
    kept, start, depth = [], 0, 0
    for piece in _PIECE.finditer(data):
        if piece[0] in b"[{":
            depth += 1
            if depth == CUT_AT + 1:
                kept += [data[start : piece.start()], b"null"]
                start = len(data)
        elif piece[0] in b"]}":
            depth -= 1
            if depth == CUT_AT:
                start = piece.end()
    return b"".join([*kept, data[start:]])
