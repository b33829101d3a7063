import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayplan.objects import limits
from bayplan.objects.documents import Document, parse_documents, read_documents
from bayplan.objects.errors import FieldError, InputError


def pod(name):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}


def listed(*items, kind="List"):
    return {"apiVersion": "v1", "items": items, "kind": kind}


def parse(text):
    return list(parse_documents(text if isinstance(text, bytes) else text.encode(), "in"))


A, B = (f"apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\n" for name in ("a", "é"))
A_JSON, B_JSON = json.dumps(pod("a")), json.dumps(pod("é"), ensure_ascii=False)
CLEAN = f"{A}---\n{B}"

SAVED_AS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "with a byte order mark": CLEAN.encode("utf-8-sig"),
    "two such files joined": f"\ufeff{A}---\n\ufeff{B}",
    "by PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "JSON by PowerShell": json.dumps(listed(pod("a"), pod("é")), indent=4).encode("utf-16"),
    "with a Latin-1 comment": b"# caf\xe9\n" + CLEAN.encode(),
    "by Helm, with empty documents": f"---\n# Source: a\n---\n{A}--- # b\n{B}---#c\nnull\n---\n",
    "JSON lines": f"{A_JSON}\n{B_JSON}\n",
    "JSON values with nothing between": A_JSON + B_JSON,
    "JSON values with separators": f"{A_JSON}\n---\n{B_JSON}",
    "JSON and then YAML": f"{A_JSON}\n---\n{B}",
    "JSON with a trailing comma": f"{A_JSON[:-1]},}}\n---\n{B}",
    "JSON indented with tabs": json.dumps(listed(pod("a"), pod("é")), indent="\t"),
    "YAML in braces": f"{{apiVersion: v1, kind: Pod, metadata: {{name: a}}}}\n---\n{B}",
    "a YAML List": f"apiVersion: v1\nitems:\n- {A_JSON}\n- {B_JSON}\nkind: List\n",
    "a PodList from the API": json.dumps(listed(*({"metadata": {"name": name}} for name in "aé"), kind="PodList")),
    "a List in a List": json.dumps(listed(pod("a"), listed(pod("é")))),
    "after an empty List": f"apiVersion: v1\nkind: List\nitems:\n---\n{CLEAN}",
    "with empty fields": f"{A}  labels:\nspec: ~\n---\n{B}",
    "JSON with nulls": A_JSON.replace('"name"', '"creationTimestamp": null, "name"') + B_JSON,
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_every_way_of_saving_gives_the_same_objects(text):
    assert [document.body for document in parse(text)] == [pod("a"), pod("é")]


LINES = {
    "YAML documents": (f"# two pods\n{A}---\n\n{B}", [2, 8]),
    "a YAML List": (f"apiVersion: v1\nitems:\n- {A_JSON}\n\n- {B_JSON}\nkind: List\n", [3, 5]),
    "a JSON List of equal items": (json.dumps(listed(pod("a"), pod("a")), indent=2), [4, 11]),
    "JSON and then YAML": (f"\n{A_JSON}\n{A_JSON}\n---\n{B}", [2, 3, 5]),
}


@pytest.mark.parametrize(("text", "lines"), LINES.values(), ids=LINES)
def test_each_object_knows_its_line(text, lines):
    assert [document.source for document in parse(text)] == [f"in:{line}" for line in lines]


def test_whole_json_numbers_are_integers():
    (document,) = parse(A_JSON[:-1] + ', "numbers": [2.0, 1e3, 0.5]}')
    assert repr(document.body["numbers"]) == "[2, 1000, 0.5]"


def test_a_null_removes_a_merged_key_and_aliases_share_nothing():
    (document,) = parse(A + "base: &base {a: 1, b: [{c: null}]}\nuse: {<<: *base, a: null}\n")
    document.body["base"]["b"].clear()
    assert document.body["use"] == {"b": [{}]}


def aliases_of_aliases(levels):
    return "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(levels))


REFUSED = {
    "no kind": (f"{A}---\napiVersion: v1\n", "in:6: kind: is required"),
    "no apiVersion": ("kind: Pod", "in:1: apiVersion: is required"),
    "a kind that is a number": ("apiVersion: v1\nkind: 3", "in:1: kind: must be text"),
    "a List entry with no kind": ("apiVersion: v1\nkind: List\nitems:\n- metadata: {}", "in:4: kind: is required"),
    "a List entry that is empty": ("apiVersion: v1\nkind: List\nitems:\n-\n", "in:4: expected an object"),
    "items that are no list": ("apiVersion: v1\nkind: List\nitems: {a: b}", "in:1: .*items"),
    "a bare array": (f"[{A_JSON}]", "in:1: .*`kind: List`"),
    "a table from kubectl get": ("NAME READY\na 1/1\n", "in:1: expected an object"),
    "a tab": (f"{A}spec:\n\tnodeName: n\n", "in:6: .*has a tab"),
    "a non-breaking space": (f"{A}spec:\u00a0a\nb: c\n", "non-breaking space"),
    "non-breaking spaces throughout": ("apiVersion:\u00a0v1\nkind:\u00a0Pod", "in:1: .*non-breaking space"),
    "a Markdown fence": (f"```yaml\n{A}```", "in:1: .*Markdown fence"),
    "a comment above JSON": ('// pods\n{\n"kind":"Pod"}', "in:1: .*comments start with #"),
    "an unclosed quote": (f'{A}x: "a\nb: c\n', "starts on line 5"),
    "an unrendered template": (A + "x: {{ .Values.x }}", "in:5: .*template"),
    "a binary file": (A.encode() + b"\x01", "in:5: .*control characters"),
    "a download cut short": (f"{A_JSON}\n{B_JSON[:-3]}", "in:2: .*cut short"),
    "an anchor from another document": (f"{A}x: &x 1\n---\n{B}x: *x", r"in:11: the alias \*x has no anchor"),
    "an alias inside its anchor": (f"{A}x: &x [*x]", "in:5: .*inside its own anchor"),
    "a merge of a number": (f"{A}<<: 1", "in:5: << takes a map"),
    "a wrong tag": (f"{A}x: !!int a", "in:5: 'a' is not a !!int"),
    "infinity": (f"{A}x: .inf", "in:5: .inf is not a number"),
    "a huge JSON number": (A_JSON[:-1] + ', "x": 1e999}', "in:1: .*out of range"),
    "deep YAML": (A + "x: " + "[" * 300 + "]" * 300, "in:5: .*nested deeper"),
    "very deep YAML": (A + "x: " + "[" * 100_000, "in:5: .*nest"),
    "deep JSON": (A_JSON[:-1] + ', "x": ' + "[" * 300 + "]" * 300 + "}", "in:1: .*nested deeper"),
    "very deep JSON": ('{"x": ' + "[" * 100_000, "in:1: .*nested deeper"),
    "deep Lists": ('{"apiVersion": "v1", "kind": "List", "items": [' * 150 + "]}" * 150, "in:1: .*nested deeper"),
    "deep by aliases": (
        A + "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(1500)),
        "nested deeper",
    ),
    "aliases that double": (A + aliases_of_aliases(60), "with aliases expanded, an object is larger"),
    "aliases spread over a List": (
        f"apiVersion: v1\nkind: List\nx: &x {'a' * 10_000}\nitems:\n" + "- *x\n" * 3000,
        "aliases expand past",
    ),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize("prefix", ["", "# YAML\n"])
def test_the_limit_on_an_object_binds_each_entry_but_not_the_list(monkeypatch, prefix):
    monkeypatch.setattr(limits, "LARGEST_OBJECT", 200)
    assert len(parse(prefix + json.dumps(listed(*[pod("a")] * 50)))) == 50
    with pytest.raises(InputError, match="an object is larger"):
        parse(prefix + json.dumps(listed(pod("a" * 200))))


@given(
    st.lists(st.sampled_from([*"{}[]:,-&*!|\"'\n\t?1a ", "<<", "---", "items", "null", "1e99", A, A_JSON, "\\ud83d"]))
)
def test_any_text_gives_objects_or_an_input_error(pieces):
    try:
        assert all(isinstance(document.body["kind"], str) for document in parse("".join(pieces)))
    except InputError as error:
        assert str(error).startswith("in:")


def test_a_folder_is_read_by_name_without_its_subfolders(tmp_path):
    (tmp_path / "more.yaml").mkdir()
    for name in ("c.yml", "a.json", "b.yaml", "notes.txt", "more.yaml/d.yaml"):
        (tmp_path / name).write_text(json.dumps(pod(name)))
    assert [document.body["metadata"]["name"] for document in read_documents([tmp_path])] == [
        "a.json",
        "b.yaml",
        "c.yml",
    ]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(A.encode())))
    assert list(read_documents(["-"])) == [Document("<stdin>:1", pod("a"))]


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing.yaml", "missing.yaml: No such file"), ("empty", "empty: the folder has no"), ("big.yaml", "limit")],
)
def test_paths_that_cannot_be_read(tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(limits, "LARGEST_FILE", 10)
    (tmp_path / "empty").mkdir()
    (tmp_path / "big.yaml").write_text(A)
    with pytest.raises(InputError, match=message):
        list(read_documents([tmp_path / name]))


def test_an_empty_path_is_not_the_current_folder():
    with pytest.raises(InputError, match="empty"):
        list(read_documents([""]))


@pytest.mark.parametrize(
    ("metadata", "subject"),
    [
        ({"namespace": "ml", "name": "a"}, "Pod ml/a"),
        ({"generateName": "a-"}, "Pod a-"),
        ("oops", "Pod"),
        ({"name": "a\x1b[2J\n"}, r"Pod a\x1b[2J\n"),
    ],
)
def test_an_error_names_file_object_and_field(metadata, subject):
    document = Document("jobs.yaml:12", pod("") | {"metadata": metadata})
    assert str(document.error(FieldError("spec.x", "is wrong"))) == f"jobs.yaml:12: {subject}: spec.x: is wrong"
