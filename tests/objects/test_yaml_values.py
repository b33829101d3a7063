import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayplan.objects.documents import dump_yaml, parse_documents
from tests.support.controlplane import binaries

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"

VALUES = {
    "words that are booleans": ("[y, Yes, ON, n, off, FALSE]", [True, True, True, False, False, False]),
    "words that only look like it": ("[yEs, nULL, 'on', \"y\"]", ["yEs", "nULL", "on", "y"]),
    "nulls in a list": ("[~, null, Null]", [None, None, None]),
    "file modes": ("[0644, 0o17, 089]", [420, 15, 89]),
    "other bases": ("[0x1F, -0b11, 0x, 1_000, _1]", [31, -3, "0x", 1000, "_1"]),
    "whole numbers with a point or an exponent": ("[1e3, 1.0, 5., +1]", [1000, 1, 5, 1]),
    "fractions": ("[.5, 1.5, 1e-7]", [0.5, 1.5, 1e-7]),
    "too large for a float": ("1e400", "1e400"),
    "quantities and versions": ("[500m, 1Gi, 1.2.3, 1E]", ["500m", "1Gi", "1.2.3", "1E"]),
    "dates and times": ("[2001-01-01, 2001-01-01T10:00:00Z, 1:30]", ["2001-01-01", "2001-01-01T10:00:00Z", "1:30"]),
    "tags": ('[!!str 1, !!int "1", !!bool "yes", !!binary aGk=, !other 1, ! 1]', ["1", 1, True, "hi", "1", "1"]),
    "keys that are not text": (
        "{1: a, 1.50: b, y: c, 0x10: d, 1e6: e, 0.123456789: f}",
        {"1": "a", "1.5": "b", "true": "c", "16": "d", "1e+06": "e", "0.12345679": "f"},
    ),
    "a key given twice": ("{a: {x: 1}, a: {z: 2}}", {"a": {"z": 2}}),
    "an anchor given twice": ("[&a 1, &a 2, *a]", [1, 2, 2]),
    "a key after a merge": ("[&a {x: 1, z: 1}, {<<: *a, x: 0}]", [{"x": 1, "z": 1}, {"x": 0, "z": 1}]),
    "a key before a merge": ("[&a {x: 1}, {x: 0, <<: *a}]", [{"x": 1}, {"x": 1}]),
    "a merge of several": ("{<<: [{x: 1}, {x: 2, z: 2}]}", {"x": 1, "z": 2}),
    "a quoted merge key": ('{"<<": {x: 1}}', {"<<": {"x": 1}}),
    "tabs around a value": ("\t1\t", 1),
    "a block of digits": ("|-\n  12", "12"),
}
TRICKY_TEXT = ["y", "off", "1e3", "0o17", "089", "1_0", "", "~", "<<", ".inf", "2001-01-01", "a\n---\nb\n", " é "]


def value_in(text):
    (document,) = parse_documents(text.encode(), "in.yaml")
    return document.body["value"]


def value_in_kubectl(text):
    command = [binaries() / "kubectl", "--kubeconfig=/dev/null", "annotate", "--local", "-f-", "a=b", "-ojson"]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)["value"]


def dumped(value):
    return dump_yaml([{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "value": value}])


@pytest.mark.parametrize(("written", "expected"), VALUES.values(), ids=VALUES)
def test_values(written, expected):
    assert repr(value_in(f"{HEAD}value: {written}\n")) == repr(expected)


def test_kubectl_agrees_with_the_table():
    text = HEAD + "value:\n" + "".join(f" {name}: {written}\n" for name, (written, _) in VALUES.items())
    assert value_in_kubectl(text) == {name: expected for name, (_, expected) in VALUES.items()}


@pytest.mark.parametrize("read", [value_in, value_in_kubectl])
def test_dumped_text_stays_text(read):
    value = {text: text for text in TRICKY_TEXT}
    assert read(dumped(value)) == value


def test_a_shared_value_is_dumped_without_an_alias():
    shared = {"a": (1, 2)}
    assert "*" not in dumped([shared, shared])


texts = st.text("01789eExob_+-.:~yYnN <#\n\ufeffé", max_size=6)
scalars = texts | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8))
def test_what_is_dumped_reads_back(value):
    assert value_in(dumped(value)) == value
