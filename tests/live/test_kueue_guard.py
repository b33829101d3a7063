import pytest

from tests.support import jobs
from tests.support.controlplane import wait_until
from tests.support.kueue import lease_spec, put

LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/c1f6bfd2.kueue.x-k8s.io"


@pytest.fixture
def lease(site):
    put(site.plane, LEASE, spec=lease_spec(seconds=3600))
    yield lambda spec: site.plane.api("PATCH", LEASE, {"spec": spec})
    site.plane.api("DELETE", LEASE)


def test_nothing_is_written_until_kueues_lease_lapses_nor_once_kueue_is_back(site, lease):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train"))
    site.scheduler.start()
    site.scheduler.wait_for_log("Kueue holds its lease")
    wait_until(lambda: site.proxy.open_watches)
    assert site.proxy.writes == []
    lease(lease_spec(seconds=1))
    site.until_running("train", 1)

    lease(lease_spec("bayplan_other-host_1"))
    site.create(jobs.job("second"))
    site.until_running("second", 1)

    process, site.scheduler.process = site.scheduler.process, None
    lease(lease_spec())
    assert process.wait(120) == 1
    assert "Kueue has taken its lease back" in site.scheduler.output
    assert "Traceback" not in site.scheduler.output


def test_without_the_right_to_read_the_lease_it_warns_and_goes_on(site, lease):
    site.proxy.after.clear()  # the check that nothing is forbidden
    site.proxy.answer(403, when=lambda request: request.path.endswith("/leases"), times=None)
    site.create(jobs.nodes(1), jobs.pod("lone"))
    site.scheduler.start()
    site.until(lambda: site.node_of("lone"))
    assert "may not read Kueue's lease" in site.scheduler.output
