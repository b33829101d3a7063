"""The timeline, a job's page and usage in a browser, while a real job controller starts, fails and deletes jobs."""

import re
from contextlib import closing

from playwright.sync_api import expect

from tests.support import jobs
from tests.support.browser import tab
from tests.support.controlplane import free_port
from tests.support.recorded import History, workload


def test_the_timeline_follows_jobs_to_each_kind_of_end(site, browser, tmp_path):
    history, port = History(tmp_path / "history.db"), free_port()
    with closing(history.database):
        history.see(5, workload(started=1, ended=4))
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue())
    site.scheduler.command += ["--db", history.path]
    site.scheduler.start(jobs.settings(dashboardAddress=f"127.0.0.1:{port}"))
    site.create(jobs.job("deleted", limit=3600), jobs.job("orphaned"), jobs.job("crashes", backoffLimit=0))
    for name in ("deleted", "orphaned", "crashes"):
        site.until_running(name, 1)
    site.create(jobs.job("overruns", activeDeadlineSeconds=2))
    site.scheduler.wait_for_log("serving the dashboard")

    with tab(browser, f"http://127.0.0.1:{port}") as page:

        def lane(name):
            return page.locator("a.lane", has=page.get_by_text(name, exact=True))

        page.goto("/#timeline")
        expect(lane("overruns")).to_contain_text("Planned")
        page.keyboard.press("j")
        expect(lane("overruns")).to_be_focused()

        site.fail(site.pods("crashes")[0])
        [orphan] = site.pods("orphaned")
        site.delete("Job", "deleted")
        site.delete("Job", "orphaned", propagationPolicy="Orphan")
        site.delete("Pod", orphan["metadata"]["name"])
        for name, text in {
            "crashes": "Failed",
            "deleted": "Stopped.*, deleted",
            "orphaned": "Stopped.*, deleted",
            "overruns": "Stopped.*reached its limit",
        }.items():
            expect(lane(name)).to_have_text(re.compile(text))
        expect(page.locator("a.lane")).to_have_count(4)
        expect(lane("overruns")).to_be_focused()

        lane("deleted").click()
        expect(page.locator(".events li")).to_contain_text(["Submitted", "Started in team", "deleted"])
        page.get_by_role("link", name="Usage").click()
        expect(page.get_by_role("row", name=re.compile("^team 1 24.0"))).to_be_visible()
