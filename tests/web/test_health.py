import asyncio
import http.client
from contextlib import closing, suppress

from bayplan.live.threads import on_own_thread
from bayplan.web.health import serve_probes
from bayplan.web.pulse import Pulse
from tests.support.controlplane import free_port, wait_until


def test_the_probes_follow_loading_and_a_stuck_loop():
    port, loaded = free_port(), []

    def status(path):
        with suppress(ConnectionRefusedError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as to:
            to.request("GET", path)
            return to.getresponse().status

    def until(path, expected):
        wait_until(lambda: status(path) == expected, f"{expected} from {path}")

    async def scheduler():
        probes = ("127.0.0.1", port), lambda: bool(loaded), Pulse(stuck_seconds=0.2)
        serving = asyncio.create_task(on_own_thread("health", lambda: serve_probes(*probes)))
        await asyncio.to_thread(until, "/healthz", 200)
        await asyncio.to_thread(until, "/readyz", 503)
        loaded.append(True)
        await asyncio.to_thread(until, "/readyz", 200)
        until("/healthz", 500)  # waiting here is what holds up the loop
        await asyncio.to_thread(until, "/healthz", 200)
        serving.cancel()
        await asyncio.wait([serving])

    asyncio.run(scheduler())
