import pytest
from hypothesis import HealthCheck, settings

from tests.support.controlplane import ControlPlane

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow packages go first, so that all workers end together."""
    slow = ("live", "migrate", "webhooks", "web", "agent", "yunikorn", "numa", "engine")
    items.sort(key=lambda item: slow.index(name) if (name := item.path.parent.name) in slow else len(slow))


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
