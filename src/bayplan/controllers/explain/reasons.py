"""Keeping the reasons for waiting true with few writes."""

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
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Kind, Meta
from bayplan.scheduler.faults import Stage
from bayplan.scheduler.queue.manager import EquivalenceClass
from bayplan.scheduler.reservations.forecast import Forecast
from bayplan.scheduler.runs import job_key

FRONT = 10
"""How many of each queue have their numbers and forecast refreshed."""

_FAULTS = (Code.INVALID, Code.GATED, Code.OTHER_SCHEDULER, Code.MISSING, Code.QUEUE_INACTIVE, Code.NAMESPACE)
"""Reasons that name what to mend, and have no numbers that move. Once one thing is mended they must name the next."""


class Explained(Subject):
    """A subject that carries its reason for waiting. That is rewritten when its cause changes, or on a refresh."""

    __slots__ = ("_refreshing", "has_forecast", "refresh", "told", "worth_an_event")

    def __init__(self) -> None:
        super().__init__()
        self.told = False
        self.has_forecast = False  # its stored reason may end in one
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
        self.worth_an_event = wording.code_of(old) != refusals[0].code
        self.has_forecast = wording.has_outlook(old) or bool(forecast and refresh)
        if not (self.worth_an_event or refresh or refusals[0].code in _FAULTS):
            return None
        namespace = about[1].namespace
        outlook = wording.outlook(forecast_for(namespace, forecast), context.now) if forecast and refresh else ""
        refusals = [refusal_for(namespace, each, context.engine) for each in refusals]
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
    """Empty if it is about to be tried again. It is then asked once more, after that."""
    if verdict := context.engine.view.why_waiting(key):
        return verdict.refusals
    if key in context.engine.queues.eq_classes:
        context.unexplained[key] = None
    return ()


class Reasons:
    """Turns "this group was tried" into chores, asking the engine once for a whole group."""

    def __init__(self, context: Context, subject_of: Callable[[str], Explained | None]) -> None:
        self._context = context
        self._subject_of = subject_of
        self._tried: OrderedDict[EquivalenceClass, None] = OrderedDict()
        self._codes: WeakKeyDictionary[EquivalenceClass, Code] = WeakKeyDictionary()

    def __bool__(self) -> bool:
        return bool(self._tried)

    def collect(self) -> None:
        context, tried = self._context, self._context.engine.tried
        self._tried.update((eq_class, None) for eq_class in tried if eq_class.workloads)
        tried.clear()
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

    def _review(self, eq_class: EquivalenceClass) -> None:
        line = eq_class.queue
        if not (verdict := self._context.engine.view.why_waiting(eq_class.first.key)):
            return
        code = verdict.refusals[0].code
        if self._codes.get(eq_class) is not code:
            self._codes[eq_class] = code
            # Behind a stalled head nobody is tried, so the news of the stall is for the whole line.
            for each in line.eq_classes.values() if line.stalled is not None else (eq_class,):
                for key in each.workloads:
                    self.tell(key)
        else:
            self.tell(eq_class.first.key)

    def fronts(self) -> list[str]:
        engine = self._context.engine
        fronts = (line.front(FRONT, engine.cache) for line in engine.queues.by_leaf.values())
        return [*engine.claims, *(each.key for front in fronts for each in front)]

    def refresh(self) -> None:
        """The front of each queue, and those who have left it: nothing would keep their forecasts true."""
        engine = self._context.engine
        forecast = (key for key in engine.queues.eq_classes if (each := self._subject_of(key)) and each.has_forecast)
        for key in (*self.fronts(), *forecast):
            self.tell(key, refresh=True)

    def tell(self, key: str, *, refresh: bool = False) -> None:
        if subject := self._subject_of(key):
            subject.refresh |= refresh
            self._context.outbox.want(subject, Lane.REASON)
