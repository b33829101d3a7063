"""The timeline, the plan and a job's page, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import LAPTOP, PHONE, shown, tab
from tests.support.dashboard import example, served, stopped
from tests.support.dashboard_runs import LONG, overlapping_labels, played
from tests.support.scenes import flavor


@pytest.fixture(scope="module")
def eventful(browser):
    with served(played().simulation.controller) as origin, tab(browser, origin) as page:
        yield page


@pytest.fixture
def page(eventful):
    """One tab serves all tests, since opening one costs more than most of them."""
    eventful.set_viewport_size(LAPTOP)
    return eventful


def visit(page, address):
    page.goto(f"/#{address}")
    shown(page, address.partition("?")[0])


def lane(page, name, state=""):
    return page.locator(f"a.lane{state and '.is-'}{state}", has=page.get_by_text(name, exact=True))


def colour(locator):
    return locator.evaluate("(each) => getComputedStyle(each).background")


def test_the_example_s_timeline_and_its_largest_waiting_job(browser):
    with served(example()) as origin, tab(browser, origin) as page:
        for address, text in {
            "timeline?search=nosuch": "No start matches.",
            "timeline?search=tokenize&seconds=600": "1 start matches, but none in this window. Show all",
            "timeline?seconds=600": "18 starts in all, but none in this window. Show all",
        }.items():
            visit(page, address)
            expect(page.locator("main .empty")).to_have_text(text)
            expect(page.locator("a.lane")).to_have_count(0)
        page.get_by_role("link", name="Show all").click()
        expect(lane(page, "render-synthetic", "planned")).to_contain_text("has waited 2h 45m")

        lane(page, "pretrain-13b").click()
        expect(page.locator(".remedies li")).to_have_text(
            [
                "free or add quota for 20 GPUs in flavor a100",
                "free another 4 GPUs on a100-1",
                "free another 32 CPUs on a100-2",
            ]
        )
        expect(page.locator(".rivals a")).to_have_text(["language/finetune-7b", "language/prompt-sweep"])
        expect(page.locator(".hosts a")).to_have_text(["a100-1", "a100-5", "a100-6"])
        page.get_by_role("link", name="In the plan").click()
        expect(page.locator(".lane.node .name")).to_have_text(["a100-1", "a100-5, a100-6"])


def test_an_empty_cluster_says_so(browser):
    with served(stopped([flavor()], None)) as origin, tab(browser, origin) as page:
        for address, text in {
            "timeline": "Nothing has started, and no start is planned.",
            "plan": "There are no nodes.",
            "job?job=ml/none": "No job ml/none waits or runs",
        }.items():
            visit(page, address)
            expect(page.locator("main .empty")).to_contain_text(text)


TOLD = {
    "done": ("ended", "Ended .* ran 50m$"),
    "crashes": ("failed", "Failed .* ran 5m$"),
    "deleted": ("stopped", "Stopped .* ran 20m, deleted$"),
    "overruns": ("stopped", "Stopped .* ran 10m, reached its limit$"),
    "endless": ("running", "Running .* no time limit"),
    "victim": ("planned", "Planned starts in 10m at 01:10 · has waited 20m"),
    "hopeful": ("planned", "Estimated may start in 11m, between 01:00 and 01:40"),
    f"{LONG}2": ("planned", "Planned starts in 3d on 4 Jan at 01:00"),
}


def test_each_run_on_the_timeline_says_and_shows_what_it_is(page):
    visit(page, "timeline")
    for name, (state, text) in TOLD.items():
        expect(lane(page, name, state)).to_have_text(re.compile(text.replace("$", r"\s*$")))
    bars = {"done": "ended", "crashes": "failed", "deleted": "stopped", "urgent": "limit", "endless": "endless"}
    bars |= {"next": "planned", "hopeful": "planned"}
    assert len({colour(lane(page, name).locator(f"i.{kind}")) for name, kind in bars.items()}) == len(bars)
    expect(lane(page, "endless").locator("i.limit")).to_have_count(0)
    expect(lane(page, f"{LONG}2").locator(".later")).to_have_text("4 Jan 01:00 →")

    page.locator("#search").fill("job/deleted ")
    expect(page.locator("a.lane .who")).to_have_text(["ml/deleted"])
    lane(page, "deleted").click()
    expect(page.locator(".events li")).to_contain_text(["Submitted", "Started in ml", "Stopped after 20m: deleted"])


def test_a_bad_or_late_page_of_the_timeline(page):
    visit(page, "timeline?offset=abc")
    expect(page.locator("main")).to_contain_text("offset must be a whole number")
    expect(page.locator(".state b")).to_have_text("Snapshot")
    for view, row in (("timeline", "a.is-failed"), ("plan", ".lane.node >> nth=0")):
        page.goto(f"/#{view}?offset=90")
        expect(page).to_have_url(re.compile(f"#{view}$"))
        expect(page.locator(row)).to_be_visible()


def test_the_plan_sets_estimates_apart_and_leads_to_jobs_and_nodes(page):
    visit(page, "plan?seconds=7200")
    firm = page.get_by_role("link", name="ml/urgent: 8 GPU, time limit in 10m at 01:10")
    held = page.get_by_role("link", name="ml/victim: 8 GPU, reserved, starts in 10m at 01:10, until 02:30")
    guess = page.get_by_role("link", name="ml/endless: 8 GPU, no time limit, estimated to end in 11m")
    assert ["gradient" in colour(each) for each in (firm, held, guess)] == [False, False, True]
    track, before, after = (each.bounding_box() for each in (page.locator(".node .track").first, firm, held))
    assert [round(120 * box["width"] / track["width"]) for box in (before, after)] == [10, 80]
    assert (after["x"], after["y"]) == pytest.approx((before["x"] + before["width"], before["y"]), abs=1)
    expect(page.locator(".node", has=page.locator(".maintenance, .for-queue, .closed")).locator(".name")).to_have_text(
        ["ends", "lent", "off"]
    )

    held.click()
    expect(page.locator(".events li").last).to_contain_text("Stopped after 40m: preempted for ml/urgent")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_role("complementary", name="Node contested")).to_be_visible()


def test_a_failed_job_s_message_stays_text(page):
    visit(page, "job?job=ml/crashes")
    expect(page.locator(".events small")).to_have_text("It crashed <b>twice")


def test_long_names_are_whole_and_nothing_is_wider_than_a_phone_or_overlaps(page):
    page.set_viewport_size(PHONE)
    for address in ("timeline", "timeline?seconds=604800", "plan", "plan?seconds=259200", f"job?job=ml/{LONG}2"):
        visit(page, address)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], address
        assert overlapping_labels(page) == [], address
    expect(page.get_by_text("in 3d on 4 Jan at 01:00")).to_be_in_viewport()

    visit(page, "timeline")
    for name in (f"{LONG}1", f"{LONG}2"):
        box = page.get_by_text(name, exact=True).bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"] and box["height"] > 20  # on more than one line, and uncut
    for width in (320, 560, 730, 980, 1300):
        page.set_viewport_size({"width": width, "height": 800})
        assert overlapping_labels(page) == [], width
