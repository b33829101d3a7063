import pytest

from bayplan.jobs.jobset import JOB_SET
from bayplan.objects import kinds
from bayplan.objects.bodies import reference_to
from tests.support import job_kinds
from tests.support.scheduler import holds
from tests.support.wire import Wire


@pytest.mark.parametrize(("status", "evicted"), [({"failedIndexes": "3"}, False), ({}, True)])
def test_a_job_set_is_not_evicted_for_an_index_that_has_failed_for_good(status, evicted):
    spec = {"suspend": True, "replicatedJobs": [job_kinds.replicated("work", 4)]}
    wire = Wire(job_kinds.manifest(JOB_SET, "j", spec), checked=False)
    wire.run(1)
    (job_set,) = wire.all(JOB_SET)
    job = job_kinds.manifest(kinds.JOB, "j-work-0", job_set["spec"]["replicatedJobs"][0]["template"]["spec"], None)
    job["metadata"]["ownerReferences"] = [reference_to(job_set)]
    wire.create(job | {"status": status})
    wire.make_pods("j-work-0", 3)
    wire.run(5)
    for index in range(3):
        wire.store.patch(kinds.POD, f"ml/j-work-0-{index}", {"status": {"phase": "Running"}})
    wire.run(3600, step=60)
    assert any(write.kind is kinds.WORKLOAD and holds(write.body, "Evicted") for write in wire.writes) is evicted
