"""The dashboard on a simulation, in a real browser."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from bayplan.sandbox.contents import Contents
from tests.support import claims, scenes, yunikorn
from tests.support.bookings import reservation
from tests.support.browser import PHONE, shown, tab
from tests.support.dashboard import AT, ask, campus, example, other_front_ends, served, shared_cards, stopped
from tests.support.jobs import local_queue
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
        "plan": "",
        "job": "job=ml/large",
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


@pytest.fixture
def visit(browser):
    """Opens a tab on a scene of the test's own."""
    with ExitStack() as stack:
        yield lambda controller, **options: stack.enter_context(
            tab(browser, stack.enter_context(served(controller)), **options)
        )


def opened(page, address):
    page.goto(f"/#{address}")
    shown(page, address.partition("?")[0])


def test_gpus_on_nodes_that_are_out_of_use_are_not_usable(visit):
    """The sandbox's nodes, each with the taint that GKE gives to GPU nodes."""
    objects = [body for _, body in Contents().objects(16, taint_gpus=True)]
    nodes = {body["metadata"]["name"]: body for body in objects if body["kind"] == "Node"}
    for name, key in (("a100-1", "repair"), ("a100-2", "node.kubernetes.io/not-ready")):
        nodes[name]["spec"]["taints"] = [*nodes[name]["spec"]["taints"], {"key": key, "effect": "NoSchedule"}]
    nodes["l4-1"]["spec"]["unschedulable"] = True
    page = visit(stopped(objects, None))
    for view in ("overview", "map"):
        opened(page, view)
        expect(page.locator(".tile")).to_contain_text(["a100 GPUs80 of 96 usable now", "l4 GPUs12 of 16 usable now"])
    expect(page.locator(".machine.off")).to_have_text(
        [re.compile(each) for each in ("^a100-1.*Tainted$", "^a100-2.*Not ready$", "^l4-1.*Cordoned$")]
    )
    expect(page.locator(".machine.off i.free")).to_have_count(0)
    opened(page, "overview")
    expect(page.locator(".outage")).to_contain_text(["no flavor tolerates repair:NoSchedule", "a100-2", "4 idle GPUs"])
    page.get_by_role("link", name="a100-2").click()
    expect(page.locator(".machine b")).to_have_text(["a100-2"])
    expect(page.get_by_role("complementary", name="Node a100-2")).to_contain_text("Not ready")


def test_the_example_tells_all_that_explain_does(visit):
    page = visit(example())
    page.goto("/")
    expect(page.locator(".waiter").first).to_contain_text(re.compile("vision/render-synthetic.*needs 24 GPUs of quota"))
    opened(page, "waiting?search=pretrain-13b")
    page.locator("summary").click()
    expect(page.locator(".why :is(summary, .deciding li)")).to_contain_text(
        ["24 GPUs of quota", "8 GPUs on", "64 CPUs on"]
    )
    expect(page.locator(".remedies li:visible")).to_have_text(
        [
            "free or add quota for 20 GPUs in flavor a100",
            "free another 4 GPUs on a100-1",
            "free another 32 CPUs on a100-2",
        ]
    )
    expect(page.locator(".also li")).to_contain_text(["2 nodes do not match", "flavor l4"])
    expect(page.locator(".start a:visible")).to_have_text(["language/finetune-7b", "language/prompt-sweep"])


def test_cards_show_their_shares_and_who_holds_them(visit):
    controller = shared_cards()
    page = visit(controller)
    opened(page, "map?node=dra")
    expect(page.locator(".tile")).to_contain_text(["A100 GPUs", "1.75 of 3 usable now"])
    expect(page.locator(".card-list small")).to_have_text(["100% ml/whole", "50% bio/fold", "25% ml/notebook"])
    expect(page.locator(".machine .figures")).to_have_text(["dra1.75/2", "hami0.25/3", "mig0.5/1"])
    for label in ("gpu-0: 50% in use", "hami-0: 25% in use; hami-1: 0% in use; hami-2: 0% in use, out of use"):
        expect(page.get_by_role("img", name=label, exact=True)).to_be_visible()
    opened(page, "waiting")
    expect(page.locator("td.asks")).to_contain_text(["1.5 GPU, 6 pods"])
    holders = [card["holders"] for card in ask(controller, "node", "bio", name="dra")["cards"]]
    assert [[each["job"] for each in card] for card in holders] == [[None], [None, "bio/fold"]]


def test_other_claimed_devices_are_counted_by_driver_and_listed_with_their_jobs(visit):
    def of_driver(name, node, found, **spec):
        return claims.devices(node, found, driver=f"{name}.example.com", **spec) | {"metadata": {"name": name}}

    wanted = [claims.asking(count, deviceClassName=name) | {"name": name} for name, count in (("nic", 2), ("disk", 1))]
    broken = claims.device("eth3", taints=[{"key": "down", "effect": "NoSchedule"}])
    objects = [
        *(scenes.flavor(), *scenes.queue(), scenes.node("n1"), scenes.node("n2"), claims.claim_template("io", *wanted)),
        *(claims.device_class(name, f"{name}.example.com") for name in ("nic", "disk")),
        of_driver("nic", "n1", [*(claims.device(f"eth{n}") for n in range(3)), broken]),
        of_driver("disk", "fabric", [claims.device(f"nvme{n}") for n in range(9)], nodeName="", allNodes=True),
        scenes.pod("train", resourceClaims=claims.claiming("io")),
    ]
    page = visit(stopped(objects, 10))
    opened(page, "map?node=n1")
    expect(page.locator(".machine .devices")).to_have_text(["disk.example.com1/1", "nic.example.com2/4"])
    expect(page.locator("main")).not_to_contain_text("deviceclass")
    pips = page.locator(".machine .devices").last
    assert [pips.locator(f"i.{state}").count() for state in ("used", "free", "off")] == [2, 1, 1]
    expect(page.locator(".driver li")).to_have_text(
        [re.compile(f"^{name} 100%100% default/train$") for name in ("nvme0", "eth0", "eth1")]
    )


def test_volcano_s_queues_and_jobs_and_pod_groups(visit):
    page = visit(other_front_ends())
    opened(page, "waiting")
    expect(page.get_by_role("rowheader")).to_have_text(["default/gangPodGroup", "default/secondJob"])
    opened(page, "queues")
    expect(page.locator(".over")).to_have_text(["4 borrowed"])
    page.get_by_role("link", name="a.b").click()
    expect(page.locator(".waiting tbody tr")).to_contain_text(["queue lab has 0 left under its maximum"])


TWINS = [f"{'x' * 61}-{end}" for end in "ab"]


@pytest.fixture(scope="module")
def crowd():
    """Two queues borrow from a third. A job waits in each of three LocalQueues, for a start three days away."""
    objects = [scenes.flavor(), *(scenes.node(name, 1) for name in (*TWINS, *(f"n{number}" for number in range(40))))]
    for name, gpus in (("team", 10), ("guest", 20), (TWINS[0], 12)):
        objects += scenes.queue(name, gpus, cohortName="lab")
    objects += [scenes.job("wall", 1, 17, limit=260_000), scenes.job("fence", 1, 25, queue="guest", limit=260_000)]
    for name, job in (("one", "blocker"), ("two", "blocker2"), ("three", "other")):
        objects += [local_queue(name, "team"), scenes.job(job, queue=name, at=1, limit=60)]
    objects += [scenes.job(name, queue="guest", at=2, limit=60) for name in TWINS]
    with served(stopped(objects, 10)) as origin:
        yield origin


def test_queues_lenders_and_local_queues(browser, crowd):
    with tab(browser, crowd) as page:
        opened(page, "queues")
        expect(page.locator(".over")).to_have_text(["5 borrowed", "7 borrowed"])
        expect(page.locator("tbody.ClusterQueue", has_text=TWINS[0]).locator("span.lent")).to_have_text("12 lent")
        expect(page.get_by_role("img", name="0 used of 12, 12 lent")).to_be_visible()
        page.get_by_role("link", name="default/one").click()
        expect(page.locator(".waiting tbody tr")).to_have_text(
            [re.compile("^default/blockerJob.*in teamLocalQueue one.*in 3d on 4 Jan at 00:13")]
        )


SEARCHES = {
    "waiting": (
        ".waiting tbody th a",
        {" OTHER ": ["default/other"], "job/blocker": ["default/blocker"], "pod/other": []},
    ),
    "queues": (".queues tbody a", {"two ": ["team", "default/two"], "cq/guest": ["guest"]}),
    "map": (".machine b", {"n39 ": ["n39"], "node/n3": ["n3"]}),
}


def test_search_has_one_rule_and_links_are_exact(browser, crowd):
    with tab(browser, crowd) as page:
        for view, (rows, cases) in SEARCHES.items():
            opened(page, view)
            for text, expected in cases.items():
                page.locator("#search").fill(text)
                shown(page, view)
                expect(page.locator(rows)).to_have_text(expected)
        opened(page, "waiting?job=default/blocker")
        page.get_by_role("link", name="default/blocker", exact=True).last.click()
        shown(page, "job")
        expect(page.locator("main")).to_contain_text("default/blocker")
        expect(page.locator("main")).not_to_contain_text("blocker2")


CUT_OFF = """() => [...document.querySelectorAll("header, header nav, main, main *")]
  .filter((each) => each.checkVisibility() && !each.matches("select, option"))
  .filter((each) => each.getBoundingClientRect().right > innerWidth
    || each.scrollWidth > each.clientWidth + 1 && each.clientWidth)
  .map((each) => each.outerHTML.slice(0, 100))"""


def test_on_a_phone_nothing_is_cut_off_and_long_names_are_whole(browser, crowd):
    with tab(browser, crowd, viewport=PHONE) as page:
        for address in ("overview", "queues", "waiting", f"waiting?queue={TWINS[0]}", f"map?node={TWINS[0]}", "map"):
            opened(page, address)
            assert page.evaluate(CUT_OFF) == [], address
            expect(page.locator("main")).to_contain_text(TWINS[0])
        page.get_by_role("link", name="n39:").click()
        expect(page.get_by_role("heading", name="n39")).to_be_in_viewport(ratio=1)
        assert page.evaluate("scrollY") > PHONE["height"]
        opened(page, "waiting")
        assert all(page.locator(each).first.bounding_box()["width"] > 300 for each in ("td.reason", "td.start"))


ADDRESSES = {
    "timeline?offset=abc": "offset must be a whole number from 0 to",
    "queues?offset=-1": "offset must be a whole number from 0 to",
    "waiting?order=sideways": "order must be position or wait",
    "nowhere": "there is no view nowhere",
}


def test_a_bad_address_gets_a_plain_message(page):
    for address, message in ADDRESSES.items():
        page.goto(f"/#{address}")
        expect(page.get_by_role("alert")).to_contain_text(f"This address cannot be shown: {message}")
        expect(page.locator(".state b")).to_have_text("Snapshot")
    page.get_by_role("link", name="Start again").click()
    shown(page, "overview")
