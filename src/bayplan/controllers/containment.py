"""Setting aside the one object that bayplan fails on, so that the rest go on, and trying it again later."""

from collections.abc import Callable

from bayplan.controllers.context import Context
from bayplan.controllers.explain import wording
from bayplan.controllers.outbox import Lane, Subject, Trouble
from bayplan.controllers.writes import Write
from bayplan.model.clock import MINUTE, SECOND
from bayplan.model.faults import Stage, refusal_for
from bayplan.model.refusals import Code
from bayplan.objects.meta import Kind, Meta

FIRST_BACKOFF = 10 * SECOND
LONGEST_BACKOFF = 10 * MINUTE
MOST_REPEATS = 8
"""What is set aside is still synced and written for, as it may be ending. After this many more faults it is not."""


def set_aside(context: Context, subject: Subject, stage: Stage, error: Exception) -> None:
    """Only the first fault in a row costs an Event and a warning."""
    engine, old, about = context.engine, subject.trouble, subject.about
    engine.faults.record(stage, f"{about[0].name} {about[1].key}" if about else type(subject).__name__, error)
    if old and old.refusal:
        old.repeats += 1
        return
    in_a_row = old and context.now < old.until + LONGEST_BACKOFF
    backoff = min(LONGEST_BACKOFF, 2 * old.backoff) if old and in_a_row else FIRST_BACKOFF
    refusal = refusal_for(stage, error)
    subject.trouble = Trouble(refusal, subject.version, backoff, context.now + backoff)
    context.touch(subject)
    if about and not in_a_row:
        context.warn(*about, f"set aside after a fault in bayplan while {stage}: {error!r}")
        context.events.record(*about, Code.SET_ASIDE.value, wording.sentence(refusal), context.now, warning=True)
    with engine.faults.guard("setting an object aside", stage):
        if key := subject.engine_key:
            engine.set_aside(key, refusal)
        subject.step_aside()


def sync_contained(context: Context, subject: Subject) -> Lane | None:
    """`Subject.sync`. One that is set aside gets another try once it has changed, or its backoff is over."""
    trouble = subject.trouble
    try:
        if trouble and trouble.refusal:
            if subject.version != trouble.version or context.reached(subject, trouble.until):
                trouble.refusal = None
                context.engine.take_back(subject.engine_key)
                subject.retry()
            elif trouble.repeats >= MOST_REPEATS:
                return Lane.ROUTINE
        lane = subject.sync()
    except Exception as error:
        set_aside(context, subject, Stage.READING, error)
        lane = None
    return Lane.ROUTINE if lane is None and subject.trouble else lane


def write_contained(context: Context, subject: Subject, lane: Lane) -> Write | None:
    """Its next write in this lane. Word that it is set aside goes first, and word that it no longer is goes last."""
    chore = lane >= Lane.STATUS
    try:
        if (trouble := subject.trouble) and trouble.refusal:
            if write := subject.next_notice():
                return write
            if trouble.repeats >= MOST_REPEATS:
                return None
        return subject.next_chore() if chore else subject.next_write() or subject.next_notice()
    except Exception as error:
        stage = {Lane.STATUS: Stage.REPORTING, Lane.REASON: Stage.EXPLAINING}.get(lane, Stage.WRITING)
        set_aside(context, subject, stage, error)
        subject.missed = lane if chore else subject.missed
        return None


class _Unread(Subject):
    """An object whose reading failed before it had reached a subject of its own."""

    def __init__(self, context: Context, kind: Kind, meta: Meta, again: Callable[[], None]) -> None:
        super().__init__()
        self._context, self._kind, self._meta, self.again = context, kind, meta, again

    @property
    def about(self) -> tuple[Kind, Meta]:
        return self._kind, self._meta

    def retry(self) -> None:
        self.again()

    def sync(self) -> None:
        trouble = self.trouble
        if trouble and not trouble.refusal and self._context.reached(self, trouble.until + LONGEST_BACKOFF):
            self._context.unread.pop(self._meta.uid, None)


def read_later(context: Context, kind: Kind, meta: Meta, error: Exception, again: Callable[[], None]) -> None:
    """`again` is called after a backoff."""
    unread = context.unread.setdefault(meta.uid, _Unread(context, kind, meta, again))
    assert isinstance(unread, _Unread)
    unread.again = again
    set_aside(context, unread, Stage.READING, error)
