"""Who is let in and what they may see, as a real API server decides."""

import asyncio
import json
import threading
from contextlib import suppress
from functools import partial

import pytest

from bayplan.kube.client import connect
from bayplan.model.settings import Settings
from bayplan.web.access import serve_guarded, sight_of
from bayplan.web.serving import json_response
from tests.support.controlplane import free_port, wait_until
from tests.support.tenants import SEEING, account
from tests.support.web import get

CANDIDATES = ["sight-ml", "sight-bio", *(f"gone-{number}" for number in range(30))]


async def seen(request):
    sight = sight_of(request)
    return json_response([sight.everything, sorted(await sight.namespaces(CANDIDATES))])


@pytest.fixture(scope="module")
def port(control_plane):
    port, loop = free_port(), asyncio.new_event_loop()
    connector = partial(connect, control_plane.kubeconfig)
    serving = serve_guarded("a test", ("0.0.0.0", port), seen, Settings(), connector, public={"/app.js"}, tenants=True)
    task = loop.create_task(serving)
    thread = threading.Thread(target=lambda: loop.run_until_complete(asyncio.wait([task])))
    thread.start()

    def listens():
        with suppress(ConnectionRefusedError):
            return get(port, "/app.js")

    try:
        wait_until(listens)
        yield port
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def tokens(control_plane):
    paths = [{"nonResourceURLs": ["/data"], "verbs": ["get"]}]
    return {
        "nobody": None,
        "forger": "made-up",
        "stranger": account(control_plane, "sight-bio", "stranger"),
        "tenant": account(control_plane, "sight-ml", "tenant", SEEING),
        "onlooker": account(control_plane, "sight-bio", "onlooker", everywhere=paths),
        "admin": control_plane.token,
    }


CALLS = {
    "no identity": ("nobody", "/data", 401),
    "a token that is not one": ("forger", "/data", 401),
    "an identity with no rights": ("stranger", "/data", 403),
    "a RoleBinding shows its namespace": ("tenant", "/data", [False, ["sight-ml"]]),
    "the right to a path shows no namespace": ("onlooker", "/data", [False, []]),
    "and opens no other path": ("onlooker", "/other", 403),
    "an admin": ("admin", "/data", [True, sorted(CANDIDATES)]),
    "a static file needs no identity, and sees nothing": ("nobody", "/app.js", [False, []]),
}


@pytest.mark.parametrize(("who", "path", "expected"), CALLS.values(), ids=CALLS)
def test_callers(port, tokens, who, path, expected):
    reply = get(port, path, token=tokens[who])
    assert (json.loads(reply.text) if reply.status == 200 else reply.status) == expected
