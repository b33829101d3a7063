"""Input past each limit is refused by the command, in a process that could not survive taking it in."""

import json
import subprocess
import sys

import pytest

from bayplan.jobs import pod_marks
from bayplan.objects.limits import LARGEST_FILE, LARGEST_OBJECT
from tests.support import jobs
from tests.support.capped import CAPPED
from tests.support.yunikorn import config, leaf

PROGRAM = """
import contextlib, io, json
from bayplan.cli.main import main

for path in sys.argv[1:]:
    sys.argv = ["bayplan", "explain", "-f", path]
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(said):
        try:
            main()
        except SystemExit as end:
            code = end.code
    print(json.dumps([code, " ".join(said.getvalue().split())]))
"""
HEAD = "apiVersion: v1\nkind: ConfigMap\n"


def listed(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def laughs():
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12))
    return f"{HEAD}a0: &a0 lol\n{''.join(levels)}"


def echoes():
    """Each object stays under its own limit."""
    return "---\n".join([f"{HEAD}a: &a {'x' * 1000}\nb: &b [{'*a, ' * 100}]\nc: [{'*b, ' * 100}]\n"] * 1000)


def two_crowds():
    made = jobs.workload("w")
    made["spec"]["podSets"] = [made["spec"]["podSets"][0] | {"name": name, "count": 60_000} for name in "ab"]
    return listed(made)


def vast_group():
    made = jobs.pod("p", labels={"kueue.x-k8s.io/queue-name": "team", pod_marks.GROUP: "g"})
    made["metadata"]["annotations"] = {pod_marks.TOTAL: str(2**31 - 1), pod_marks.FAST: "true"}
    return listed(jobs.node("n1"), jobs.flavor(), *jobs.queue(), made)


def vast_task_group():
    made = jobs.pod("p", schedulerName="yunikorn")
    groups = [{"name": "all", "minMember": 10**9, "minResource": {"cpu": "1"}}]
    made["metadata"]["annotations"] = {"yunikorn.apache.org/task-groups": json.dumps(groups)}
    return listed(jobs.node("n1"), config(leaf("default")), made)


def deep_queues():
    queue = leaf("q")
    for _ in range(64):
        queue = leaf("q", queues=[queue])
    return listed(config(queue))


CASES = {
    "a file": (None, 2, "larger than the limit of 4096 MiB"),
    "an object": (lambda: listed(jobs.node("n") | {"x": "x" * LARGEST_OBJECT}), 2, "limit of 16 MiB"),
    "nested JSON": (lambda: '{"a":' * 10**6 + "1" + "}" * 10**6, 2, "limit of 200 levels"),
    "nested YAML": (lambda: f"{HEAD}a: {'[' * 10**6}", 2, "nest"),
    "aliases of aliases": (laughs, 2, "limit of 16 MiB"),
    "aliases in many documents": (echoes, 2, "100 times the file's size"),
    "a Job's pods": (lambda: listed(jobs.job("j", 2**31 - 1)), 2, "limit of 100,000 pods"),
    "a gang's pods, over its pod sets": (two_crowds, 0, "it has 120,000 pods; the limit is 100,000"),
    "a pod group": (vast_group, 0, "the limit is 100,000"),
    "task groups": (vast_task_group, 0, "limit of 100,000 members"),
    "cohorts": (lambda: listed(*(jobs.cohort(f"c{n}", parentName=f"c{n + 1}") for n in range(2000))), 2, "64 deep"),
    "YuniKorn's queues": (deep_queues, 2, "limit of 64 levels"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    paths = [folder / f"{number}.yaml" for number in range(len(CASES))]
    for path, (make, _, _) in zip(paths, CASES.values(), strict=True):
        with path.open("w") as file:
            file.write(make()) if make else file.truncate(LARGEST_FILE + 1)  # which takes no room
    done = subprocess.run([sys.executable, "-c", CAPPED + PROGRAM, *paths], capture_output=True, text=True)
    for path in paths:
        path.unlink()
    assert done.returncode == 0, done.stderr[-2000:]
    return dict(zip(CASES, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_past_the_limit(outcomes, case):
    """With 0, the object waits and says why."""
    (_, status, message), (code, said) = CASES[case], outcomes[case]
    assert (code, message in said) == (status, True), said
