"""Binds pods through HAMi's protocol, and counts the cards that HAMi's own scheduler is handing out.

The cards go in the Binding's annotations, which the API server stores on the pod with its node. So no pod is left with
cards and no node, and the lock is all that there is to undo.
"""

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.hami.node_lock import NodeLock
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.controllers.pod.preparer import Claimant, Preparer
from bayplan.controllers.writes import Write
from bayplan.model.clock import SECOND, Millis
from bayplan.model.hami import Slices
from bayplan.model.node import Node
from bayplan.model.refusals import Refusal
from bayplan.objects import go, kinds
from bayplan.objects.hami.allocations import CHOSEN_AT, LOCK_EXPIRY, NODE, binding_annotations, read_slices, recorded_on
from bayplan.objects.hami.device_config import DeviceConfig
from bayplan.objects.meta import Encoded, Kind, Meta, Object, decode
from bayplan.plugins.hami.needs import need_of
from bayplan.plugins.hami.plugin import HamiPlugin

_LONGEST_LABEL = 63


class _Placing(Subject):
    """Cards that HAMi's scheduler has chosen for a pod that it has yet to bind. If it never does, they lapse."""

    def __init__(self, context: Context, pod: Claimant, node: str, slices: Slices, until: Millis) -> None:
        super().__init__()
        self._context, self._pod = context, pod
        self.node, self.slices, self.until = node, slices, until

    def sync(self) -> None:
        if self.slices and self._context.reached(self, self.until):
            self._pod.touch()


class _Labelling(Subject):
    """HAMi's monitor finds a node's pods by a label, which a Binding cannot set."""

    def __init__(self, pod: Claimant) -> None:
        super().__init__()
        self._pod = pod

    def sync(self) -> Lane | None:
        return Lane.ROUTINE if _lacks_label(self._pod) else None

    def next_write(self) -> Write | None:
        facts = self._pod.facts
        label = {"metadata": {"labels": {NODE: facts.node}}}
        return writes.merge(kinds.POD, facts.metadata, label, guarded=False) if _lacks_label(self._pod) else None


def _lacks_label(pod: Claimant) -> bool:
    facts = pod.facts
    due = facts.pod.hami_cards and len(facts.node) <= _LONGEST_LABEL and not (pod.gone or facts.deleted)
    return bool(due and NODE not in facts.metadata.labels)


class HamiPreparer(Preparer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plugin = self._plugin = context.engine.plugins[HamiPlugin]
        self._locks: dict[str, NodeLock] = {}  # by node
        self._sizes: dict[str, object] = {}  # by node, what charges depend on
        self._placing: dict[Claimant, _Placing] = {}
        self._labelling: dict[Claimant, _Labelling] = {}
        self._chosen: dict[Claimant, tuple[str, Slices]] = {}  # the node and cards of the pods that are being bound

    # Facts

    def put(self, kind: Kind, key: str, value: DeviceConfig | None) -> bool:
        old = self._plugin.configs.pop(key, None)
        if value and value.not_honoured:
            self._plugin.configs[key] = value
            for sentence in value.not_honoured.values():
                if not (old and sentence in old.not_honoured.values()):
                    self._context.not_honoured(kind, value.metadata, sentence)
        return False

    def put_node(self, name: str, node: Node | None, data: Encoded) -> bool:
        if not (node and node.hami and node.hami.cards is not None):
            if lock := self._locks.pop(name, None):
                lock.close()
            return self._sizes.pop(name, None) is not None
        meta = decode(data, Object).metadata
        if name not in self._locks:
            self._locks[name] = NodeLock(self._context, meta)
        self._locks[name].observe(meta)
        sizes = node.labels, node.hami.problem, [(card.uuid, card.memory, card.cores) for card in node.hami.cards]
        changed, self._sizes[name] = self._sizes.get(name) != sizes, sizes
        if changed and node.hami.problem:
            self._context.warn(kinds.NODE, meta, f"{node.hami.problem}; none of its GPUs is used")
        return changed

    def observe(self, pod: Claimant) -> Refusal | None:
        context, facts = self._context, pod.facts
        ours = context.ours(facts.scheduler)
        if not ours:
            self._follow_placing(pod)
        elif context.under_kueue or not _lacks_label(pod):  # beside Kueue it may patch no pod
            self._labelling.pop(pod, None)
        elif pod not in self._labelling:
            self._labelling[pod] = _Labelling(pod)
            context.touch(self._labelling[pod])
        if pod.gone and facts.node in self._locks:
            self._locks[facts.node].leave(pod)
        return self._plugin.obstacle(facts.pod) if ours and not (pod.gone or facts.node) else None

    def _follow_placing(self, pod: Claimant) -> None:
        context, facts, annotations = self._context, pod.facts, pod.facts.metadata.annotations
        node, chosen = annotations.get(NODE, ""), (go.integer(annotations.get(CHOSEN_AT, "")) or 0) * SECOND
        under_way = not (pod.gone or facts.node or facts.deleted) and abs(context.now - chosen) < LOCK_EXPIRY
        slices = read_slices(recorded_on(node, annotations)) if under_way else ()
        if (old := self._placing.get(pod)) and (old.node, old.slices, old.until) == (
            node,
            slices,
            chosen + LOCK_EXPIRY,
        ):
            return
        if old:
            del self._placing[pod]
            self._plugin.set_placing(old.node, pod.uid, None)
            old.slices = ()
            context.touch(old)
            context.engine.capacity_freed()
        if slices:
            self._plugin.set_placing(node, pod.uid, facts.pod, slices)
            self._placing[pod] = _Placing(context, pod, node, slices, chosen + LOCK_EXPIRY)
            context.touch(self._placing[pod])
            context.engine.recheck_node(node)
            context.engine.invalidate()

    # PreBind

    def _awaited(self, pod: Claimant) -> list[str] | None:
        if pod not in self._chosen:
            for note in self._plugin.notes(pod.facts.pod):
                self._report(pod.facts.metadata, note)
        return [] if self._choose(pod) else None

    def _report(self, pod: Meta, note: str) -> None:
        self._context.events.record(kinds.POD, pod, "NotHonoured", note, self._context.now, warning=True)
        if not pod.controller:  # a job's is logged once, for the job
            self._context.warn(kinds.POD, pod, note)

    def last_turn(self, pod: Claimant) -> Turn:
        if not self._choose(pod):
            return Turn.REFUSED
        lock = self._locks.get(pod.target) if pod in self._chosen else None
        return Turn.WAIT if lock and not lock.take(pod) else Turn.GO

    def _choose(self, pod: Claimant) -> bool:
        """Whether the pod has the cards that it needs. They can change until its binding is first sent."""
        view, shape = self._context.view, pod.facts.pod.shape
        alloc = view.allocation(pod.uid)
        assert alloc
        if alloc.bound:
            return True
        if pod.target not in self._locks or not need_of(shape):
            self._chosen.pop(pod, None)
            return not shape.vgpus
        held = [each.id for each in view.allocations_on(pod.target) if each.owner == alloc.owner and not each.uid]
        if slices := self._plugin.settle(pod.target, alloc.id, held):
            self._chosen[pod] = pod.target, slices
        return bool(slices)

    def annotations(self, pod: Claimant) -> dict[str, str]:
        shape = pod.facts.pod.shape
        if pod not in self._chosen or not (need := need_of(shape)):
            return {}
        node, slices = self._chosen[pod]
        own = {vgpu.container: each for vgpu, each in zip(need.vgpus, slices, strict=True)}
        return binding_annotations(node, (own.get(n, ()) for n in range(len(shape.containers))), self._context.now)

    def end(self, pod: Claimant) -> None:
        super().end(pod)
        if (chosen := self._chosen.pop(pod, None)) and (lock := self._locks.get(chosen[0])):
            lock.leave(pod)
