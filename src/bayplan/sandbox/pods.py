"""What a make-believe kubelet does with one pod. Nothing runs: the pod only says how long it would take."""

import re

from bayplan.checks.objects import Plan, Write
from bayplan.model.clock import HOUR, MINUTE, SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, at, has_ended, leaving
from bayplan.objects.meta import Json
from bayplan.objects.times import RUN_FOR, parse_duration, parse_time, spell_time

USUAL_RUN: Millis = 30 * SECOND
_STOPPING: Millis = 2 * SECOND
_TERMINATED = 128 + 15
_SLEEP = re.compile(r"\bsleep\s+(\d{1,9}(?:\.\d{1,9})?)([smhd]?)\b", re.ASCII)
_ENDLESS = re.compile(r"\bsleep\s+inf|\bwhile\s+(?:true|:)|(?:^|[\s/])pause$")
_UNITS = {"": SECOND, "s": SECOND, "m": MINUTE, "h": HOUR, "d": 24 * HOUR}


def run_time(pod: Json, job: Json | None) -> Millis | None:
    """How long a pod would run; None for ever. Raises ValueError."""
    if pod["spec"].get("restartPolicy", "Always") == "Always":
        return None
    if given := annotation(job, RUN_FOR) or annotation(pod, RUN_FOR):
        return parse_duration(given)
    commands = [_command(container) for container in pod["spec"]["containers"]]
    if any(map(_ENDLESS.search, commands)):
        return None
    sleeps = filter(None, map(_SLEEP.findall, commands))
    lengths = (sum(round(float(number) * _UNITS[unit]) for number, unit in each) for each in sleeps)
    return max(lengths, default=USUAL_RUN)


def _command(container: Json) -> str:
    """With no command, the image is taken to run the program that it is named after."""
    program = re.split("[:@]", container["image"].rpartition("/")[2])[0]
    return " ".join([*(container.get("command") or [program]), *container.get("args", ())])


def next_step(pod: Json, job: Json | None, rejection: str | None, now: Millis) -> Plan:
    """The next status write or deletion, for a pod that is bound to a node that exists."""
    if leaving(pod):
        return _stop(pod, now)
    if has_ended(pod):
        return Plan()
    if rejection:
        return _end(pod, now, 1, reason=rejection, message="Pod was rejected: the node cannot allocate its resources")
    try:
        length = run_time(pod, job)
    except ValueError as error:
        return _end(pod, now, 1, reason="InvalidRunFor", message=f"{RUN_FOR}: {error}")
    if pod["status"]["phase"] == "Pending":
        return _report(pod, in_phase(pod, "Running", now), {"running": {"startedAt": _stamp(now)}})
    started = parse_time(pod["status"].get("startTime") or _stamp(now))
    limit = pod["spec"].get("activeDeadlineSeconds", 0) * SECOND or None
    if not (lengths := [each for each in (length, limit) if each is not None]):
        return Plan()
    if now < (end := started + min(lengths)):
        return Plan(again_at=end)
    if min(lengths) == length:
        return _end(pod, now, 0)
    return _end(pod, now, _TERMINATED, reason="DeadlineExceeded", message="It ran longer than activeDeadlineSeconds")


def in_phase(pod: Json, phase: str, now: Millis) -> Json:
    """The part of a pod's status that follows from its phase."""
    ready, time = str(phase == "Running"), _stamp(now)
    own = {"Initialized": "True", "ContainersReady": ready, "Ready": ready}
    conditions = [each for each in pod["status"].get("conditions", ()) if each["type"] not in own]
    conditions += [{"type": kind, "status": status, "lastTransitionTime": time} for kind, status in own.items()]
    return {"phase": phase, "conditions": conditions, "startTime": pod["status"].get("startTime", time)}


def _stop(pod: Json, now: Millis) -> Plan:
    """A kubelet gives a pod its last phase before it removes it."""
    grace = pod["metadata"].get("deletionGracePeriodSeconds", 0) * SECOND
    if has_ended(pod):
        return Plan([Write("delete", kinds.POD, pod, {"gracePeriodSeconds": 0})] if grace else [])
    stopped = parse_time(pod["metadata"]["deletionTimestamp"]) - grace + min(grace, _STOPPING)
    return Plan(again_at=stopped) if now < stopped else _end(pod, now, _TERMINATED)


def _end(pod: Json, now: Millis, code: int, **why: str) -> Plan:
    status = in_phase(pod, "Failed" if code else "Succeeded", now) | why
    return _report(pod, status, _ended(code, status["startTime"], _stamp(now), why.get("reason")))


def _ended(code: int, started: str, finished: str, reason: str | None = None) -> Json:
    reason = reason or ("Error" if code else "Completed")
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": finished}}


def _report(pod: Json, status: Json, state: Json) -> Plan:
    def entry(container: Json, state: Json) -> Json:
        running = "running" in state
        known = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        return known | {"state": state, "ready": running, "started": running}

    initialized = _ended(0, status["startTime"], status["startTime"])
    status["containerStatuses"] = [entry(each, state) for each in pod["spec"]["containers"]]
    status["initContainerStatuses"] = [
        entry(each, state if each.get("restartPolicy") == "Always" else initialized)
        for each in at(pod, "spec", "initContainers") or ()
    ]
    return Plan([Write("patch", kinds.POD, pod, {"status": status}, "status")])


def _stamp(now: Millis) -> str:
    return spell_time(now - now % SECOND)
