"""The dashboard and bayplan's own metrics, off loopback, on a real API server."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from bayplan.web.dashboard.board import VIEWS
from tests.support import jobs
from tests.support.browser import chromium, tab
from tests.support.controlplane import free_port
from tests.support.tenants import SEEING, account
from tests.support.web import get

DEPLOY = Path(__file__).parents[2] / "deploy"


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


def test_callers_see_only_their_own_and_the_page_follows_the_cluster(site, port):
    elsewhere = f"{site.namespace}-other"
    owner, neighbour = (account(site.plane, each, "viewer", SEEING) for each in (site.namespace, elsewhere))
    stranger = account(site.plane, elsewhere, "stranger")
    for view in VIEWS:
        path = f"/dashboard/v1/{view}" + {"node": "?name=n1", "job": f"?job={site.namespace}/first"}.get(view, "")
        assert [get(port, path, token=token).status for token in (None, "made-up", stranger)] == [401, 401, 403]
        reply = get(port, path, token=neighbour)
        assert reply.status == (404 if view == "job" else 200)
        assert re.findall(rf"first|second|{site.namespace}(?!-other)", reply.text) == []

    def totals():
        summary = json.loads(get(port, "/dashboard/v1/summary", token=neighbour).text)
        return summary["namespaces"], summary["running"], summary["resources"][jobs.GPU]["used"]

    site.until(lambda: totals() == ([elsewhere], 0, 4), totals)

    with chromium() as browser, tab(browser, f"https://127.0.0.1:{port}", ignore_https_errors=True) as page:
        page.goto("/#waiting")
        for token, text in ((stranger, "cannot list pods in any namespace"), (owner, f"behind {site.namespace}/first")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(text)).to_be_visible()
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        site.create(jobs.job("third", 2))
        expect(page.get_by_role("rowheader")).to_have_text([re.compile("/second"), re.compile("/third")])
        expect(page.locator("details[open] summary")).to_be_focused()
        site.finish("first")
        expect(page.get_by_role("rowheader")).to_have_text([re.compile("/third")])
        for state in ("Paused", "Live"):
            page.keyboard.press("p")
            expect(page.locator(".state b")).to_have_text(state)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        site.scheduler.stop()
        page.get_by_label("Token").fill(owner)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("bayplan does not answer")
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
