from tests.support import jobs

GPUS = "requests.nvidia.com/gpu"


def test_a_gang_waits_until_its_resource_quota_holds_all_its_pods(site):
    site.create({"kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": {"hard": {GPUS: "12"}}})
    site.patch("ResourceQuota", "cap", status={"hard": {GPUS: "12"}, "used": {GPUS: "0"}})  # as its controller would
    site.create(jobs.nodes(4), jobs.flavor(), jobs.queue(), jobs.job("first", 2), jobs.job("second", 2))
    site.scheduler.start()
    site.until_running("first", 2)
    assert f"needs 8 of {GPUS}" in site.until_waiting("second", "ResourceQuota")
    assert not site.pods("second")
    site.patch("ResourceQuota", "cap", status={"hard": {GPUS: "16"}})
    site.patch("ResourceQuota", "cap", spec={"hard": {GPUS: "16"}})
    site.until_running("second", 2)
