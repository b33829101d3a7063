"""The volume plugin: kube-scheduler's VolumeBinding, VolumeZone, VolumeRestrictions and NodeVolumeLimits in one."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Self

from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Code, Refusal
from bayplan.model.volumes import Uses, VolumeCause, signature, split_per_pod
from bayplan.plugins.base import PlacedPod, Plugin, Wording, nearest_misses
from bayplan.plugins.volumes.cache import StorageCache
from bayplan.plugins.volumes.fit import Fit
from bayplan.plugins.volumes.ledger import Holding, Ledger, Pick, Slot
from bayplan.plugins.volumes.needs import Needs
from bayplan.plugins.volumes.objects import catalog
from bayplan.plugins.volumes.wording import remedy, sentence


class VolumePlugin(Plugin):
    """Its copies share the storage cache, and each has a ledger of its own."""

    readers, writes = catalog.READERS, catalog.WRITES
    wording = {Code.VOLUME_CLAIM: Wording(sentence, remedy)}
    node_local = False
    exhausted = (VolumeCause.NO_VOLUME, VolumeCause.CAPACITY, VolumeCause.IN_USE)

    def __init__(self, storage: StorageCache | None = None, *, idle: bool = False) -> None:
        self.storage = storage or StorageCache()
        self.ledger = Ledger(self.storage)
        self._idle = idle
        self._emptied: Self | None = None
        self._last_fit: tuple[object, Fit] | None = None
        self._last_entries: tuple[object, list[tuple[Uses, Hashable, int]]] | None = None

    def set_node(self, name: str, node: Node | None) -> None:
        self.storage.put_node(name, node.labels if node else None)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.volumes)

    def filter(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        fit = self._fit(pod.namespace, *next(self._candidates(pod)))
        return iter(()) if fit.obstacle() else filter(fit.accepts, nodes)

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        fit = self._fit(pod.namespace, *next(self._candidates(pod)))
        if obstacle := fit.obstacle():
            return [obstacle]
        return nearest_misses(filter(None, map(fit.refusal, nodes)))

    def reserve(self, alloc: PlacedPod, token: object) -> None:
        if not alloc.pod.volumes:
            return
        pod, node = alloc.pod, alloc.node
        if alloc.bound:
            holding = Holding(node, pod.namespace, pod.volumes, bound=True)
        elif isinstance(token, Holding):
            holding = token
        else:
            uses, predicted = self._entry_for(pod, node)
            holding = self._picked(Holding(node, pod.namespace, uses, False, predicted), {})
        self._add(alloc.id, holding)

    def unreserve(self, alloc: PlacedPod) -> object:
        return self.ledger.remove(alloc.id) if alloc.id in self.ledger.holdings else None

    def emptied(self) -> Self:
        self._emptied = self._emptied or type(self)(self.storage, idle=True)
        return self._emptied

    def copy(self) -> Self:
        twin = type(self)(self.storage, idle=self._idle)
        twin.ledger = self.ledger.copy()
        return twin

    def kept_for(self, pod: Pod) -> list[Hashable]:
        """The ids of the held allocations that were planned with this very pod's claims."""
        ledger = self.ledger
        alike = ledger.alike.get((pod.namespace, signature(pod.volumes)), ()) if pod.volumes else ()
        return [alloc_id for alloc_id in alike if ledger.holdings[alloc_id].predicted]

    def revise(self, alloc_ids: Iterable[Hashable]) -> dict[Hashable, str]:
        """After the storage cache has changed: these allocations pick again where they must. Gives their nodes."""
        ledger = self.ledger
        candidates = dict.fromkeys([*alloc_ids, *ledger.short])
        stale = {each: ledger.remove(each) for each in candidates if each in ledger.unbound}
        # Those whose volume is still theirs must have it back before any other looks for a new one.
        for alloc_id, holding in sorted(stale.items(), key=lambda item: not self._intact(item[1])):
            self._add(alloc_id, self._picked(holding, holding.picks or {}))
        return {alloc_id: holding.node for alloc_id, holding in stale.items()}

    def _intact(self, holding: Holding) -> bool:
        volumes = (self.storage.volumes.get(pick.volume) for pick in (holding.picks or {}).values() if pick.volume)
        return holding.picks is not None and all(volume and volume.free for volume in volumes)

    def _add(self, alloc_id: Hashable, holding: Holding) -> None:
        self.ledger.add(alloc_id, holding)
        if self._last_fit:  # a volume that is on the node already takes no second slot
            self._last_fit[1].refused.discard(holding.node)

    def _picked(self, holding: Holding, earlier: Mapping[Slot, Pick]) -> Holding:
        picks = self._fit(holding.namespace, holding.uses, holding.predicted).picks(holding.node, earlier)
        return holding._replace(picks=None if isinstance(picks, Refusal) else picks)

    def _fit(self, namespace: str, uses: Uses, predicted: bool) -> Fit:
        key = (self.storage.version, namespace, uses, predicted)
        if not self._last_fit or self._last_fit[0] != key:
            self._last_fit = key, Fit(self.storage, self.ledger, namespace, uses, predicted=predicted, idle=self._idle)
        return self._last_fit[1]

    def _candidates(self, pod: Pod) -> Iterator[tuple[Uses, bool]]:
        """The `PerPodVolumes` entries that have no allocation yet, with True; or else the pod's own, with False."""
        uses, per_pod = split_per_pod(pod.volumes)
        left = False
        for entry, likeness, earlier in self._in_order(pod.namespace, per_pod) if per_pod else ():
            if len(self.ledger.alike.get(likeness, ())) <= earlier:
                left = True
                yield entry, True
        if not left:
            yield uses, False

    def _entry_for(self, pod: Pod, node: str) -> tuple[Uses, bool]:
        """A plan is only a list of nodes, so an allocation that is entered from one finds out which entry it is for."""
        candidates = self._candidates(pod)
        first = next(candidates)
        if not first[1] or self._fit(pod.namespace, *first).accepts(node):
            return first
        return next((each for each in candidates if self._fit(pod.namespace, *each).accepts(node)), first)

    def _in_order(self, namespace: str, per_pod: tuple[Uses, ...]) -> list[tuple[Uses, Hashable, int]]:
        """The entries with the least choice first, each with its signature and how many earlier entries share that."""
        key = (self.storage.version, namespace, per_pod)
        if not self._last_entries or self._last_entries[0] != key:
            seen: Counter[Hashable] = Counter()
            entries = []
            for entry in sorted(per_pod, key=lambda one: not Needs(self.storage, namespace, one, predicted=True).tied):
                likeness: Hashable = (namespace, signature(entry))
                entries.append((entry, likeness, seen[likeness]))
                seen[likeness] += 1
            self._last_entries = key, entries
        return self._last_entries[1]
