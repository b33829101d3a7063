"""Kueue, and controllers built on its library, clear a Workload's fields by leaving them out of an apply."""

import pytest

from bayplan.objects.merging import merged
from tests.support import jobs
from tests.support.kueue import admit_by_put, apply_status, owners_of, true_condition
from tests.support.scheduler import condition, holds

RELEASED = {"conditions": [true_condition("QuotaReserved") | {"status": "False", "reason": "Pending"}]}


@pytest.mark.parametrize("admitted_by", ["this release", "the last release"])
def test_an_apply_as_kueue_frees_the_quota(site, admitted_by):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(gpus=4), jobs.workload("first"))
    path = site.path("Workload", "first")
    if admitted_by == "the last release":
        admit_by_put(site.plane, path, 4)
        assert owners_of(site.get("Workload", "first"), "admission") == {"bayplan"}
    site.scheduler.start()
    site.until_equal(lambda: owners_of(site.get("Workload", "first"), "admission"), {"kueue-admission"})
    site.create(merged(jobs.workload("next"), {"spec": {"priority": 1}}))
    site.until(lambda: condition(site.get("Workload", "next"), "QuotaReserved").get("status") == "False")

    released = apply_status(site.plane, path, "kueue-admission", RELEASED)

    assert "admission" not in released["status"]
    assert not holds(released, "Admitted")
    site.until(lambda: holds(site.get("Workload", "next"), "Admitted"))


def test_each_field_has_the_owner_that_it_has_under_kueue(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    site.scheduler.start()
    site.until_running("train", 2)
    path = site.path("Workload", site.workload("train")["metadata"]["name"])
    apply_status(site.plane, path, "auditor", {"conditions": [true_condition("Audited")]})
    site.finish("train", 1)
    site.until_equal(lambda: owners_of(site.workload("train"), "reclaimablePods"), {"kueue-reclaimable-pods"})
    site.patch_workload("train", spec={"active": False})
    site.until_waiting("train", "Inactive")

    assert holds(site.workload("train"), "Audited")
    assert site.workload("train")["status"]["reclaimablePods"] == [{"name": "main", "count": 1}]
    assert not condition(apply_status(site.plane, path, "auditor", {}), "Audited")


def test_an_admission_that_another_manager_wrote_is_released(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train", 1))
    site.scheduler.start()
    site.until_running("train", 1)
    workload = site.workload("train")
    # YAML, as which an apply is parsed, has no place for these characters unless they are escaped.
    odd = true_condition("Requeued") | {"message": "a\x7f\x85\u2028b"}
    status = {"admission": workload["status"]["admission"], "conditions": [odd]}
    apply_status(site.plane, site.path("Workload", workload["metadata"]["name"]), "restorer", status)
    site.patch_workload("train", spec={"active": False})
    site.until_waiting("train", "Inactive")
    assert "admission" not in site.workload("train")["status"]
    site.until(lambda: "bayplan" not in owners_of(site.workload("train"), "conditions"))
