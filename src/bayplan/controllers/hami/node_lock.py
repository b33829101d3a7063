"""HAMi's node lock. The kubelet does not say for which pod it wants devices, so the device plugin reads the lock.

It is taken before a binding, and the device plugin releases it once the pod's containers have their cards.
"""

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.pod.preparer import Claimant, warn
from bayplan.controllers.writes import Failure, Write
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.refusals import Code
from bayplan.objects import kinds
from bayplan.objects.hami.allocations import FAILED, LOCK, LOCK_EXPIRY, PHASE, SUCCESS, read_lock, spell_lock
from bayplan.objects.meta import Meta
from bayplan.objects.times import spell_time

GRACE = 10 * SECOND
"""Before a lock that looks abandoned is broken. The watch of pods may be behind, or a binding still on its way."""

FRESH = MINUTE
"""A lock that is older is renewed before the binding, so that it cannot expire under it."""


class NodeLock(Subject):
    def __init__(self, context: Context, node: Meta) -> None:
        super().__init__()
        self._context, self._node = context, node
        self._text: str | None = None
        self._seen: Millis = 0  # when the annotation first said that
        self._is_news = False  # `sync` sets that time, since the clock can be behind when a reply is observed
        self._abandoned = False
        self._waiting: dict[Claimant, bool] = {}  # with whether each has been told why
        self._sent: tuple[str, Claimant] | None = None  # the last lock that this process wrote, and for whom
        self._used = False  # that pod's binding has followed

    def observe(self, node: Meta) -> None:
        self._node = node
        if (text := node.annotations.get(LOCK)) != self._text:
            self._text, self._is_news, self._abandoned = text, True, False
            self._context.touch(self)

    def close(self) -> None:
        """The node has gone, or is no longer HAMi's."""
        for pod in self._waiting:
            pod.touch()
        self._waiting, self._text, self._abandoned = {}, None, False

    def take(self, pod: Claimant) -> bool:
        """Whether the pod may be bound now. If not, it is in line, and is touched when the lock is its own."""
        if self._is_fresh_for(pod):
            self._waiting.pop(pod, None)
            self._used = True
            return True
        self._waiting.setdefault(pod, False)
        self._context.touch(self)
        return False

    def leave(self, pod: Claimant) -> None:
        """The pod is bound, or has lost its allocation."""
        if self._waiting.pop(pod, None) is not None or pod is self._holder:
            self._context.touch(self)

    @property
    def _holder(self) -> Claimant | None:
        """None if this process did not write the lock."""
        return self._sent[1] if self._sent and self._sent[0] == self._text else None

    @property
    def _since(self) -> Millis:
        """A time that is in the future, or cannot be read, must not keep the node for ever."""
        since = read_lock(self._text or "").since
        return self._seen if since is None else min(since, self._seen)

    def _is_fresh_for(self, pod: Claimant) -> bool:
        return self._holder is pod and not (self.busy or self._abandoned) and self._context.now < self._since + FRESH

    def sync(self) -> Lane | None:
        if self._is_news:
            self._seen, self._is_news = self._context.now, False
        if (holder := self._holder) and holder in self._waiting and self._is_fresh_for(holder):
            del self._waiting[holder]
            holder.touch()
        if self._text is not None and not self._abandoned and (holder or self._waiting or self._is_inherited()):
            self._abandoned = self._is_abandoned()
            if self._waiting and not self._abandoned and self._context.reached(self, self._seen + GRACE):
                until = spell_time(self._since - self._since % SECOND + LOCK_EXPIRY)
                self._tell(f"it waits for HAMi's lock on {self._node.name}, which another pod has until {until}")
        return Lane.UNDER_WAY if self._abandoned or self._next() else None

    def _is_inherited(self) -> bool:
        """Whether it was taken before a restart. Another scheduler's lock is left alone unless it is in the way."""
        if not self._context.reached(self, self._seen + GRACE):
            return False
        pod = self._context.find_pod(read_lock(self._text or "").pod)
        return bool(pod and self._context.ours(pod.scheduler))

    def _is_abandoned(self) -> bool:
        context, holder, name = self._context, self._holder, read_lock(self._text or "").pod
        if holder and (holder.gone or self._node.name not in (holder.target, holder.facts.node)):
            return True
        if context.reached(self, self._since + LOCK_EXPIRY):
            return True
        if not (name and context.reached(self, self._seen + GRACE)):
            return False
        context.reached(self, context.now + GRACE)  # nothing else says when the pod ends, or is given its cards
        if not (pod := holder.facts if holder else context.find_pod(name)):
            return True
        if not pod.node:
            return context.ours(pod.scheduler) and not (holder and self._used)
        return pod.node != self._node.name or pod.metadata.annotations.get(PHASE) in (SUCCESS, FAILED)

    def _tell(self, message: str) -> None:
        for pod in [each for each, told in self._waiting.items() if not told]:
            self._waiting[pod] = True
            warn(self._context, pod, Code.VIRTUAL_GPU, message)

    def _next(self) -> Claimant | None:
        """The pod to write the lock for now. One that the lock names already has it renewed, and goes first."""
        named = read_lock(self._text or "").pod
        own = next((pod for pod in self._waiting if pod.facts.metadata.key == named), None) if named else None
        return own or (next(iter(self._waiting), None) if self._text is None or self._abandoned else None)

    def next_write(self) -> Write | None:
        """Guarded by the Node's version, as HAMi's own writes are, so that only one of two takers wins."""
        if not ((pod := self._next()) or self._abandoned):
            return None
        text = pod and spell_lock(pod.facts.metadata.namespace, pod.facts.metadata.name, self._context.now)
        self._sent, self._used = (text, pod) if text and pod else None, False
        return writes.merge(kinds.NODE, self._node, {"metadata": {"annotations": {LOCK: text}}})

    def written(self, write: Write) -> None:
        self._abandoned = False  # the same pod's lock of the same second reads the same

    def failed(self, write: Write, failure: Failure) -> None:
        if failure.refused:
            self._tell(f"HAMi's lock on {self._node.name} cannot be written: {failure.message}")
