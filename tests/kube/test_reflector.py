import asyncio
import json
import threading
import time
from contextlib import contextmanager, suppress
from itertools import takewhile

import pytest

from bayplan.kube import discovery, reflector
from bayplan.kube.client import ATTEMPTS, connect
from bayplan.kube.reflector import Reflector, list_pages
from bayplan.objects.meta import Kind
from tests.support.controlplane import wait_until
from tests.support.proxy import Reply, failure

CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps", namespaced=True)
TOO_LARGE = {"message": "Timeout: Too large resource version: 9, current: 1"}


class Journal:
    """A sink that writes down each call, such as "changed a"."""

    def __init__(self):
        self.calls = []
        self.objects = {}

    def listing(self):
        self.calls.append("listing")

    def listed(self, version):
        self.calls.append("listed")

    def unserved(self):
        self.calls.append("unserved")

    def changed(self, item):
        self._note("changed", item)

    def deleted(self, item):
        self._note("deleted", item)

    def expect(self, *calls):
        """Waits for the next calls, which must be these."""
        wait_until(lambda: len(self.calls) >= len(calls), lambda: f"{calls}, but got {self.calls}")
        assert tuple(self.calls[: len(calls)]) == calls
        del self.calls[: len(calls)]

    def _note(self, call, item):
        found = json.loads(bytes(item))
        self.objects[found["metadata"]["name"]] = found
        self.calls.append(f"{call} {found['metadata']['name']}")


class Maps:
    def __init__(self, plane, namespace):
        self.namespace = namespace
        self.params = {"labelSelector": namespace}
        self._plane, self._path = plane, CONFIG_MAP.path(namespace)

    def create(self, *names, **data):
        maps = [{"metadata": {"name": name, "labels": {self.namespace: ""}}, "data": data} for name in names]
        return [self._plane.api("POST", self._path, one) for one in maps]

    def change(self, name):
        self._plane.api("PATCH", f"{self._path}/{name}", {"data": {"changed": "yes"}})

    def delete(self, name):
        self._plane.api("DELETE", f"{self._path}/{name}")


@pytest.fixture
def maps(control_plane, namespace):
    return Maps(control_plane, namespace)


@contextmanager
def following(kubeconfig, params=None, kind=CONFIG_MAP, since=""):
    journal, loop = Journal(), asyncio.new_event_loop()

    async def run():
        with suppress(asyncio.CancelledError):
            async with connect(kubeconfig) as client:
                await Reflector(client, kind, journal, params, since=since).run()

    task = loop.create_task(run())
    thread = threading.Thread(target=loop.run_until_complete, args=[task])
    thread.start()
    try:
        yield journal
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
    assert not journal.calls


def pages(kubeconfig, params):
    async def collect():
        async with connect(kubeconfig) as client:
            return [
                ("".join(json.loads(bytes(item))["metadata"]["name"] for item in items), version)
                async for items, version in list_pages(client, CONFIG_MAP, params)
            ]

    return asyncio.run(collect())


def is_watch(request):
    return request.is_watch


def continues(request):
    return "continue" in request.query


@pytest.mark.parametrize(("names", "expected"), [("", [""]), ("abcde", ["ab", "cd", "e"])])
def test_a_list_comes_in_pages_of_one_snapshot(proxy, maps, monkeypatch, names, expected):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 2)
    maps.create(*names)
    proxy.on_reply(lambda _: maps.create("late"))
    found = pages(proxy.kubeconfig, maps.params)
    assert [page for page, _ in found] == expected
    assert len({version for _, version in found}) == 1


def test_a_list_of_one_namespace_has_each_object_once(proxy, maps, monkeypatch):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 2)
    maps.create(*"abcxyz")
    found = pages(proxy.kubeconfig, {"fieldSelector": f"metadata.namespace={maps.namespace}"})
    assert "".join(page for page, _ in found) == "abcxyz"


def test_a_list_starts_again_when_its_snapshot_expires(proxy, maps, monkeypatch):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 2)
    maps.create(*"abcd")
    proxy.on_reply(lambda _: maps.delete("a"))
    proxy.answer(410, when=continues, times=None)
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect("listing", "changed a", "changed b")
        journal.expect("listing", "changed b", "changed c", "changed d", "listed")


def test_a_list_that_fails_midway_is_never_called_complete(proxy, maps, monkeypatch):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 1)
    maps.create(*"ab")
    proxy.answer(500, when=continues, times=ATTEMPTS)
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect("listing", "changed a", "listing", "changed a", "changed b", "listed")


def test_changes_follow_the_list_with_no_gap(proxy, maps):
    maps.create("old")
    proxy.on_reply(lambda _: maps.create("between"))
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect("listing", "changed old", "listed", "changed between")
        maps.change("old")
        maps.delete("between")
        journal.expect("changed old", "deleted between")
    assert journal.objects["old"]["data"] == {"changed": "yes"}


def test_an_event_of_several_megabytes_arrives_whole(proxy, maps):
    text = "<\n>é" * 200_000  # the server writes each of the brackets as six bytes
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect("listing", "listed")
        maps.create("large", text=text)
        maps.create("small")
        journal.expect("changed large", "changed small")
    assert journal.objects["large"]["data"]["text"] == text


@pytest.mark.parametrize("fault", ["cut_watches", "silence_watches"])
def test_a_broken_watch_resumes_with_nothing_lost_or_repeated(proxy, maps, monkeypatch, fault):
    monkeypatch.setattr(reflector, "WATCH_SECONDS", 1)
    monkeypatch.setattr(reflector, "GRACE_SECONDS", 1)
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect("listing", "listed")
        maps.create("before")
        journal.expect("changed before")
        getattr(proxy, fault)()
        maps.create("after")
        journal.expect("changed after")


def event(kind, content):
    return json.dumps({"type": kind, "object": content}).encode() + b"\n"


def watch_replies(proxy, *replies):
    waiting = list(replies)
    proxy.before.append(lambda request: waiting.pop(0) if request.is_watch and waiting else None)


def test_a_bookmark_moves_the_place_to_resume_from(proxy, maps):
    def skip_ahead(_):
        [made] = maps.create("skipped")
        bookmark = {"metadata": {"resourceVersion": made["metadata"]["resourceVersion"]}}
        watch_replies(proxy, Reply(200, event("BOOKMARK", bookmark)))
        maps.create("seen")

    proxy.on_reply(skip_ahead)
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect("listing", "listed", "changed seen")
    assert proxy.requests[-1].query["allowWatchBookmarks"] == "true"


FAULTS = {
    "expired, as a status": (Reply(410, json.dumps(failure(410)).encode()), True),
    "expired, as an event": (Reply(200, event("ERROR", failure(410))), True),
    "version too large, as a status": (Reply(504, json.dumps(failure(504, **TOO_LARGE)).encode()), True),
    "version too large, as an event": (Reply(200, event("ERROR", failure(504, **TOO_LARGE))), True),
    "server error, as an event": (Reply(200, event("ERROR", failure(500))), False),
    "throttled": (Reply(429, json.dumps(failure(429)).encode()), False),
    "forbidden for a while": (Reply(403, json.dumps(failure(403)).encode()), False),
    "ends at once": (Reply(200, b""), False),
    "ends within an event": (Reply(200, b'{"type": "ADDED", "obj'), False),
    "a web page": (Reply(200, b"<html>\n"), False),
}


@pytest.mark.parametrize(("reply", "lists_again"), FAULTS.values(), ids=FAULTS)
def test_a_failed_watch_lists_again_only_if_it_must(proxy, maps, reply, lists_again):
    watch_replies(proxy, reply)
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect(*["listing", "listed"] * (1 + lists_again))
        maps.create("later")
        journal.expect("changed later")


def test_failures_in_a_row_back_off_and_are_logged(proxy, maps, monkeypatch, caplog):
    pauses = []
    monkeypatch.setattr(reflector, "backoff", lambda *given: pauses.append(given) or 0)
    proxy.answer(429, when=is_watch, times=3, retry_after=7)
    with following(proxy.kubeconfig, maps.params) as journal:
        journal.expect("listing", "listed")
        wait_until(lambda: proxy.open_watches)
    assert pauses == [(1, 7), (2, 7), (3, 7)]
    assert [(record.kind, record.status) for record in caplog.records] == [("ConfigMap", 429)] * 3


def test_an_error_in_the_sink_is_not_taken_for_a_network_failure(proxy, maps):
    class Faulty(Journal):
        def listed(self, version):
            maps.create("a")

        def changed(self, item):
            raise TimeoutError("a fault of the caller's")

    async def scenario():
        async with connect(proxy.kubeconfig) as client:
            await Reflector(client, CONFIG_MAP, Faulty(), maps.params).run()

    with pytest.raises(TimeoutError, match="the caller's"):
        asyncio.run(scenario())


def test_a_kind_is_followed_from_its_install_through_a_restart_to_its_removal(fresh_control_plane):
    plane, widget = fresh_control_plane, Kind("Widget", "example.com/v1", "widgets", namespaced=False)
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "Widget", "plural": "widgets"}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]},
    }

    def create(name):
        plane.api("POST", widget.path(), {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}})

    with following(plane.kubeconfig, kind=widget) as journal:
        journal.expect("unserved")
        plane.install_crds(json.dumps(definition))
        journal.expect("listing", "listed")
        create("a")
        journal.expect("changed a")
        plane.restart_apiserver()
        create("b")
        wait_until(lambda: "changed b" in journal.calls)
        assert "unserved" not in journal.calls
        plane.kubectl("delete", "crd", "widgets.example.com")
        wait_until(lambda: journal.calls[-1] == "unserved")
        journal.calls.clear()


def test_a_watch_that_is_handed_on_waits_for_no_bookmark_that_cannot_prove_it_whole(proxy, maps):
    first, _ = maps.create("a", "b")

    def stand_still(request):
        """The cache of a server whose etcd is too old to report its progress."""
        if "resourceVersionMatch" in request.query:
            return Reply(200, json.dumps({"metadata": {"resourceVersion": "1"}}).encode())
        if request.query.get("limit") == "1":
            return Reply(200, json.dumps({"metadata": {"resourceVersion": str(2**60)}}).encode())
        return None

    proxy.before.append(stand_still)
    with following(proxy.kubeconfig, maps.params, since=first["metadata"]["resourceVersion"]) as journal:
        wait_until(lambda: journal.calls[-1:] == ["listed"])
        assert journal.calls[-4:] == ["listing", "changed a", "changed b", "listed"]
        journal.calls.clear()
    before_the_list = takewhile(lambda request: request.query.get("limit", "1") == "1", proxy.requests)
    assert {request.query["timeoutSeconds"] for request in filter(is_watch, before_the_list)} == {"1"}


def test_a_kind_that_is_newer_than_the_role_and_the_crds_counts_as_not_installed(proxy):
    newer = Kind("Novelty", "example.com/v1", "novelties", namespaced=False)
    proxy.answer(403, when=lambda request: request.path == newer.path(), times=None)
    with following(proxy.kubeconfig, kind=newer) as journal:
        journal.expect("unserved")


@pytest.mark.parametrize("discoverable", [True, False])
def test_absent_kinds_share_one_poll_and_ask_for_themselves_only_without_it(proxy, discoverable):
    absent = [Kind("Novelty", f"example.com/v{n}", "novelties", namespaced=False) for n in range(1, 9)]
    if not discoverable:
        proxy.answer(403, when=lambda request: request.path == "/apis", times=None)

    def asked(path):
        return sum(request.path == path for request in proxy.requests)

    async def idle():
        async with connect(proxy.kubeconfig) as client, asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(Reflector(client, kind, Journal()).run()) for kind in absent]
            began = time.monotonic()
            await asyncio.to_thread(wait_until, lambda: min(asked(kind.path()) for kind in absent) > (not discoverable))
            await asyncio.to_thread(wait_until, lambda: asked("/apis") >= 4)
            for each in running:
                each.cancel()
            return time.monotonic() - began

    seconds = asyncio.run(idle())
    assert asked("/apis") <= seconds / discovery.POLL_SECONDS + 1
    assert ({asked(kind.path()) for kind in absent} == {1}) == discoverable
