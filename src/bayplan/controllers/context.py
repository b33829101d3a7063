"""What all controllers share: the engine, the outbox, the objects seen, and the alarms."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from itertools import count
from typing import Any

from bayplan.controllers.events import NOT_HONOURED, Events
from bayplan.controllers.outbox import Outbox, Subject
from bayplan.frontends.kueue.checks import Check
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import Millis
from bayplan.model.heap import Heap
from bayplan.model.selectors import matches
from bayplan.objects.defaulting import Defaults
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.templates import Templates
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.view import Forecast


class Context:
    def __init__(self, engine: Engine, events: Events, *, snapshot: bool) -> None:
        self.engine = engine
        self.view = engine.view
        self.settings = engine.view.settings
        self.now: Millis = engine.view.now  # `Controller.advance` sets it
        self.events = events
        # In a snapshot every pod is ours to place, and an owner that is missing was left out, not deleted.
        self.snapshot = snapshot
        self.under_kueue = self.settings.beside_kueue and not snapshot  # in a snapshot bayplan plays Kueue's part
        self.started = False  # what existed at the start has been loaded
        self.outbox = Outbox()
        self.defaults = Defaults()
        self.templates = Templates(self.defaults)
        self.workload_priorities: dict[str, int] = {}
        self.related: dict[tuple[Kind, str], Any] = {}  # what jobs take their templates from
        self.checks: dict[str, Check] = {}
        self.workloads: dict[str, StoredWorkload] = {}  # by namespace/name
        # The unfinished pod with a namespace/name. `Intake` sets it.
        self.find_pod: Callable[[str], PodFacts | None] = lambda _: None
        self.forecasts: dict[str, Forecast] = {}
        self.reasons_told = 0  # goes up whenever a reason for waiting may have changed
        self.unexplained: dict[str, None] = {}  # asked for their reason while they were due another try
        self.transitions: Counter[tuple[str, str]] = Counter()  # of applications, by queue and new state
        self.warnings: list[str] = []  # the driver takes these
        self.unread: dict[str, Subject] = {}  # by uid: objects that are to be read again after a fault
        self.dirty: OrderedDict[Subject, None] = OrderedDict()
        self._alarms: Heap[Subject] = Heap()
        self._serial = count()

    def ours(self, scheduler: str) -> bool:
        return self.snapshot or scheduler in self.settings.scheduler_names

    def manages(self, framework: str, namespace: str, *, labelled: bool) -> bool:
        """Whether a job of this kind, by Kueue's name for it, waits in a queue."""
        settings = self.settings
        if self.under_kueue or not (labelled or settings.manage_unlabelled):
            return False
        if settings.frameworks is not None and framework not in settings.frameworks:
            return False
        return matches(settings.managed_namespaces, self.view.namespace_labels(namespace))

    def touch(self, subject: Subject) -> None:
        self.dirty[subject] = None

    def warn(self, kind: Kind, meta: Meta, message: str) -> None:
        self.warnings.append(f"{kind.name} {meta.key}: {message}")

    def not_honoured(self, kind: Kind, meta: Meta, sentence: str) -> None:
        """Say so in the log or the notes, and on the object."""
        self.warn(kind, meta, sentence)
        self.events.record(kind, meta, NOT_HONOURED, sentence, self.now, warning=True)

    def reached(self, subject: Subject, moment: Millis) -> bool:
        """Whether the moment has come. If not, the subject is synced again by then."""
        if moment <= self.now:
            return True
        if subject.alarm is None or moment < subject.alarm:
            subject.alarm = moment
        return False

    def arm(self, subject: Subject) -> None:
        """Schedule the alarm that the subject set through `reached` during its sync, or cancel its old one."""
        if subject.alarm is None:
            self._alarms.discard(subject)
        elif subject not in self._alarms or self._alarms.rank(subject)[0] != subject.alarm:
            self._alarms.put(subject, (subject.alarm, next(self._serial)))

    def next_alarm(self) -> Millis | None:
        first = self._alarms.first()
        return None if first is None else self._alarms.rank(first)[0]

    def ring(self) -> None:
        while (subject := self._alarms.first()) is not None and self._alarms.rank(subject)[0] <= self.now:
            self._alarms.discard(subject)
            subject.alarm = None
            self.touch(subject)
