import json

import pytest

from tests.live.conftest import _site
from tests.live.site import Site
from tests.support import jobs
from tests.support.controlplane import ControlPlane, free_port
from tests.support.scheduler import bayplan
from tests.support.web import get

MAPS = "/api/v1/namespaces/yunikorn/configmaps"


class Stage:
    """A cluster whose API server calls bayplan's webhooks, and on which bayplan answers to yunikorn."""

    def __init__(self, plane, folder):
        self.plane, self.rest, self.metrics, hooks = plane, free_port(), free_port(), free_port()
        self.configuration = (
            jobs.settings(schedulerNames=["bayplan", "yunikorn"], yunikornAddress=f"127.0.0.1:{self.rest}"),
            jobs.kueue_configuration(
                webhook={"host": "127.0.0.1", "port": hooks}, metrics={"bindAddress": f"127.0.0.1:{self.metrics}"}
            ),
        )
        (file := folder / "config.yaml").write_text("\n---\n".join(map(json.dumps, self.configuration)))
        plane.api("POST", "/api/v1/namespaces", {"metadata": {"name": "yunikorn"}})
        plane.install_crds(bayplan("manifests", "--webhook-url", f"https://127.0.0.1:{hooks}", "--config", file))
        plane.start_controller_manager("job,deployment,replicaset,garbagecollector")

    def configure(self, config_map):
        exists = self.plane.api("GET", MAPS)["items"]
        self.plane.api(*(("PUT", f"{MAPS}/yunikorn-configs") if exists else ("POST", MAPS)), config_map)

    def start(self, site: Site, *configuration):
        loads = site.scheduler.output.count("loaded the cluster")
        site.scheduler.start(*configuration or self.configuration)
        site.until(lambda: site.scheduler.output.count("loaded the cluster") > loads)
        probe = jobs.pod("probe", schedulerName="default-scheduler")
        path = site.path("Pod") + "?dryRun=All"
        site.until(lambda: self.plane.api("POST", path, probe)["spec"]["schedulerName"] == "yunikorn")

    def ask(self, path, **options):
        reply = get(self.rest, f"/ws/v1/{path}", tls=False, **options)
        return json.loads(reply.text) if reply.text.startswith(("{", "[")) else reply.text

    def of_partition(self, path):
        return self.ask(f"partition/default/{path}")


@pytest.fixture(scope="package")
def stage(tmp_path_factory):
    with ControlPlane() as plane:
        yield Stage(plane, tmp_path_factory.mktemp("stage"))


@pytest.fixture
def site(stage, tmp_path):
    with _site(stage.plane, tmp_path) as site:
        yield site
    stage.plane.api("DELETE", MAPS)
