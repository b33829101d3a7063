import pytest
from hypothesis import HealthCheck, settings

from bayplan.scheduler.faults import Faults
from tests.support.controlplane import ControlPlane
from tests.support.injection import Injected

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow packages go first, so that all workers end together."""
    slow = ("live", "migrate", "webhooks", "web", "agent", "yunikorn", "numa", "engine")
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


@pytest.fixture
def fresh_control_plane():
    """An API server for one test alone, which may start controllers on it."""
    with ControlPlane() as plane:
        yield plane
