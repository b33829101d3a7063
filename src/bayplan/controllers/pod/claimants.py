"""What passes between a pod and those who look after its volumes and devices."""

from typing import Any, Protocol

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Subject
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.model.clock import SECOND, Millis
from bayplan.model.refusals import Code, Refusal
from bayplan.objects import kinds
from bayplan.objects.meta import Kind
from bayplan.objects.pod_facts import PodFacts

PAUSE = SECOND
"""Before an allocation whose claims have failed is given up, so that no failure can make plans spin."""


class Claimant(Protocol):
    facts: PodFacts
    target: str  # the node of its allocation, until its binding has been seen
    gone: bool

    @property
    def uid(self) -> str: ...

    def touch(self) -> None:
        """Has it observed again and, if it has an allocation, asked for its turn."""


class Wait(Subject):
    """The clock of one pod that has an allocation."""

    def __init__(self, context: Context, pod: Claimant) -> None:
        super().__init__()
        self._context = context
        self._pod = pod
        self.node = pod.target
        self.until: Millis | None = context.now + context.settings.volume_timeout
        self.hopeless = self.announced = False
        context.touch(self)

    def sync(self) -> None:
        if self.until is not None and self._context.reached(self, self.until):
            self._pod.touch()

    def cut_short(self) -> None:
        self.hopeless, self.until = True, self._context.now + PAUSE
        self._context.touch(self)

    def stop(self) -> None:
        self.until = self.alarm = None
        self._context.arm(self)


def warn(context: Context, pod: Claimant, code: Code, message: str) -> None:
    meta = pod.facts.metadata
    context.events.record(kinds.POD, meta, "FailedScheduling", f"{code}: {message}", context.now, warning=True)


class Preparer(Protocol):
    """Its writes come from `Subject`s of its own, so that a pod that waits for them holds up nobody."""

    def put(self, kind: Kind, key: str, value: Any) -> bool:
        """What the kind's reader made of an object; None if it is gone. Whether claims may now be charged otherwise."""

    def load(self) -> None:
        """After a batch of `put`s, and before any pod is observed."""

    def observe(self, pod: Claimant) -> Refusal | None:
        """On each change of a pod with claims, up to its going. Why it cannot be given an allocation yet, if so."""

    def turn(self, pod: Claimant) -> Turn:
        """For a pod with an allocation, again and again until it is not WAIT. REFUSED has its gang planned anew."""

    def end(self, pod: Claimant) -> None:
        """It no longer has a target: it is bound if `facts.node` says so, and otherwise it has lost its allocation."""
