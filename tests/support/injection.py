"""Exceptions for one object, at each place where bayplan works on one. As a program, `bayplan` with all of them."""

import pkgutil
from collections.abc import Callable
from typing import NamedTuple


class Injected(Exception):
    pass


class Place(NamedTuple):
    stage: str
    function: str
    name: Callable[..., object]  # from the function's arguments, something that names the object in hand


def _subject(self, *_, **__):
    return self.about and self.about[1].name


def _workload(self, *_, **__):
    return self._workload.name


def _second(first, second, *_, **__):
    return second.name


JOB = "controllers.job.steps.QueuedJob"
PLACES = {
    "intake": Place("reading", "controllers.registry.Registry.put_job", lambda s, n, u, job: job and job.metadata.name),
    "ask": Place("reading", f"{JOB}._build", _subject),
    "submit": Place("reading", "scheduler.engine.Engine.submit", _second),
    "search": Place("deciding", "scheduler.fit.offers.Search.run", _workload),
    "seats": Place("deciding", "scheduler.gangs.gang.Gang._settle", lambda self: self._run.workload.name),
    "decision": Place("deciding", "controllers.controller.Controller._carry_out", lambda s, d, _: d.workload.name),
    "tend": Place("deciding", f"{JOB}.sync_gang", _subject),
    "hold": Place("deciding", "scheduler.reservations.reservation.Holder.reserve", lambda s, *_, **__: s.workload.name),
    "victims": Place("deciding", "controllers.controller.preempted_for", lambda workload, *_: workload.name),
    "verdict": Place("explaining", "scheduler.explain.verdicts._judge", _second),
    "reason": Place("explaining", f"{JOB}.news", _subject),
    "admission": Place("writing", f"{JOB}._topologies", _subject),
    "eviction": Place(
        "writing", "frontends.kueue.workload_status.StatusEdit.evict", lambda s, *_: s._stored.metadata.name
    ),
    "mark": Place("writing", "controllers.pod.state.TrackedPod._condition", _subject),
    "written": Place("writing", f"{JOB}.written", _subject),
    "request": Place("writing", "live.driver.Driver._request", lambda s, e: e.write.name == "" and e.target[1]),
    "store": Place("writing", "sim.store.Store.apply", lambda s, write: write.kind.name == "Job" and write.name),
    "timer": Place(
        "reading", "controllers.job.eviction_rules.EvictionRules.breach", lambda s, job, *_: job and job.metadata.name
    ),
    "pod": Place("reading", "controllers.pod.state.TrackedPod.sync", _subject),
    "binding": Place("writing", "controllers.pod.state.TrackedPod._binding", _subject),
    "group": Place(
        "reading", "controllers.job.pod_groups.PodGroups._place", lambda s, member, *_: member.metadata.name
    ),
    "forecast": Place("reporting", "scheduler.reservations.forecast._Playback._settle", lambda *_: "bad-forecast"),
    "dashboard": Place("reporting", "web.dashboard.waiting.within", lambda *_: "bad-dashboard"),
    "status": Place("reporting", "controllers.statuses.Statuses.write", lambda s, kind, key: key),
    "metrics": Place("reporting", "web.counters.Counters.changed", lambda s, o, new, _: new and new.metadata.name),
}


def inject(place, patch=setattr):
    """From now on it raises there for any object with `bad-PLACE` in its name."""
    owner, _, attribute = f"bayplan.{PLACES[place].function}".rpartition(".")
    owner = pkgutil.resolve_name(owner)
    original = getattr(owner, attribute)

    def failing(*arguments, **named):
        if f"bad-{place}" in (PLACES[place].name(*arguments, **named) or ""):
            raise Injected(f"secret of {place}")
        return original(*arguments, **named)

    patch(owner, attribute, failing)


if __name__ == "__main__":
    from bayplan.cli.main import main

    for each in PLACES:
        inject(each)
    main()
