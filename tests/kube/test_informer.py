"""What the informer makes of a reflector's calls. `test_reflector.py` has those against a real API server."""

import json

import pytest

from bayplan.kube.informer import Informer, as_json, containing
from bayplan.objects import kinds


def item(name, version, **fields):
    return json.dumps({"metadata": {"name": name, "resourceVersion": str(version)}, **fields}).encode()


def relist(informer, version, *items):
    informer.listing()
    for each in items:
        informer.changed(each)
    informer.listed(str(version))


def versions(informer):
    return {key: int(body["metadata"]["resourceVersion"]) for key, body in informer.items.items()}


@pytest.fixture
def informer():
    informer = Informer(None, kinds.NODE, as_json)
    relist(informer, 5, item("a", 1), item("b", 2))
    return informer


def test_a_new_list_keeps_the_old_objects_until_it_ends_and_then_reports_those_that_are_gone(informer):
    changes = []
    informer.on_change.append(lambda change: changes.append((change.key, bool(change.old), bool(change.new))))
    informer.listing()
    informer.changed(item("c", 7))
    assert (sorted(informer.items), informer.current) == (["a", "b", "c"], False)
    informer.changed(item("a", 6))
    informer.listed("8")
    assert (versions(informer), informer.current) == ({"a": 6, "c": 7}, True)
    assert changes == [("c", False, True), ("a", True, True), ("b", True, False)]


def test_an_own_write_is_read_until_the_watch_has_passed_it(informer):
    informer.assume(item("a", 9))
    informer.assume(item("new", 10))
    informer.changed(item("a", 6))
    relist(informer, 8, item("a", 7))
    assert versions(informer) == {"a": 9, "new": 10}
    informer.changed(item("a", 11))
    informer.deleted(item("new", 12))
    assert versions(informer) == {"a": 11}


def test_a_late_reply_undoes_nothing(informer):
    informer.deleted(item("a", 7))
    informer.assume(item("a", 6))
    informer.listing()
    informer.changed(item("b", 9))
    informer.assume(item("b", 8))
    assert versions(informer) == {"b": 9}


def test_an_object_that_loses_its_mark_is_deleted():
    informer = Informer(None, kinds.NODE, containing(b'"wanted"'))
    relist(informer, 5, item("a", 1, wanted=True), item("b", 2))
    assert versions(informer) == {"a": 1}
    informer.changed(item("a", 6))
    assert not informer.items


def test_a_kind_that_is_not_served_has_no_objects_and_says_why(informer):
    informer.unserved()
    assert (informer.items, informer.ready, informer.current) == ({}, True, False)
    assert "does not serve Node" in informer.problem
