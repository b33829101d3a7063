import pytest

from bayplan.objects.times import RUN_FOR, parse_time
from bayplan.sandbox.pods import USUAL_RUN, next_step, run_time

START = "2026-01-01T00:00:00Z"


def pod(*containers, phase="Running", meta=None, **spec):
    listed = [{"name": f"c{index}", "image": "busybox"} | each for index, each in enumerate(containers or [{}])]
    status = {"phase": phase} | ({} if phase == "Pending" else {"startTime": START})
    return {"metadata": meta or {}, "spec": {"restartPolicy": "Never", "containers": listed} | spec, "status": status}


def run_for(text):
    return {"annotations": {RUN_FOR: text}}


def script(text):
    return {"command": ["sh", "-c"], "args": [text]}


SLEEPS = {"command": ["/bin/sleep", "10"]}
RUN_TIMES = {
    "nothing says": (pod({"command": ["python", "train.py"]}), None, USUAL_RUN),
    "a sleep": (pod(SLEEPS), None, 10_000),
    "sleeps in a script add up": (pod(script("echo a; sleep 1.5 && sleep 2m")), None, 121_500),
    "the longest container": (pod(SLEEPS, script("sleep 3"), {}), None, 10_000),
    "an image named sleep": (pod({"image": "host:5000/tests/sleep:v1", "args": ["45s"]}), None, 45_000),
    "a word that only ends in sleep": (pod(script("nosleep 4")), None, USUAL_RUN),
    "an endless sleep": (pod(script("sleep infinity")), None, None),
    "an endless loop": (pod(script("while true; do sleep 1; done")), None, None),
    "pause": (pod({"image": "agnhost:2", "args": ["pause"]}), None, None),
    "a server, which would be restarted": (pod(SLEEPS, restartPolicy="Always"), None, None),
    "the annotation beats the command": (pod(SLEEPS, meta=run_for("2s")), None, 2_000),
    "the Job's beats the pod's": (pod(meta=run_for("2s")), {"metadata": run_for("1m")}, 60_000),
}


@pytest.mark.parametrize(("body", "job", "length"), RUN_TIMES.values(), ids=RUN_TIMES)
def test_how_long_a_pod_runs(body, job, length):
    assert run_time(body, job) == length


def deleted(grace):
    """At the start."""
    return {"deletionTimestamp": f"2026-01-01T00:00:{grace:02}Z", "deletionGracePeriodSeconds": grace}


STEPS = {
    "a bound pod starts": (pod(phase="Pending"), None, 0, "Running"),
    "it waits for its end": (pod(SLEEPS), None, 9, "at 10"),
    "and succeeds": (pod(SLEEPS), None, 10, "Succeeded"),
    "its deadline comes first": (pod(SLEEPS, activeDeadlineSeconds=5), None, 5, "Failed DeadlineExceeded"),
    "it does not fit": (pod(phase="Pending"), "TopologyAffinityError", 0, "Failed TopologyAffinityError"),
    "a bad annotation": (pod(phase="Pending", meta=run_for("soon")), None, 0, "Failed InvalidRunFor"),
    "a deleted pod takes a moment": (pod(meta=deleted(30)), None, 0, "at 2"),
    "but no longer than its grace": (pod(meta=deleted(1)), None, 1, "Failed"),
    "then it is removed": (pod(phase="Failed", meta=deleted(30)), None, 2, "delete"),
    "only a finalizer keeps it": (pod(phase="Failed", meta=deleted(0)), None, 2, "nothing"),
}


@pytest.mark.parametrize(("body", "rejection", "second", "expected"), STEPS.values(), ids=STEPS)
def test_what_a_kubelet_does_next(body, rejection, second, expected):
    plan = next_step(body, None, rejection, parse_time(START) + second * 1000)
    found = f"at {(plan.again_at - parse_time(START)) // 1000}" if plan.again_at else "nothing"
    for write in plan.writes:
        status = write.fields.get("status", {"phase": write.verb})
        found = f"{status['phase']} {status.get('reason', '')}".strip()
    assert found == expected
