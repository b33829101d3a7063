import pytest
from hypothesis import HealthCheck, settings

from bayplan.model.faults import Faults
from tests.support import seeds
from tests.support.controlplane import ControlPlane
from tests.support.injection import Injected

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")

STARTERS = (
    "subprocess.Popen.__init__",
    "bayplan.sandbox.binaries._fetch",
    "tests.support.controlplane.ControlPlane.__init__",
    "tests.support.browser.sync_playwright",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip tests that start a process or are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes about a second or more with no cluster, so --quick leaves it out")
    if config.getoption("quick"):
        seeds.SEEDS = 1
        settings.register_profile("quick", settings.default, max_examples=10)
        settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def quick_starts_no_process(pytestconfig):
    """Under --quick a test is skipped as soon as it, or a fixture, asks for a control plane or any other process."""
    with pytest.MonkeyPatch.context() as patch:
        for starter in STARTERS if pytestconfig.getoption("quick") else ():
            patch.setattr(starter, lambda *_, **__: pytest.skip("starts a process"))
        yield


def pytest_collection_modifyitems(config, items):
    """The slow packages go first, so that all workers end together."""
    if config.getoption("quick"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    slow = ("live", "migrate", "webhooks", "web", "agent", "yunikorn", "numa", "scheduler")
    items.sort(key=lambda item: slow.index(name) if (name := item.path.parent.name) in slow else len(slow))


@pytest.fixture(autouse=True)
def no_fault_is_hidden(monkeypatch):
    """Containment would hide bugs from tests outside the validating mode. Only an injected exception may be met."""
    record, hidden = Faults.record, []

    def noting(self, stage, what, error):
        if not self.strict and not isinstance(error, Injected):
            hidden.append(error)
        record(self, stage, what, error)

    monkeypatch.setattr(Faults, "record", noting)
    yield
    if hidden:
        raise hidden[0]


@pytest.fixture(scope="session")
def control_plane():
    """An API server with no controllers, shared by tests that clean up after themselves."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running on this thread, so it must not outlive the tests that use it."""
    from tests.support.browser import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def fresh_control_plane():
    """An API server for one test alone, which may start controllers on it."""
    with ControlPlane() as plane:
        yield plane
