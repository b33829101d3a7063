from contextlib import contextmanager
from pathlib import Path

import pytest

from bayplan.install.rights import installation
from tests.live.site import CONTROLLERS, REPLICAS, Site
from tests.support.controlplane import ControlPlane, write_kubeconfig
from tests.support.kubelets import Kubelets
from tests.support.proxy import Proxy
from tests.support.scheduler import Scheduler, own_crds

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kueue-system/leases/c1f6bfd2.kueue.x-k8s.io"
KUEUE_CRDS = Path(__file__).parents[3] / "shared" / "data" / "kueue-crds"


@contextmanager
def _cluster(crds, *flags):
    with ControlPlane(*flags) as plane:
        if crds:
            plane.install_crds(crds)
        for body in installation():
            if body["kind"] != "CustomResourceDefinition":
                root = "/api/v1" if body["apiVersion"] == "v1" else f"/apis/{body['apiVersion']}"
                scope = f"/namespaces/{body['metadata']['namespace']}" if "namespace" in body["metadata"] else ""
                plane.api("POST", f"{root}{scope}/{body['kind'].lower()}s".replace("policys", "policies"), body)
        plane.start_controller_manager(CONTROLLERS)
        yield plane


@contextmanager
def _site(plane, folder):
    with Kubelets(plane) as kubelets, Proxy(plane) as proxy:
        site = Site(plane, kubelets, proxy, folder)
        try:
            yield site
            site.scheduler.keep_alive()
            assert not site.violations
            assert "cannot make sense of an object" not in site.scheduler.output  # contained even with --validate
        finally:
            site.scheduler.stop()
            site.clear()


@pytest.fixture(scope="package")
def cluster():
    with _cluster(own_crds()) as plane:
        # Reports are written on a timer, among the writes that tests count. test_researchers.py puts them back.
        plane.kubectl("delete", "crd", "queuereports.bayplan.dev", "nodereports.bayplan.dev")
        yield plane


@pytest.fixture
def site(cluster, tmp_path):
    with _site(cluster, tmp_path) as site:
        yield site


@pytest.fixture
def second(site, tmp_path):
    """Another replica, behind a proxy of its own."""
    (folder := tmp_path / "second").mkdir()
    token = site.plane.api("POST", "/api/v1/namespaces/bayplan-system/serviceaccounts/bayplan/token", {"spec": {}})
    with Proxy(site.plane) as proxy:
        access = write_kubeconfig(folder / "kubeconfig", proxy.cluster, {"token": token["status"]["token"]})
        replica = Scheduler(access, folder)
        replica.proxy = proxy
        try:
            yield replica
        finally:
            replica.stop()
            site.scheduler.stop()
            site.plane.api("DELETE", LEASE)
            site.plane.api("DELETE", REPLICAS)


@pytest.fixture
def site_with_kueue_crds(tmp_path):
    if not KUEUE_CRDS.is_dir():
        pytest.skip("Kueue's own CRDs are not at hand")
    crds = "\n---\n".join(path.read_text() for path in sorted(KUEUE_CRDS.glob("*.yaml")))
    with _cluster(crds) as plane, _site(plane, tmp_path) as site:
        yield site


@pytest.fixture(scope="module")
def cluster_with_every_dra_feature():
    gates = ("DeviceTaints", "PartitionableDevices", "ConsumableCapacity", "ExtendedResource")
    flags = f"--feature-gates={','.join(f'DRA{gate}=true' for gate in gates)}", "--runtime-config=api/all=true"
    with _cluster(own_crds(), *flags) as plane:
        yield plane


@pytest.fixture
def site_with_every_dra_feature(cluster_with_every_dra_feature, tmp_path):
    with _site(cluster_with_every_dra_feature, tmp_path) as site:
        yield site


@pytest.fixture
def site_without_crds(tmp_path):
    with _cluster("") as plane, _site(plane, tmp_path) as site:
        yield site
