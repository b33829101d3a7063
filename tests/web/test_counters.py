import json

from bayplan.frontends.kueue.workloads import read_workload
from bayplan.model.settings import Settings
from bayplan.objects.times import spell_time
from bayplan.sim.simulation import Simulation
from bayplan.web.counters import Counters
from tests.support.jobs import workload
from tests.support.scenes import flavor, queue, scenario


def stored(*, holds_quota, recovering=None, **since):
    """`since` gives the second from which each condition has held."""
    body = workload("w")
    body["metadata"] |= {"namespace": "default", "creationTimestamp": spell_time(0)}
    body["spec"]["priorityClassRef"] = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "gold"}
    conditions = [
        {"type": kind, "status": "True", "reason": "AdmissionCheck", "lastTransitionTime": spell_time(at * 1000)}
        for kind, at in since.items()
    ]
    if recovering:
        lost = {"status": "False", "reason": "WaitForRecovery", "lastTransitionTime": spell_time(recovering * 1000)}
        conditions.append({"type": "PodsReady"} | lost)
    admission = {"admission": {"clusterQueue": "team", "podSetAssignments": [{"name": "main"}]}} if holds_quota else {}
    return read_workload(json.dumps(body | {"status": {"conditions": conditions, **admission}}).encode())


def test_each_wait_in_a_life_with_a_check_an_eviction_and_a_second_turn():
    simulation = Simulation(scenario([flavor(), *queue()]), Settings())
    simulation.run(None)
    counters = Counters(simulation.controller, "standalone")
    running = {"QuotaReserved": 10, "Admitted": 30, "PodsReady": 70}
    life = {
        0: stored(holds_quota=False),
        10: stored(holds_quota=True, QuotaReserved=10),
        30: stored(holds_quota=True, QuotaReserved=10, Admitted=30),
        70: stored(holds_quota=True, **running),
        71: stored(holds_quota=True, **running),
        80: stored(holds_quota=True, QuotaReserved=10, Admitted=30, recovering=80),
        87: stored(holds_quota=True, **running),
        100: stored(holds_quota=True, **running, Evicted=100),
        105: stored(holds_quota=False, Evicted=100, Requeued=105),
        107: stored(holds_quota=True, Requeued=105, QuotaReserved=107),
        110: stored(holds_quota=True, Requeued=105, QuotaReserved=107, Admitted=110),
        150: stored(holds_quota=True, Requeued=105, QuotaReserved=107, Admitted=110, Finished=150),
    }
    old = None
    for second, new in life.items():
        counters.changed(old, new, second * 1000)
        old = new
    samples = [each for family in counters.collect() for each in family.samples if "cluster_queue" in each.labels]
    assert {each.name: each.value for each in samples if each.name.endswith(("_sum", "_total"))} == {
        "kueue_quota_reserved_workloads_total": 2,
        "kueue_admitted_workloads_total": 2,
        "kueue_finished_workloads_total": 1,
        "kueue_evicted_workloads_total": 1,
        "kueue_quota_reserved_wait_time_seconds_sum": 12,
        "kueue_admission_wait_time_seconds_sum": 35,
        "kueue_admission_checks_wait_time_seconds_sum": 23,
        "kueue_workload_recovery_wait_time_seconds_sum": 7,
        "kueue_execution_time_seconds_sum": 40,
        "kueue_ready_wait_time_seconds_sum": 70,
        "kueue_admitted_until_ready_wait_time_seconds_sum": 40,
        "kueue_pods_ready_to_evicted_time_seconds_sum": 30,
        "kueue_workload_eviction_latency_seconds_sum": 5,
    }
    assert next(each.labels for each in samples if each.name == "kueue_evicted_workloads_total") == {
        "cluster_queue": "team",
        "reason": "AdmissionCheck",
        "underlying_cause": "",
        "priority_class": "gold",
        "replica_role": "standalone",
    }
