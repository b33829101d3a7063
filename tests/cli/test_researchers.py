"""`nodes`, `hold`, `release`, the filters and `--watch`, from files."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from bayplan.cli import session
from bayplan.cli.main import app
from bayplan.frontends.users import USER_INFO
from bayplan.objects.errors import InputError
from tests.cli.test_listings import items, lines, run
from tests.support.bookings import reservation
from tests.support.scenes import GPU, HOST, flavor, job, node, pod, queue


def taint(key):
    return [{"key": key, "effect": "NoSchedule"}]


def by(user, body):
    body["metadata"]["annotations"][USER_INFO] = json.dumps({"user": user})
    return body


LAB = [node("n"), flavor(), *queue(gpus=8), by("ann", job("a", 8)), by("bo", job("b", 8, at=1)), job("c", 8, at=2)]


def test_nodes_says_what_keeps_each_out_of_use():
    pool = flavor(pool="a")
    pool["spec"]["tolerations"] = [{"key": "known", "operator": "Exists"}]
    cluster = [
        *(pool, *queue()),
        node("idle", pool="a", taints=taint("known") + taint("nvidia.com/gpu"), **{"nvidia.com/gpu.product": "H100"}),
        node("down", pool="a", taints=taint("node.kubernetes.io/unreachable")),
        node("shut", pool="a") | {"spec": {"unschedulable": True}},
        node("tainted", pool="a", taints=taint("repair")),
        node("stray"),
        *(node("booked", pool="a"), reservation(0, 999, nodeSelector={HOST: "booked"})),
        *(node("starved", cpus=4, pool="a"), pod("hog", 1, cpus=2, on="starved")),
        *(node("kept", pool="a"), job("wall", 2, on="kept", limit=5000), job("big", 8, at=1, on="kept")),
    ]
    rows = items(cluster, "nodes", "--at", "15m")
    assert {r["name"]: (r["freeGpus"], r["availableGpus"], *(each["code"] for each in r["reasons"])) for r in rows} == {
        "idle": (8, 8),
        "down": (8, 0, "NotReady"),
        "shut": (8, 0, "Cordoned"),
        "tainted": (8, 0, "Taint"),
        "stray": (8, 0, "NoFlavor"),
        "booked": (8, 0, "NodesReserved"),
        "starved": (7, 2, "Stranded"),
        "kept": (6, 0, "RoomHeld"),
    }
    table = lines(cluster, "nodes", "--at", "15m")
    assert table[1:4] == ["H100 1 8 8 8 8", "any 6 48 45 2 2", "nvidia.com/gpu 1 8 8 0 0"]
    assert "starved any 8 7 2 2 511Gi Stranded: 5 GPUs are stranded, with 2 CPUs free" in table
    assert not any(line.startswith("idle") for line in table)


def _tolerating(key):
    return job("user", 1, on="a", tolerations=[{"key": key, "operator": "Exists"} if key else {"operator": "Exists"}])


TAINTS = {
    "on the whole pool, and a job names it": (taint("sku"), taint("sku"), [_tolerating("sku")], [7, 8]),
    "on the whole pool, and no job names it": (taint("sku"), taint("sku"), [_tolerating(None)], [0, 0]),
    "on one node, though a job names it": ([], taint("repair"), [_tolerating("repair")], [7, 0]),
    "only a preference": ([], [{"key": "old", "effect": "PreferNoSchedule"}], [], [8, 8]),
    "a GPU's own, and one that evicts": (taint(GPU), [{"key": GPU, "effect": "NoExecute"}], [], [8, 0]),
}


@pytest.mark.parametrize(("first", "second", "jobs", "available"), TAINTS.values(), ids=TAINTS)
def test_which_taints_keep_gpus_out_of_use(first, second, jobs, available):
    cluster = [flavor(), *queue(), node("a", taints=first), node("b", taints=second), node("cpu", 0), *jobs]
    assert [row["availableGpus"] for row in items(cluster, "nodes", "--at", "1m") if row["gpus"]] == available


@pytest.mark.parametrize(
    ("flags", "names"),
    [("-u bo", "b"), ("-u default", "c"), ("-t running", "a"), ("-t Pending,held", "bc"), ("-u ann -t pending", "")],
)
def test_filters(flags, names):
    assert [each["name"] for each in items(LAB, "jobs", "--at", "1m", *flags.split())] == list(names)


def test_hold_and_release_in_files():
    held = list(yaml.safe_load_all(run(LAB, "hold", "job", "b")))
    rows = items(held, "jobs", "--at", "1m", "-t", "pending,held")
    assert [(row["name"], row["state"], row["positionInClusterQueue"]) for row in rows] == [
        ("c", "Pending", 0),
        ("b", "Held", None),
    ]
    assert "run bayplan release job/b -n default" in run(held, "explain", "job/b")
    assert list(yaml.safe_load_all(run(held, "release", "job/b")))[-2] == LAB[-2]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("jobs --example -t stuck", "'stuck' is none of pending"),
        ("jobs --example --watch", "--watch follows a cluster"),
        ("hold b", "give job/NAME"),
        ("hold job/a -l x=y", "-l takes labels and one KIND"),
        ("hold job/z -f -", "the files have no Job z"),
    ],
)
def test_bad_input(command, said):
    with pytest.raises(InputError, match=said):
        CliRunner().invoke(app, command.split(), input=json.dumps(job("a")), catch_exceptions=False)


def test_a_watch_prints_changes_and_outlasts_a_failure(monkeypatch, capfd):
    monkeypatch.setattr(session.time, "sleep", lambda _: None)
    waiting = [{"state": "Pending", "waitSeconds": seconds} for seconds in (1, 3)]
    answers = iter([*waiting, InputError("no answer"), {"state": "Admitted"}, KeyboardInterrupt()])

    def look():
        if isinstance(answer := next(answers), BaseException):
            raise answer
        return session.Page(answer, (), print)

    with pytest.raises(KeyboardInterrupt):
        session.present(look, "json", watch=True)
    out, err = capfd.readouterr()
    assert list(map(json.loads, out.splitlines())) == [waiting[0], {"state": "Admitted"}]
    assert "no answer; trying again" in err
