"""Usage on the dashboard: the answer of `bayplan usage`, for those who may see it."""

import asyncio
import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from bayplan.web.dashboard import usage
from bayplan.web.dashboard.query import Query
from bayplan.web.dashboard.usage import UsageReader
from bayplan.web.viewer import Viewer
from tests.support.browser import PHONE, tab
from tests.support.dashboard import served, stopped
from tests.support.dashboard_runs import overlapping_labels
from tests.support.recorded import History, command, workload
from tests.support.scenes import flavor

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """ml ran 8 GPUs from hour 1 to 4, and bio 4 from hour 2 to 8. Nothing was recorded from hour 5 to 6."""
    made = History(tmp_path_factory.mktemp("usage") / "history.db")
    with closing(made.database):
        made.see(5, workload("train", created=1, started=1, ended=4, user=MARKUP))
        made.see(8, workload("fold", pods=1, started=2, ended=8, queue="bio", namespace="bio"), since=6)
    return made.path


def pages(location, *asked):
    async def read():
        with closing(UsageReader(location)) as reader:
            return [await reader.page(Query(limit=9), viewer, patience=120) for viewer in asked]

    return asyncio.run(read())


def test_a_tenant_gets_the_command_s_numbers_for_its_namespaces_alone(history):
    own, nothing = pages(history, Viewer(frozenset({"ml", "empty"})), Viewer(frozenset()))
    printed = json.loads(command("usage", "--db", history, "-n", "ml", "-o", "json").stdout)
    assert [json.loads(bytes(row)) for row in (*own.items, own.sum)] == [*printed["items"], printed["total"]]
    assert [(row["name"], row["gpuHours"]) for row in printed["items"]] == [("team", 24)]
    assert (nothing.state, nothing.items) == ("failed", [])


def test_a_failure_is_read_once_and_only_those_who_see_everything_get_its_reason(tmp_path, monkeypatch):
    [page] = pages(str(tmp_path / "missing.db"), Viewer())
    assert (page.state, page.message) == (
        "failed",
        f"{tmp_path}/missing.db: there is no such file; `bayplan record` makes one",
    )

    runs = []

    async def refuse(location, question):
        runs.append(question)
        return f"{location}: refused"

    monkeypatch.setattr(usage, "_run_usage", refuse)
    first, second = pages("postgresql://db.example/history", *[Viewer(frozenset({"ml"}))] * 2)
    assert (first, first.message, len(runs)) == (second, "The reason is in bayplan's log.", 1)


def test_a_slow_history_is_read_once_at_a_time_and_given_up(monkeypatch):
    runs = []

    async def hang(location, question):
        runs.append(question.by)
        await asyncio.Event().wait()

    async def read():
        reader = UsageReader("history.db")
        states = [(await reader.page(Query(by=by), Viewer(), patience=0)).state for by in ("user", "queue")]
        return states, await reader.page(Query(by="user"), Viewer(), patience=120)

    monkeypatch.setattr(usage, "_run_usage", hang)
    monkeypatch.setattr(usage, "TIMEOUT", 0.5)
    states, last = asyncio.run(read())
    assert (states[0], runs[0], last.state) == ("reading", "user", "failed")
    assert "choose a shorter period" in last.message


def test_the_page_draws_the_history_or_says_how_to_get_one(browser, history):
    controller = stopped([flavor()], None)
    with served(controller) as origin, tab(browser, origin) as page:
        page.goto("/#usage")
        expect(page.get_by_text("bayplan record --db history.db")).to_be_visible()
    with served(controller, history) as origin, tab(browser, origin, viewport=PHONE) as page:
        page.goto("/#usage?by=user")
        expect(page.get_by_role("rowheader")).to_have_text([MARKUP, "bio"])
        expect(page.locator("tbody tr").first.locator("td")).to_have_text(["1", "24.0", "0", "0s", "0s", "0", "0"])
        expect(page.get_by_role("img", name="GPUs charged: at most 12")).to_be_visible()
        expect(page.get_by_text("The history has 1 gap, of 1h in all.")).to_be_visible()
        expect(page.locator("main img")).to_have_count(0)
        assert (page.evaluate("document.documentElement.scrollWidth"), overlapping_labels(page)) == (390, [])
