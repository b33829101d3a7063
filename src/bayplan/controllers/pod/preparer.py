"""A plugin's controller side: it feeds the plugin its objects, and makes the writes before a binding (PreBind)."""

from collections.abc import Hashable
from typing import Any, Protocol

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Subject
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.model.clock import SECOND, Millis
from bayplan.model.node import Node
from bayplan.model.refusals import Code, Refusal
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Kind
from bayplan.objects.pod_facts import PodFacts
from bayplan.plugins.base import Plugin

PAUSE = SECOND
"""Before an allocation whose claims have failed is given up, so that no failure can make plans spin."""


class Claimant(Protocol):
    """A pod, as preparers see it."""

    facts: PodFacts
    target: str  # the node of its allocation, until its binding has been seen
    gone: bool

    @property
    def uid(self) -> str: ...

    def touch(self) -> None:
        """Has it observed again and, if it has an allocation, asked for its turn."""


class Wait(Subject):
    """The timeout of one pod that has an allocation and waits for a preparer."""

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


class Preparer:
    """Its writes come from `Subject`s of its own, so that a pod that waits for them holds up nobody."""

    plugin: Plugin

    def __init__(self, context: Context) -> None:
        self._context = context
        self._waits: dict[Claimant, Wait] = {}
        self._stale: dict[Hashable, None] = {}  # the ids of the allocations that `load` must check again

    def put(self, kind: Kind, key: str, value: Any) -> bool:
        """Takes an object of one of the plugin's kinds; None if it is gone. Whether quota charges may have changed."""
        raise NotImplementedError

    def put_node(self, name: str, node: Node | None, data: Encoded) -> bool:
        """As `put`, at every change of a Node, also one that the engine does not see."""
        return False

    def load(self) -> None:
        """Tells the engine what a batch of `put`s has changed. It is called before any pod is observed."""

    def observe(self, pod: Claimant) -> Refusal | None:
        """On each change of a pod that the plugin concerns, up to its deletion. Why it cannot be placed yet, if so."""
        return None

    def pre_bind(self, pod: Claimant) -> Turn:
        """For a pod with an allocation, again and again until it is not WAIT. REFUSED has its gang planned anew."""
        wait = self._waits.get(pod)
        awaited = None if wait and wait.hopeless else self._awaited(pod)
        if awaited == []:
            return Turn.GO
        wait = wait or self._waits.setdefault(pod, Wait(self._context, pod))
        if awaited is None and not wait.hopeless:
            wait.cut_short()
        elif awaited and not wait.announced:
            wait.announced = True
            self._announce(pod, awaited)
        if self._context.now < (wait.until or 0):
            return Turn.WAIT
        return self._timed_out(pod, wait, awaited) if awaited else Turn.REFUSED

    def last_turn(self, pod: Claimant) -> Turn:
        """Just before each try of the binding, once the whole gang is prepared: for what pods take one at a time."""
        return Turn.GO

    def annotations(self, pod: Claimant) -> dict[str, str]:
        """To send with the binding."""
        return {}

    def end(self, pod: Claimant) -> None:
        """The pod no longer has a target: it is bound if `facts.node` says so, and else has lost its allocation."""
        if wait := self._waits.pop(pod, None):
            wait.stop()

    def _awaited(self, pod: Claimant) -> list[str] | None:
        """Starts the writes that are due, and names what the pod waits for. None if it cannot have that on its node."""
        return []

    def _announce(self, pod: Claimant, awaited: list[str]) -> None:
        """The pod has begun to wait."""

    def _timed_out(self, pod: Claimant, wait: Wait, awaited: list[str]) -> Turn:
        return Turn.REFUSED
