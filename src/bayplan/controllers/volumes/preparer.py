"""Feeds the volume plugin its objects, and gets volumes for the claims of pods that are about to be bound."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from bayplan.controllers.context import Context
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.controllers.pod.preparer import PAUSE, Claimant, Preparer, Wait, warn
from bayplan.controllers.volumes.binder import Binder, ProvisioningBackoff
from bayplan.model.refusals import Code, Refusal
from bayplan.model.volumes import Attachment, Claim
from bayplan.objects import kinds
from bayplan.objects.meta import Kind
from bayplan.objects.times import spell_duration
from bayplan.objects.words import listed
from bayplan.placement.indexes import unfile
from bayplan.plugins.volumes.cache import ClaimSort
from bayplan.plugins.volumes.needs import Needs
from bayplan.plugins.volumes.objects import catalog


def _claims(pod: Claimant) -> list[str]:
    return [f"{pod.facts.pod.namespace}/{use.claim}" for use in pod.facts.pod.volumes if use.claim]


class VolumePreparer(Preparer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plugin = self._plugin = plugin = context.engine.plugins.volumes
        self._storage = storage = plugin.storage
        self._tables: dict[Kind, tuple[dict[str, Any], Callable[[str, Any], None]]] = {
            catalog.STORAGE_CLASS: (storage.classes, storage.put_class),
            catalog.DRIVER: (storage.metered, storage.put_driver),
            catalog.NODE_DRIVERS: (storage.node_drivers, storage.put_node_drivers),
            catalog.CAPACITY: (storage.pools, storage.put_pool),
            catalog.VOLUME: (storage.volumes, storage.put_volume),
            catalog.CLAIM: (storage.claims, storage.put_claim),
            catalog.ATTACHMENT: (storage.attachments, storage.put_attachment),
        }
        self._versions: dict[tuple[Kind, str], str] = {}
        self._pods: dict[str, dict[Claimant, None]] = {}  # by claim
        self._binders: dict[str, Binder] = {}  # by claim
        self._detaching: dict[str, dict[Claimant, None]] = {}  # by node, the pods that wait for an attach slot
        self._backoffs: dict[ClaimSort, ProvisioningBackoff] = {}
        self._changed = False

    # Facts

    def put(self, kind: Kind, key: str, value: Any) -> bool:
        if kind in (catalog.CLAIM, catalog.VOLUME):
            self._versions.pop((kind, key), None)
            if value:
                self._versions[kind, key], value = value
        table, store = self._tables[kind]
        if (old := table.get(key)) == value:
            return False
        ledger, self._changed = self._plugin.ledger, True
        before = self._storage.claims_of(key) if kind is catalog.VOLUME else []
        store(key, value)
        if kind is catalog.CLAIM:
            self._claim_changed(key, old, value)
        elif kind is catalog.VOLUME:
            self._stale.update(ledger.takers.get(key, {}))
            self._recheck([*before, *self._storage.claims_of(key)])
        elif kind is catalog.ATTACHMENT:
            self._attachment_changed(value or old)
        elif kind is catalog.NODE_DRIVERS:
            self._stale.update(ledger.on.get(key, {}))
        elif kind is catalog.CAPACITY:
            self._stale.update(ledger.drawing.get(key, {}))
        else:
            self._stale.update(ledger.unbound)
            self._recheck(self._pods)
        return False

    def _recheck(self, claims: Iterable[str]) -> None:
        for key in claims:
            self._stale.update(self._plugin.ledger.users.get(key, {}))
            for pod in self._pods.get(key, ()):
                pod.touch()
            if binder := self._binders.get(key):
                self._context.touch(binder)

    def _claim_changed(self, key: str, old: Claim | None, new: Claim | None) -> None:
        self._recheck((key,))
        if not (binder := self._binders.get(key)):
            return
        if old and new and old.node and not (new.node or new.volume):  # how a provisioner asks for another node
            within = spell_duration(self._context.settings.volume_timeout)
            what = f"nothing was provisioned within {within}" if binder.overdue else "the provisioner gave up"
            what += f" for the volume claim {key.partition('/')[2]} on {old.node}"
            for pod in binder.pods:
                warn(self._context, pod, Code.VOLUME_CLAIM, what)
            sort = self._storage.sort_of(key.partition("/")[0], new.terms)
            if sort not in self._backoffs:
                forget = partial(self._backoffs.pop, sort, None)
                self._backoffs[sort] = ProvisioningBackoff(self._context, partial(self._avoid, sort), forget)
            self._backoffs[sort].add(old.node)
        self._retire(key)

    def _retire(self, key: str) -> None:
        claim, binder = self._storage.claims.get(key), self._binders[key]
        if not binder.pods and not (claim and claim.node and not claim.volume):
            binder.overdue = False
            del self._binders[key]

    def _avoid(self, sort: ClaimSort, nodes: tuple[str, ...]) -> None:
        self._storage.avoid(sort, nodes)
        self._stale.update(self._plugin.ledger.unbound)
        self._changed = True
        if not nodes:  # a timer has brought this, so no call of `load` is about to follow
            self.load()

    def _attachment_changed(self, attachment: Attachment | None) -> None:
        assert attachment
        node = attachment.node
        users = (pod for key in self._storage.claims_of(attachment.volume) for pod in self._pods.get(key, ()))
        if any(node in (pod.facts.node, pod.target) for pod in users):
            self._storage.note_use(node, attachment.volume)
        self._stale.update(self._plugin.ledger.on.get(node, {}))
        for pod in self._detaching.get(node, ()):
            pod.touch()

    def load(self) -> None:
        if not self._changed:
            return
        engine, stale = self._context.engine, self._stale
        self._changed, self._stale = False, {}
        revised = self._plugin.revise(stale)
        for node in dict.fromkeys(revised.values()):
            engine.recheck_node(node)
        for alloc_id in revised:
            for key in self._plugin.ledger.holdings[alloc_id].claims():
                if binder := self._binders.get(key):
                    self._context.touch(binder)
                    for pod in binder.pods:
                        pod.touch()
        if engine.view.preemptors or engine.view.any_pending(lambda w: any(each.pod.volumes for each in w.pod_sets)):
            engine.plugins_changed()
        else:  # nobody in line need be tried again
            engine.invalidate()

    def observe(self, pod: Claimant) -> Refusal | None:
        facts, storage = pod.facts, self._storage
        waits = not (pod.gone or facts.node or facts.deleted)
        for key in _claims(pod):
            if pod.gone:
                unfile(self._pods, key, pod)
                continue
            self._pods.setdefault(key, {})[pod] = None
            claim = storage.claims.get(key)
            if claim and facts.node:
                storage.note_use(facts.node, claim.volume)
            elif claim and claim.node and not claim.volume and waits and self._context.ours(facts.scheduler):
                self._binder(key)  # left from before a restart, and perhaps for a node that has no room now
        return Needs(storage, facts.pod.namespace, facts.pod.volumes).obstacle if waits and not pod.target else None

    def _binder(self, key: str) -> Binder:
        if key not in self._binders:
            self._binders[key] = Binder(self._context, key, self._versions)
            self._context.touch(self._binders[key])
        return self._binders[key]

    # PreBind

    def pre_bind(self, pod: Claimant) -> Turn:
        if pod in self._waits and not self._context.view.suits(pod.facts.pod, pod.target):
            return Turn.REFUSED
        if (turn := super().pre_bind(pod)) is Turn.GO:
            self.end(pod)
        return turn

    def _announce(self, pod: Claimant, awaited: list[str]) -> None:
        message = f"It is placed on {pod.target}, and waits for {listed(awaited)}"
        self._context.events.record(kinds.POD, pod.facts.metadata, "WaitingForVolumes", message, self._context.now)

    def _timed_out(self, pod: Claimant, wait: Wait, awaited: list[str]) -> Turn:
        context = self._context
        binders = [self._binders[key] for key in _claims(pod) if key in self._binders]
        if any(binder.overdue and not binder.failures for binder in binders):
            wait.until = context.now + PAUSE  # until its claim is let go, a new plan would be the same plan
            context.touch(wait)
            return Turn.WAIT
        waited = spell_duration(context.settings.volume_timeout)
        warn(context, pod, Code.VOLUME_CLAIM, f"it waited {waited} for {listed(awaited)}")
        self._storage.give_up_on(pod.target, self._plugin.ledger.disks(pod.target))
        return Turn.REFUSED

    def _awaited(self, pod: Claimant) -> list[str] | None:
        storage, ledger, node = self._storage, self._plugin.ledger, pod.target
        unbound = []
        for key in _claims(pod):
            claim = storage.claims.get(key)
            if not claim or claim.lost or claim.deleting:
                return None
            if not (volume := claim.bound and storage.volumes.get(claim.volume)):
                unbound.append(key)
            elif not storage.within_reach(volume, node):
                return None
        picks = ledger.holdings[pod.uid].picks or {}
        if any(key not in picks and not storage.claims[key].volume for key in unbound):
            return None
        for key in unbound:
            if pod not in (binder := self._binder(key)).pods:
                binder.pods[pod] = None
                self._context.touch(binder)
        if not unbound and self._lacks_slot(pod):
            self._detaching.setdefault(node, {})[pod] = None
            return ["the volumes of ended pods to be detached"]
        return [f"the volume claim {key.partition('/')[2]}" for key in unbound]

    def _lacks_slot(self, pod: Claimant) -> bool:
        """Allocations are planned as if a pod's volumes left its node with it, which takes a little longer."""
        storage, ledger, node = self._storage, self._plugin.ledger, pod.target
        attached = storage.attached_for_pods(node)
        if not (going := attached - ledger.disks(node)):
            return False
        limits = storage.drivers_of(node).limits
        counts = Counter(disk.driver for disk in ledger.disks(node) | storage.leftovers(node) | going)
        drivers = {disk.driver for disk in ledger.disks_of(pod.uid) if disk and disk not in attached}
        return any(counts[name] > limits[name] for name in drivers & limits.keys() & {each.driver for each in going})

    def end(self, pod: Claimant) -> None:
        if wait := self._waits.pop(pod, None):
            wait.stop()
            unfile(self._detaching, wait.node, pod)
            for key in _claims(pod):
                if binder := self._binders.get(key):
                    binder.pods.pop(pod, None)
                    self._retire(key)
