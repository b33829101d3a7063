"""What passes between a pod and those who look after its volumes and devices."""

from typing import Any, Protocol

from bayplan.formats.meta import Kind
from bayplan.formats.pod_facts import PodFacts
from bayplan.lifecycle.turnstiles import Turn
from bayplan.model.refusals import Refusal


class Claimant(Protocol):
    facts: PodFacts
    target: str  # the node of its seat, until its binding has been seen
    gone: bool

    @property
    def uid(self) -> str: ...

    def touch(self) -> None:
        """Has it observed again and, if it has a seat, asked for its turn."""


class Preparer(Protocol):
    """Its writes come from `Subject`s of its own, so that a pod that waits for them holds up nobody."""

    def put(self, kind: Kind, key: str, value: Any) -> bool:
        """What the kind's reader made of an object; None if it is gone. Whether jobs' charges may have changed."""

    def load(self) -> None:
        """After a batch of `put`s, and before any pod is observed."""

    def observe(self, pod: Claimant) -> Refusal | None:
        """On each change of a pod with claims, up to its going. Why it cannot be given a seat yet, if so."""

    def turn(self, pod: Claimant) -> Turn:
        """For a pod with a seat, again and again until it is not WAIT. REFUSED has its gang planned anew."""

    def end(self, pod: Claimant) -> None:
        """It no longer has a target: it is bound if `facts.node` says so, and otherwise it has lost its seat."""
