"""Listeners in this process, with no cluster behind them."""

import asyncio
import shutil
import ssl

import aiohttp
import pytest
from aiohttp import web

from bayplan.controllers.controller import Controller
from bayplan.controllers.events import Events
from bayplan.kube.callers import Allowance
from bayplan.model.settings import Certificates, Settings
from bayplan.objects.errors import InputError
from bayplan.scheduler.engine import Engine
from bayplan.web import serving
from bayplan.web.metrics import Metrics
from bayplan.web.serving import listening
from bayplan.web.tls import Tls
from tests.support.controlplane import Authority, free_port, wait_until


async def ok(request):
    return web.Response(text="ok")


async def fetch(url, method="GET", **options):
    async with aiohttp.ClientSession() as session, session.request(method, url, **options) as response:
        return response.status, await response.text()


def test_a_renewed_certificate_is_served_without_a_restart(tmp_path):
    port = free_port()

    def renew(name):
        (folder := tmp_path / name).mkdir()
        authority = Authority(folder)
        for made, target in zip(authority.issue("server", hosts=["localhost"]), ("tls.crt", "tls.key"), strict=True):
            shutil.copy(made, tmp_path / target)
        return ssl.create_default_context(cafile=authority.certificate)

    async def visit():
        first = renew("first")
        async with listening("a test", ("127.0.0.1", port), ok, Tls(Certificates(str(tmp_path))).context):
            url = f"https://127.0.0.1:{port}/"
            return [await fetch(url, ssl=first), await fetch(url, ssl=renew("second"))]

    assert asyncio.run(visit()) == [(200, "ok")] * 2


def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(InputError, match=r"tls\.crt"):
        Tls(Certificates(str(tmp_path)))


def test_writes_and_requests_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(serving, "ALLOWANCE", Allowance(in_flight=1))
    port = free_port()

    async def visit():
        entered, leave, url = asyncio.Event(), asyncio.Event(), f"http://127.0.0.1:{port}/"

        async def slow(request):
            entered.set()
            await leave.wait()
            return await ok(request)

        async with listening("a test", ("127.0.0.1", port), slow):
            first = asyncio.create_task(fetch(url))
            await entered.wait()
            refused = [await fetch(url)]
            leave.set()
            return [status for status, _ in (*refused, await first, await fetch(url, "POST"))]

    assert asyncio.run(visit()) == [429, 200, 405]


def test_on_loopback_metrics_are_open_and_a_standby_reports_no_queues():
    port = free_port()

    async def visit():
        metrics = Metrics(Controller(Engine.empty(Settings()), Events()), lambda: 0)
        server = asyncio.create_task(metrics.serve(("127.0.0.1", port), connect=None))

        def scrape():
            try:
                return asyncio.run(fetch(f"http://127.0.0.1:{port}/metrics"))
            except aiohttp.ClientConnectorError:
                return None

        reply = await asyncio.to_thread(wait_until, scrape)
        server.cancel()
        await asyncio.wait([server])
        return reply

    status, text = asyncio.run(visit())
    assert status == 200
    assert [line.partition("{")[0] for line in text.splitlines() if line.startswith("kueue_")] == ["kueue_build_info"]
    assert "\nbayplan_leader 0.0\n" in text
