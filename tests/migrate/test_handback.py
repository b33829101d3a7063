import pytest

from bayplan.migrate.kueue.handback import _restarts, in_whole_units, mismatch

A1, A2, B = ({"name": name, "value": value} for name, value in (("A", "1"), ("A", "2"), ("B", "1")))
AT_LEAST_2 = {"annotations": {"kueue.x-k8s.io/job-min-parallelism": "2"}}


def template(env):
    return {"template": {"spec": {"containers": [{"name": "main", **({"env": env} if env else {})}]}}}


def job(parallelism=4, meta=None, env=(), **spec):
    return {"metadata": meta or {}, "spec": {"parallelism": parallelism, **spec, **template(list(env))}}


def workload(granted=4, env=(), **pod_set):
    status = {"admission": {"podSetAssignments": [{"count": granted}]}}
    return {"spec": {"podSets": [{"count": 4, **pod_set, **template(list(env))}]}, "status": status}


CASES = {
    "the same": (job(), workload(), None),
    "fewer completions than parallelism": (job(9, completions=4), workload(), None),
    "admitted in part": (job(3, AT_LEAST_2), workload(3, minCount=2), None),
    "admitted in part and not shrunk": (job(4, AT_LEAST_2), workload(3, minCount=2), "the number of pods"),
    "a minimum added since": (job(4, AT_LEAST_2), workload(), "the least number of pods"),
    "a limit added since": (
        job(4, {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "9"}}),
        workload(),
        "the time limit",
    ),
    "a variable set twice, and stored once": (job(env=[A1, B, A2]), workload(env=[A2, B]), None),
    "a variable set twice, and stored twice": (job(env=[A1, A2]), workload(env=[A1, A2]), "containers"),
}


@pytest.mark.parametrize(("running", "stored", "difference"), CASES.values(), ids=CASES)
def test_kueues_rule_for_keeping_a_running_job(running, stored, difference):
    assert mismatch(running, stored) == difference


@pytest.mark.parametrize(
    ("count", "charged", "raised"), [(3, "750m", "3"), (4, "1", "4"), (2, "3", "4"), (2, "4", None)]
)
def test_shares_of_cards_are_rounded_up_to_whole_gpus_for_each_pod(count, charged, raised):
    def admitted(gpus):
        grant = {"count": count, "resourceUsage": {"cpu": f"{100 * count}m", "nvidia.com/gpu": gpus}}
        return {"status": {"admission": {"podSetAssignments": [grant]}}}

    assert in_whole_units(admitted(charged)) == (raised and admitted(raised))


def test_a_running_spark_application_is_listed_as_one_that_an_older_kueue_restarts():
    def owned_by(kind, name, **status):
        owner = {"kind": kind, "name": name, "uid": name, "controller": True}
        return {
            "kind": "Workload",
            "metadata": {"name": "w", "namespace": "ml", "ownerReferences": [owner]},
            "status": status,
        }

    admission = {"clusterQueue": "team"}
    workloads = [owned_by(kind, "runs", admission=admission) for kind in ("SparkApplication", "RayService")]
    found = _restarts([*workloads, owned_by("SparkApplication", "waits")], [])
    assert [each.subject for each in found] == ["SparkApplication ml/runs"]
