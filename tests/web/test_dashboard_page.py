"""The dashboard on a simulation, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import scenes, yunikorn
from tests.support.bookings import reservation
from tests.support.browser import shown, tab
from tests.support.dashboard import AT, campus, served, stopped
from tests.support.web import get

MARKUP = "<img src=x onerror=alert(1)><b id='made'>\"&amp;"


def hostile():
    """What users write freely: an application's id, and the names of what their pods wait for."""
    gang = yunikorn.task("member", at=1, **yunikorn.gang_marks(timeout=9000, workers=2), task_group_name="workers")
    gang["metadata"]["annotations"]["yunikorn.apache.org/app-id"] = MARKUP
    del gang["metadata"]["labels"]["applicationId"]
    gated = scenes.pod("gated", schedulingGates=[{"name": MARKUP}])
    ahead = yunikorn.task("ahead")
    ahead["spec"]["nodeSelector"] = {"rack": "spare"}
    server = scenes.pod("server", 0, schedulerName="other", nodeName="cpu-9") | {"status": {"phase": "Running"}}
    server["metadata"]["namespace"] = "web"
    return [yunikorn.config(yunikorn.leaf("a", None, 2)), ahead, gang, gated, server]


@pytest.fixture(scope="module")
def origin():
    """With 150 nodes more in one rack, which is too many to draw as machines."""
    spare = [scenes.node(f"cpu-{number}", 0, rack="spare") for number in range(150)]
    spare.append(reservation(9000, 12600, nodeSelector={scenes.HOST: "cpu-7"}, lead="0s"))
    with served(stopped([*campus(), *spare, *hostile()], AT)) as origin:
        yield origin


@pytest.fixture
def page(browser, origin):
    with tab(browser, origin) as page:
        yield page


def test_the_listener_has_a_strict_policy_and_answers_only_as_localhost(page, origin):
    port = int(origin.rpartition(":")[2])
    assert page.goto("/").headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    assert get(port, "/dashboard/v1/summary", tls=False, headers={"Host": "example.test"}).status == 403
    assert [get(port, path, tls=False).status for path in ("/../routes.py", "/dashboard/v1/none")] == [404, 404]


def test_each_view_shows_the_cluster(page):
    page.goto("/#queues")
    expect(page.get_by_role("img", name="6 used of 4, 2 borrowed")).to_be_visible()
    expect(page.locator(".unqueued tbody tr")).to_have_text([re.compile(r"^web\s*1\s*2 CPU · 1Gi$")])
    page.get_by_role("link", name="bio", exact=True).click()
    expect(page.locator(".waiting tbody tr")).to_have_text(
        [re.compile(r"bio/late.*capacity is reserved for ml/large.*in 1h 10m at 01:30")]
    )
    page.get_by_role("link", name="Map").click()
    expect(page.locator(".square")).to_have_count(153)
    expect(page.locator(".holds:not(.dated)")).to_have_text("3 nodes reserved for ml/large, ready in 40m")
    page.get_by_role("link", name="rack-9").click()
    half = page.get_by_role("link", name="n2: 2 of 4 GPU in use, 2 reserved")
    expect(half.locator(".zone")).to_have_text(["NUMA 0", "NUMA 1"])
    assert [half.locator(f"i.{state}").count() for state in ("used", "held")] == [2, 2]
    half.click()
    expect(page.locator(".occupants a.job")).to_have_text(["bio/dock", "ml/large"])
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator("a.is-planned .who")).to_have_text(["ml/large", "bio/late"])
    expect(page.locator("a.is-ended .who")).to_have_text(["ml/done"])


def test_a_reservation_shows_on_the_timeline_and_the_map(page):
    page.goto("/#timeline")
    page.get_by_role("link", name="window: 1 node for maintenance, starts in 2h 10m, ends in 3h 10m").click()
    expect(page.locator(".machine.booked b")).to_have_text(["cpu-7"])
    page.locator(".machine").click()
    expect(page.locator("aside .dated")).to_contain_text("window: 1 node for maintenance")


def test_markup_that_users_wrote_stays_text(page):
    page.goto("/#waiting")
    expect(page.get_by_role("rowheader", name=f"default/{MARKUP}")).to_be_visible()
    expect(page.get_by_text(f"it is gated by {MARKUP}")).to_be_visible()
    page.locator("#search").fill(MARKUP)
    expect(page.locator(".waiting tbody tr")).to_have_count(1)
    expect(page.locator("main img, #made")).to_have_count(0)


TEXTS = {
    "name",
    "namespace",
    "queue",
    "queues",
    "job",
    "message",
    "remedy",
    "flavor",
    "path",
    "domain",
    "behind",
    "policy",
    "model",
    "names",
    "remedies",
    "localQueue",
}


def marked(value, key=""):
    if isinstance(value, dict):
        return {key: marked(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [marked(each, key) for each in value]
    return value + MARKUP if isinstance(value, str) and key in TEXTS else value


def test_markup_in_any_name_or_message_stays_text(page):
    """Kubernetes refuses most such names, so they are put into the answers."""
    page.route("**/dashboard/v1/*", lambda route: route.fulfill(json=marked(route.fetch().json())))
    for view, query in {
        "overview": "",
        "queues": "",
        "waiting": "",
        "map": "domain=rack-9&node=n2",
        "timeline": "",
    }.items():
        page.goto(f"/#{view}?{query}")
        shown(page, view)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, #made")).to_have_count(0)
    page.unroute_all(behavior="ignoreErrors")


def test_the_keyboard_reaches_everything(page):
    press, focused = page.keyboard.press, page.locator(":focus")
    page.goto("/")
    shown(page, "overview")
    press("2")
    shown(page, "queues")
    press("j")
    press("Enter")
    expect(focused).to_have_attribute("aria-expanded", "false")
    expect(page.get_by_role("link", name="bio", exact=True)).to_have_count(0)

    press("3")
    shown(page, "waiting")
    press("/")
    page.keyboard.type("wide")
    expect(page.locator(".waiting tbody tr")).to_have_count(1)
    press("Enter")
    press("Enter")
    expect(page.get_by_text("add a node with 5 GPUs")).to_be_visible()
    press("Escape")
    expect(page.locator(".waiting tbody tr")).to_have_count(5)

    page.goto("/#waiting?offset=3")
    expect(page.locator(".waiting tbody tr")).to_have_count(2)
    press("[")
    expect(page.locator(".waiting tbody tr")).to_have_count(5)

    press("4")
    shown(page, "map")
    for key in ("j", "j", "j", "ArrowRight"):
        press(key)
    expect(focused).to_have_accessible_name(re.compile("^cpu-1:"))
    press("/")
    page.keyboard.type("rack-9")
    expect(page.locator(".machine")).to_have_count(2)
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        press(key)
    expect(page.get_by_role("complementary", name="Node n2")).to_be_visible()
    expect(focused).to_have_accessible_name(re.compile("^n2:"))
    press("Escape")
    expect(page.get_by_role("complementary")).to_have_count(0)

    press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    light, dark = "rgb(244, 245, 248)", "rgb(15, 19, 25)"
    page.goto("/")
    shown(page, "overview")
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)
