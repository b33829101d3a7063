"""What has happened to one job, from the runs that this process remembers and from its Workload's conditions."""

from collections.abc import Iterator, Sequence
from functools import cache

from msgspec import Struct

from bayplan.controllers.job.endings import eviction_ending
from bayplan.model.clock import SECOND, Millis
from bayplan.model.endings import Ending
from bayplan.model.workload import Workload
from bayplan.objects.conditions import holding, moment, since
from bayplan.objects.times import spell_time
from bayplan.web.dashboard.job_search import Subject
from bayplan.web.dashboard.spans import Span, as_told
from bayplan.web.viewer import Viewer

MOST_RUNS = 25  # the latest


class Event(Struct, rename="camel", omit_defaults=True):
    time: str
    event: str  # submitted, started, or how a run ended
    earlier: bool = False  # it is of an earlier job that had the same name
    queue: str | None = None
    wait_seconds: float | None = None
    run_seconds: float | None = None
    reason: str = ""
    message: str = ""
    preemptor: str | None = None


def history_of(subject: Subject, runs: Sequence[Span], all_spans: Sequence[Span], viewer: Viewer) -> list[Event]:
    """Oldest first. A preemptor is named if it is among `all_spans`."""

    @cache
    def by_uid() -> dict[str, str]:
        return {span.key.rpartition("/")[2]: span.name for span in all_spans if viewer.sees(span.name)}

    def ended(at: Millis, ending: Ending, run: Span | None = None) -> Event:
        told = as_told(ending, viewer)
        return Event(
            spell_time(at),
            told.how,
            earlier=bool(run and run.key != subject.key),
            run_seconds=max(0, at - run.start) / SECOND if run else None,
            reason=told.reason,
            message=told.message,
            preemptor=by_uid().get(told.preemptor) if told.preemptor else None,
        )

    def of_run(run: Span) -> Iterator[Event]:
        wait = max(0, run.start - run.queued) / SECOND
        yield Event(spell_time(run.start), "started", run.key != subject.key, run.queue, wait)
        if run.ending and run.end:
            yield ended(run.end, run.ending, run)

    runs = runs[-MOST_RUNS:]
    own = [run for run in runs if run.key == subject.key]
    events = [event for run in runs if run.key != subject.key for event in of_run(run)]
    if created := _created(subject, own):
        events.append(Event(spell_time(created), "submitted"))
    events += (event for run in own for event in of_run(run))
    if (job := subject.job) and (stored := job.stored):
        if finished := holding(stored.conditions, "Finished"):
            if not (own and own[-1].ending and stored.admission):  # it did not end in a run
                events.append(ended(since(finished), job.ending))
        elif stored.evicted and not (own and own[-1].ending):  # it is under way, or was before this process began
            events.append(ended(since(stored.evicted), eviction_ending(stored)))
    return events


def _created(subject: Subject, runs: Sequence[Span]) -> Millis:
    if subject.job and (about := subject.job.about):
        return moment(about[1].creation_timestamp, "")
    if subject.workload:
        return subject.workload.queued_at
    known = (run.source.queued_at for run in runs if isinstance(run.source, Workload))
    return min((*known, *(pod.facts.created for pod in subject.pods)), default=0)
