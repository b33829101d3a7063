"""Keeps the stored reason for waiting of each job and pod up to date, with few writes."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from bayplan.controllers.containment import set_aside
from bayplan.controllers.context import Context
from bayplan.controllers.explain import wording
from bayplan.controllers.explain.rivals import forecast_for, refusal_for
from bayplan.controllers.explain.smaller_gangs import sort_of
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.writes import Failure, Write
from bayplan.model.faults import Stage
from bayplan.model.keys import job_key
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Kind, Meta
from bayplan.scheduler.view import Forecast, PendingClass

FRONT = 10
"""How many workloads at the front of each queue have their numbers and forecast refreshed."""

_FAULTS = (
    Code.INVALID,
    Code.GATED,
    Code.JOB_HELD,
    Code.OTHER_SCHEDULER,
    Code.MISSING,
    Code.QUEUE_INACTIVE,
    Code.NAMESPACE,
    Code.MAX_TIME,
)
"""Reasons that name what to fix, and have no numbers that move. Once one thing is fixed they must name the next."""


class Explained(Subject):
    """A subject that carries its reason for waiting. That is rewritten when its cause changes, or on a refresh."""

    __slots__ = ("_refreshing", "has_forecast", "refresh", "told", "worth_an_event")

    def __init__(self) -> None:
        super().__init__()
        self.told = False
        self.has_forecast = False  # its stored reason may end in a forecast
        self.refresh = self._refreshing = False
        self.worth_an_event = False  # the reason last written has a new code

    def news(
        self,
        old: str,
        refusals: Sequence[Refusal],
        forecast: Forecast | None,
        context: Context,
        about: tuple[Kind, Meta],
    ) -> str | None:
        """The message to write in place of `old`, if it is worth a write."""
        refresh, self.refresh, self.told = self.refresh, False, True
        context.reasons_told += 1
        self.worth_an_event = wording.code_of(old) != refusals[0].code
        self.has_forecast = wording.has_outlook(old) or bool(forecast and refresh)
        if not (self.worth_an_event or refresh or refusals[0].code in _FAULTS):
            return None
        namespace = about[1].namespace
        outlook = wording.outlook(forecast_for(namespace, forecast), context.now) if forecast and refresh else ""
        refusals = [refusal_for(namespace, each, context.view) for each in refusals]
        message = wording.summary(refusals, outlook, sort_of(*about))
        self._refreshing = refresh and message != old
        return None if message == old else message

    def written(self, write: Write) -> None:
        self._refreshing = False

    def failed(self, write: Write, failure: Failure) -> None:
        self.refresh |= self._refreshing

    def retry(self) -> None:
        self.told = False


def refusals_of(context: Context, key: str) -> Sequence[Refusal]:
    """Why a workload waits. Empty if it is due another try, in which case its reason is looked at again afterwards."""
    if verdict := context.view.why_waiting(key):
        return verdict.refusals
    if key in context.view.queued:
        context.unexplained[key] = None
    return ()


class Reasons:
    """Queues the writes of reasons after a scheduling attempt. The scheduler is asked once per equivalence class."""

    def __init__(self, context: Context, subject_of: Callable[[str], Explained | None]) -> None:
        self._context = context
        self._subject_of = subject_of
        self._tried: OrderedDict[PendingClass, None] = OrderedDict()
        self._codes: WeakKeyDictionary[PendingClass, Code] = WeakKeyDictionary()

    def __bool__(self) -> bool:
        return bool(self._tried)

    def collect(self) -> None:
        context = self._context
        for eq_class in context.engine.take_tried():
            if eq_class.workloads:
                self._tried[eq_class] = None
        if context.unexplained and not context.engine.busy:
            keys, context.unexplained = context.unexplained, {}
            for key in keys:
                self.tell(key)

    def review_one(self) -> None:
        eq_class, _ = self._tried.popitem(last=False)
        if eq_class.workloads and (first := self._subject_of(job_key(eq_class.first.key))):
            try:
                self._review(eq_class)
            except Exception as error:
                set_aside(self._context, first, Stage.EXPLAINING, error)

    def _review(self, eq_class: PendingClass) -> None:
        view, first = self._context.view, eq_class.first.key
        if not (verdict := view.why_waiting(first)):
            return
        code = verdict.refusals[0].code
        if self._codes.get(eq_class) is not code:
            self._codes[eq_class] = code
            for key in view.sharing_reason(first):
                self.tell(key)
        else:
            self.tell(first)

    def fronts(self) -> list[str]:
        return self._context.view.fronts(FRONT)

    def refresh(self) -> None:
        """Renew the reasons at the front of each queue, and any others whose stored forecast would go stale."""
        queued = self._context.view.queued
        forecast = (key for key in queued if (each := self._subject_of(key)) and each.has_forecast)
        for key in (*self.fronts(), *forecast):
            self.tell(key, refresh=True)

    def tell(self, key: str, *, refresh: bool = False) -> None:
        if subject := self._subject_of(key):
            subject.refresh |= refresh
            self._context.outbox.want(subject, Lane.REASON)
