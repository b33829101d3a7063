import uuid

import pytest

from bayplan.kube import client, discovery, errors, reflector
from tests.support.proxy import Proxy


@pytest.fixture
def proxy(control_plane):
    with Proxy(control_plane) as proxy:
        yield proxy


@pytest.fixture
def namespace(control_plane):
    """A namespace for one test's ConfigMaps."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    control_plane.api("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    yield name
    control_plane.api("DELETE", f"/api/v1/namespaces/{name}/configmaps")
    # No namespace controller runs here to lift the finalizer.
    terminating = control_plane.api("DELETE", f"/api/v1/namespaces/{name}")
    control_plane.api("PUT", f"/api/v1/namespaces/{name}/finalize", terminating | {"spec": {"finalizers": []}})


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    def brief(failures, retry_after=0):
        return retry_after + errors.backoff(failures) / 50

    monkeypatch.setattr(client, "backoff", brief)
    monkeypatch.setattr(client, "RELOAD_PAUSE_SECONDS", 0)
    monkeypatch.setattr(reflector, "backoff", brief)
    monkeypatch.setattr(discovery, "POLL_SECONDS", 0.1)
