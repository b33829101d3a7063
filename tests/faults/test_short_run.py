from tests.faults.faults import FAULTS
from tests.faults.suite import run


def test_each_kind_of_fault_hits_once_and_breaks_no_promise(tmp_path):
    outcome = run(1, len(FAULTS), tmp_path, lease_seconds=4)
    assert outcome.faults == dict.fromkeys(FAULTS, 1)
    assert outcome.judged["admissions"] and outcome.judged["bindings"]
