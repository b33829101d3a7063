"""The dashboard and bayplan's own metrics, off loopback, on a real API server."""

import json
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from bayplan.web.dashboard.board import VIEWS
from tests.support import jobs
from tests.support.browser import PHONE, shown, tab
from tests.support.controlplane import free_port
from tests.support.tenants import SEEING, account
from tests.support.web import get

DEPLOY = Path(__file__).parents[2] / "deploy"
SOON = 30_000  # the page takes about 6 s, and a busy machine gets the rest


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.fixture
def port(site):
    """`first` runs on one of two nodes, and both are held for `second`."""
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue())
    port, site.metrics = free_port(), free_port()
    site.scheduler.start(
        jobs.settings(dashboardAddress=f"0.0.0.0:{port}", holding={"after": "0s"}),
        jobs.kueue_configuration(metrics={"bindAddress": f"127.0.0.1:{site.metrics}"}),
    )
    for line in ("serving the dashboard", "serving metrics", "loaded the cluster"):
        site.scheduler.wait_for_log(line)
    site.create(jobs.job("first", limit=3600))
    site.until_running("first", 1)
    site.create(jobs.job("second", 2))
    site.until_waiting("second", "GangDoesNotFit")
    return port


def test_callers_see_only_their_own_and_the_page_follows_the_cluster(site, port, browser):
    elsewhere = f"{site.namespace}-other"
    owner, neighbour = (account(site.plane, each, "viewer", SEEING) for each in (site.namespace, elsewhere))
    stranger = account(site.plane, elsewhere, "stranger")
    for view in ("status", *VIEWS):
        path = f"/dashboard/v1/{view}" + {"node": "?name=n1", "job": f"?job={site.namespace}/first"}.get(view, "")
        assert [get(port, path, token=token).status for token in (None, "made-up", stranger)] == [401, 401, 403]
        reply = get(port, path, token=neighbour)
        assert reply.status == (404 if view == "job" else 200)
        assert re.findall(rf"first|second|{site.namespace}(?!-other)", reply.text) == []

    def totals():
        summary = json.loads(get(port, "/dashboard/v1/summary", token=neighbour).text)
        return summary["namespaces"], summary["running"], summary["resources"][jobs.GPU]["used"]

    site.until(lambda: totals() == ([elsewhere], 0, 4), totals)

    with tab(browser, f"https://127.0.0.1:{port}", ignore_https_errors=True) as page:

        def sign_in(token, text):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("#app")).to_contain_text(text)

        page.goto("/")
        sign_in("made-up", "That token was not accepted")
        sign_in(stranger, "cannot list pods in any namespace")
        sign_in(neighbour, f"You see the namespace {elsewhere}.")
        for view in ("overview", "queues", "waiting", "plan", "timeline", "map"):
            page.goto(f"/#{view}?node=n1")
            shown(page, view)
            assert re.findall(rf"/first|/second|{site.namespace}(?!-other)", page.content()) == []
        expect(page.locator(".holds")).to_contain_text("2 nodes reserved for work in another namespace")
        page.get_by_role("button", name="Sign out").click()
        page.goto("/#waiting")
        sign_in(owner, f"behind {site.namespace}/first")
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        site.create(jobs.job("third", 2))
        expect(page.get_by_role("rowheader")).to_have_text([re.compile("/second"), re.compile("/third")])
        expect(page.locator("details[open] summary")).to_be_focused()
        site.finish("first")
        expect(page.get_by_role("rowheader")).to_have_text([re.compile("/third")])
        expect(page.locator("summary")).to_be_focused()

        for number in range(55):
            site.plane.api("POST", site.path("Pod"), jobs.pod(f"wide-{number}", 5, {"gone": str(number > 10)}))
        page.get_by_role("button", name="Next").click()
        expect(page.locator(".pager span")).to_have_text("51\u201356 of 56")
        site.plane.api("DELETE", f"{site.path('Pod')}?labelSelector=gone%3DTrue")
        expect(page.get_by_role("rowheader")).to_have_count(12)
        with frozen(site.scheduler.process):
            expect(page.get_by_role("alert")).to_contain_text("bayplan does not answer", timeout=SOON)
        expect(page.get_by_role("alert")).to_have_count(0)
        for state in ("Paused", "Live"):
            page.keyboard.press("p")
            expect(page.locator(".state b")).to_have_text(state)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        site.scheduler.stop()
        sign_in(owner, "bayplan does not answer")
    assert owner not in site.scheduler.output


def test_own_metrics_and_all_that_the_alerts_and_panels_name(site, port):
    def samples():
        families = text_string_to_metric_families(get(site.metrics, "/metrics", tls=False).text)
        return [sample for family in families for sample in family.samples]

    def reading(name, **labels):
        found = (each for each in samples() if each.name == name and labels.items() <= each.labels.items())
        return sum(each.value for each in found)

    def held():
        return reading("bayplan_holds"), reading("bayplan_held_nodes"), reading("bayplan_held_resources", **gpus)

    gpus = {"resource": jobs.GPU}
    site.until(lambda: reading("bayplan_time_to_bind_seconds_count") == 1)
    site.until_equal(held, (1, 2, 4))
    assert reading("bayplan_available_gpus") == 0
    assert reading("bayplan_cycle_duration_seconds_count") > 0
    site.until(lambda: reading("bayplan_longest_wait_seconds", cluster_queue="team") > 0)

    rejected = {"phase": "Failed", "reason": "TopologyAffinityError"}
    site.patch("Pod", site.pods("first")[0]["metadata"]["name"], status=rejected)
    site.until(lambda: reading("bayplan_kubelet_rejections_total", reason="TopologyAffinityError") == 1)
    site.patch_workload("first", spec={"active": False})
    site.until(lambda: reading("kueue_evicted_workloads_total"))

    json.loads(panels := (DEPLOY / "grafana.json").read_text())
    named = set(re.findall(r"\b(?:bayplan|kueue)_\w+", panels + (DEPLOY / "alerts.yaml").read_text()))
    assert "bayplan_leader" in named
    site.until_equal(lambda: named - {sample.name for sample in samples()}, set())


def test_an_open_page_lives_through_a_lost_node_a_hung_api_server_and_a_failover(site, second, browser):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue())
    ports = [free_port(), free_port()]
    for replica, port, line in zip((second, site.scheduler), ports, ("loaded the cluster", "standing by"), strict=True):
        election = {"leaseDuration": "600s", "renewDeadline": "500s", "retryPeriod": "200s"}
        replica.start(
            jobs.settings(dashboardAddress=f"127.0.0.1:{port}"), jobs.kueue_configuration(leaderElection=election)
        )
        replica.wait_for_log(line)
        replica.wait_for_log("serving the dashboard")

    def probes():
        return [
            each for each in second.proxy.requests if (each.path, each.query) == ("/api/v1/namespaces", {"limit": "1"})
        ]

    unwatched = len(probes())
    with tab(browser, f"http://127.0.0.1:{ports[0]}", viewport=PHONE) as page:
        state, warning, tile = page.locator(".state b"), page.get_by_role("alert"), page.locator(".tile").first
        page.goto("/#map")
        expect(tile).to_contain_text("8 of 8 usable now")
        site.until(lambda: len(probes()) > unwatched)

        # Only n2 has ever had a heartbeat, so only it can miss one.
        site.patch("Node", "n2", status={"conditions": [{"type": "Ready", "status": "True"}]})
        timers = "--node-monitor-period=200ms", "--node-monitor-grace-period=1s", "--node-startup-grace-period=1h"
        program = site.plane.bin / "kube-controller-manager", f"--kubeconfig={site.plane.kubeconfig}", "--secure-port=0"
        site.plane.spawn("nodes", *program, "--leader-elect=false", "--controllers=node-lifecycle-controller", *timers)
        try:
            expect(page.locator(".machine.off")).to_have_text([re.compile("^n2.*Not ready$")])
        finally:
            site.plane.stop("nodes")
        expect(tile).to_contain_text("4 of 8 usable now")

        page.set_viewport_size({"width": 390, "height": 300})
        page.locator(".machine").last.scroll_into_view_if_needed()
        with frozen(site.plane.processes["apiserver"]):
            expect(warning).to_contain_text("The API server does not answer bayplan.", timeout=SOON)
            expect(warning).to_be_in_viewport(ratio=1)
            expect(state).to_have_text("Stale")
        expect(state).to_have_text("Live")

        with frozen(second.process):
            expect(warning).to_contain_text("bayplan does not answer. This is how things were at", timeout=SOON)
            # As a Service would, send new requests to the other replica.
            old, new = (f":{port}/" for port in ports)
            page.route("**/v1/*", lambda route: route.continue_(url=route.request.url.replace(old, new)))
            expect(warning).to_contain_text("this replica is a standby")
            expect(tile).to_contain_text("4 of 8 usable now")
        second.process.terminate()
        site.create(jobs.job("late", gpus=3))
        expect(tile).to_contain_text("1 of 8 usable now")
        expect(warning).to_have_count(0)
        page.unroute_all(behavior="ignoreErrors")
