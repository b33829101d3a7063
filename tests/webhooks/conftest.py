import json

import pytest

from tests.live.site import Site
from tests.support import jobs
from tests.support.controlplane import ApiError, ControlPlane, free_port
from tests.support.kubelets import Kubelets
from tests.support.proxy import Proxy
from tests.support.scheduler import bayplan


class HookedSite(Site):
    """A site whose API server calls the webhooks at `port`."""

    port = None

    def start(self, **configuration):
        self.scheduler.start(
            jobs.kueue_configuration(webhook={"host": "127.0.0.1", "port": self.port}, **configuration)
        )
        self.until_answering()

    def until_answering(self):
        def answers():
            try:
                return self.attempt(jobs.job("probe", suspend=False))["spec"]["suspend"]
            except ApiError:
                return False

        self.until(answers)

    def attempt(self, body):
        """The object as it would be stored."""
        return self.plane.api("POST", self.path(body["kind"]) + "?dryRun=All", body)


@pytest.fixture(scope="package")
def hooked_cluster(tmp_path_factory):
    port, config = free_port(), tmp_path_factory.mktemp("hooks") / "config.yaml"
    config.write_text(json.dumps(jobs.kueue_configuration(leaderElection={})))
    with ControlPlane() as plane:
        plane.install_crds(bayplan("manifests", "--webhook-url", f"https://127.0.0.1:{port}", "--config", config))
        plane.start_controller_manager()
        yield plane, port


@pytest.fixture
def site(hooked_cluster, tmp_path):
    plane, port = hooked_cluster
    with Kubelets(plane) as kubelets, Proxy(plane) as proxy:
        site = HookedSite(plane, kubelets, proxy, tmp_path)
        site.port = port
        try:
            yield site
            assert not site.violations
        finally:
            site.scheduler.stop()
            site.clear()
