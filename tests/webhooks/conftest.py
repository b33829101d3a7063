import json
from contextlib import contextmanager

import pytest

from bayplan.controllers.routing.lookups import queued_kinds
from bayplan.model.settings import Settings
from tests.live.site import Site
from tests.support import jobs
from tests.support.controlplane import ApiError, ControlPlane, free_port
from tests.support.kubelets import Kubelets
from tests.support.proxy import Proxy
from tests.support.scheduler import bayplan

QUEUED = {(kind.api_version, kind.name): kind for kind in queued_kinds(Settings())}


class HookedSite(Site):
    """A site whose API server calls the webhooks at `port`."""

    port = None

    def start(self, **configuration):
        self.scheduler.start(
            jobs.kueue_configuration(webhook={"host": "127.0.0.1", "port": self.port}, **configuration)
        )
        self.until_answering()
        if "leaderElection" not in configuration:
            self.scheduler.wait_for_log("loaded the cluster")

    def until_answering(self):
        def answers():
            try:
                return self.attempt(jobs.job("probe", suspend=False))["spec"]["suspend"]
            except ApiError:
                return False

        self.until(answers)

    def attempt(self, body):
        """The object as it would be stored."""
        return self.post(body, "?dryRun=All")

    def post(self, body, query=""):
        if kind := QUEUED.get((body["apiVersion"], body["kind"])):
            return self.plane.api("POST", kind.path(self.namespace) + query, body)
        return self.plane.api("POST", self.path(body["kind"]) + query, body)


@pytest.fixture(scope="package")
def hooked_cluster(tmp_path_factory):
    port, config = free_port(), tmp_path_factory.mktemp("hooks") / "config.yaml"
    config.write_text(json.dumps(jobs.kueue_configuration(leaderElection={})))
    with ControlPlane() as plane:
        plane.install_crds(bayplan("manifests", "--webhook-url", f"https://127.0.0.1:{port}", "--config", config))
        plane.start_controller_manager()
        yield plane, port


@contextmanager
def _site(plane, port, folder):
    with Kubelets(plane) as kubelets, Proxy(plane) as proxy:
        site = HookedSite(plane, kubelets, proxy, folder)
        site.port = port
        try:
            yield site
            assert not site.violations
        finally:
            site.scheduler.stop()
            site.clear()


@pytest.fixture
def site(hooked_cluster, tmp_path):
    with _site(*hooked_cluster, tmp_path) as site:
        yield site


@pytest.fixture(scope="class")
def shared_site(hooked_cluster, tmp_path_factory):
    with _site(*hooked_cluster, tmp_path_factory.mktemp("site")) as site:
        yield site
