"""Aiming a fault at one step of the leader's work, and counting what it hit."""

import random
from functools import partial

from tests.faults.rig import is_work
from tests.support.proxy import Rule


class Blow:
    """One injected fault. It counts only if it has hit something by the next rest."""

    def __init__(self, kind, seed):
        self.kind = kind
        self.chance = random.Random(seed)
        self.hits = 0


def _admits(request):
    conditions = request.json.get("status", {}).get("conditions", ())
    true = {each["type"] for each in conditions if each["status"] == "True"}
    return true - {"bayplan.dev/Facts"} == {"QuotaReserved", "Admitted"}


# The steps of an admission and of an eviction, and the chores.
STEPS = {
    "a new Workload": lambda request: request.method == "POST" and request.path.endswith("/workloads"),
    "an admission": lambda request: "/workloads/" in request.path and _admits(request),
    "a Workload's status": lambda request: "/workloads/" in request.path and request.path.endswith("/status"),
    "a Job's patch": lambda request: "/jobs/" in request.path,
    "a binding": lambda request: request.path.endswith("/binding"),
    "a queue's status": lambda request: "queues/" in request.path,
}
ADMITTING = ["a new Workload", "an admission", "a Job's patch", "a binding"]


def schedules(request):
    return is_work(request) and request.succeeded and any(STEPS[step](request) for step in ADMITTING)


def at(rig, step, act, *, stored, times=1):
    """Act on the leader's next writes of this step, before they are sent on or once they are stored.

    `act` takes the replica and the request, runs in the proxy's thread, and gives the proxy's verdict.
    """

    def matches(replica, request):
        if request.at < replica.started_at:  # its sender has ended
            return False
        return is_work(request) and STEPS[step](request) and (request.succeeded or not stored) and hits() < times

    def hits():
        return sum(rule.hits for _, rule in placed)

    def remove():
        for hooks, rule in placed:
            hooks.remove(rule)
        return True

    placed = [
        (each.proxy.after if stored else each.proxy.before, Rule(partial(act, each), partial(matches, each), times))
        for each in rig.replicas
    ]
    for hooks, rule in placed:
        hooks.append(rule)
    rig.until(hits, lambda: "\n".join([f"stalled: nobody wrote {step}", *rig.checker.unsettled()]))
    rig.repair(0 if times == 1 else 3, remove)
