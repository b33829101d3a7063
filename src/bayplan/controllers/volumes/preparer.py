"""Keeps the engine told of volumes, and makes them ready for the pods that are about to be bound."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

from bayplan.controllers.context import Context
from bayplan.controllers.pod.claimants import PAUSE, Claimant, Wait, warn
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.controllers.volumes.binder import Binder, Setback
from bayplan.model.refusals import Code, Refusal
from bayplan.model.volumes import Attachment, Claim
from bayplan.objects import kinds
from bayplan.objects.meta import Kind
from bayplan.objects.times import spell_duration
from bayplan.objects.words import listed
from bayplan.placement.indexes import unfile
from bayplan.plugins.volumes.needs import Needs
from bayplan.plugins.volumes.objects import catalog
from bayplan.plugins.volumes.stock import Order


def _claims(pod: Claimant) -> list[str]:
    return [f"{pod.facts.pod.namespace}/{use.claim}" for use in pod.facts.pod.volumes if use.claim]


class VolumePreparer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._books = books = context.engine.cache.node_cache.volumes
        self._stock = stock = books.stock
        self._tables: dict[Kind, tuple[dict[str, Any], Callable[[str, Any], None]]] = {
            catalog.STORAGE_CLASS: (stock.classes, stock.put_class),
            catalog.DRIVER: (stock.metered, stock.put_driver),
            catalog.NODE_DRIVERS: (stock.node_drivers, stock.put_node_drivers),
            catalog.CAPACITY: (stock.pools, stock.put_pool),
            catalog.VOLUME: (stock.volumes, stock.put_volume),
            catalog.CLAIM: (stock.claims, stock.put_claim),
            catalog.ATTACHMENT: (stock.attachments, stock.put_attachment),
        }
        self._versions: dict[tuple[Kind, str], str] = {}
        self._pods: dict[str, dict[Claimant, None]] = {}  # by claim
        self._binders: dict[str, Binder] = {}  # by claim
        self._waits: dict[Claimant, Wait] = {}
        self._detaching: dict[str, dict[Claimant, None]] = {}  # by node, the pods that wait for an attach slot
        self._setbacks: dict[Order, Setback] = {}
        self._stale: dict[Hashable, None] = {}  # the tickets of allocations that the news may bear on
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
        ledger, self._changed = self._books.ledger, True
        before = self._stock.claims_of(key) if kind is catalog.VOLUME else []
        store(key, value)
        if kind is catalog.CLAIM:
            self._claim_changed(key, old, value)
        elif kind is catalog.VOLUME:
            self._stale.update(ledger.takers.get(key, {}))
            self._stir([*before, *self._stock.claims_of(key)])
        elif kind is catalog.ATTACHMENT:
            self._attachment_changed(value or old)
        elif kind is catalog.NODE_DRIVERS:
            self._stale.update(ledger.on.get(key, {}))
        elif kind is catalog.CAPACITY:
            self._stale.update(ledger.drawing.get(key, {}))
        else:
            self._stale.update(ledger.unbound)
            self._stir(self._pods)
        return False

    def _stir(self, claims: Iterable[str]) -> None:
        for key in claims:
            self._stale.update(self._books.ledger.users.get(key, {}))
            for pod in self._pods.get(key, ()):
                pod.touch()
            if binder := self._binders.get(key):
                self._context.touch(binder)

    def _claim_changed(self, key: str, old: Claim | None, new: Claim | None) -> None:
        self._stir((key,))
        if not (binder := self._binders.get(key)):
            return
        if old and new and old.node and not (new.node or new.volume):  # how a provisioner asks for another node
            within = spell_duration(self._context.settings.volume_timeout)
            what = f"nothing was provisioned within {within}" if binder.overdue else "the provisioner gave up"
            for pod in binder.pods:
                warn(
                    self._context,
                    pod,
                    Code.VOLUME_CLAIM,
                    f"{what} for the volume claim {key.partition('/')[2]} on {old.node}",
                )
            order = self._stock.order(key.partition("/")[0], new.terms)
            if order not in self._setbacks:
                forget = partial(self._setbacks.pop, order, None)
                self._setbacks[order] = Setback(self._context, partial(self._shun, order), forget)
            self._setbacks[order].add(old.node)
        self._retire(key)

    def _retire(self, key: str) -> None:
        claim, binder = self._stock.claims.get(key), self._binders[key]
        if not binder.pods and not (claim and claim.node and not claim.volume):
            binder.overdue = False
            del self._binders[key]

    def _shun(self, order: Order, nodes: tuple[str, ...]) -> None:
        self._stock.shun(order, nodes)
        self._stale.update(self._books.ledger.unbound)
        self._changed = True
        if not nodes:  # time has brought this, so no batch of news is about to end
            self.load()

    def _attachment_changed(self, attachment: Attachment | None) -> None:
        assert attachment
        node = attachment.node
        users = (pod for key in self._stock.claims_of(attachment.volume) for pod in self._pods.get(key, ()))
        if any(node in (pod.facts.node, pod.target) for pod in users):
            self._stock.note_use(node, attachment.volume)
        self._stale.update(self._books.ledger.on.get(node, {}))
        for pod in self._detaching.get(node, ()):
            pod.touch()

    def load(self) -> None:
        if not self._changed:
            return
        engine, stale = self._context.engine, self._stale
        self._changed, self._stale = False, {}
        revised = self._books.revise(stale)
        for node in dict.fromkeys(revised.values()):
            engine.shake(node)
        for ticket in revised:
            for key in self._books.ledger.holdings[ticket].claims():
                if binder := self._binders.get(key):
                    self._context.touch(binder)
                    for pod in binder.pods:
                        pod.touch()
        firsts = (group.first for line in engine.queues.by_leaf.values() for group in line.eq_classes.values())
        if engine.claims or any(each.pod.volumes for workload in firsts for each in workload.pod_sets):
            engine.restocked()
        else:  # nobody in line need be tried again
            engine.cache.version += 1

    def observe(self, pod: Claimant) -> Refusal | None:
        facts, stock = pod.facts, self._stock
        waits = not (pod.gone or facts.node or facts.deleted)
        for key in _claims(pod):
            if pod.gone:
                unfile(self._pods, key, pod)
                continue
            self._pods.setdefault(key, {})[pod] = None
            claim = stock.claims.get(key)
            if claim and facts.node:
                stock.note_use(facts.node, claim.volume)
            elif claim and claim.node and not claim.volume and waits and self._context.ours(facts.scheduler):
                self._binder(key)  # left from before a restart, and perhaps for a node that has no room now
        return Needs(stock, facts.pod.namespace, facts.pod.volumes).obstacle if waits and not pod.target else None

    def _binder(self, key: str) -> Binder:
        if key not in self._binders:
            self._binders[key] = Binder(self._context, key, self._versions)
            self._context.touch(self._binders[key])
        return self._binders[key]

    # Pods that have allocations

    def turn(self, pod: Claimant) -> Turn:
        context, wait = self._context, self._waits.get(pod)
        if wait and not context.engine.cache.node_cache.cluster.suits(pod.facts.pod.shape, pod.target):
            return Turn.REFUSED
        awaited = None if wait and wait.hopeless else self._awaited(pod)
        if awaited == []:
            self._stop_waiting(pod)
            return Turn.GO
        wait = wait or self._waits.setdefault(pod, Wait(context, pod))
        if awaited is None and not wait.hopeless:
            wait.cut_short()
        elif awaited and not wait.announced:
            wait.announced = True
            message = f"It has a seat on {pod.target}, and waits for {listed(awaited)}"
            context.events.record(kinds.POD, pod.facts.metadata, "WaitingForVolumes", message, context.now)
        if context.now < (wait.until or 0):
            return Turn.WAIT
        if awaited:
            binders = [self._binders[key] for key in _claims(pod) if key in self._binders]
            if any(binder.overdue and not binder.failures for binder in binders):
                wait.until = context.now + PAUSE  # until its claim is let go, a new plan would be the same plan
                context.touch(wait)
                return Turn.WAIT
            warn(
                context,
                pod,
                Code.VOLUME_CLAIM,
                f"it waited {spell_duration(context.settings.volume_timeout)} for {listed(awaited)}",
            )
            self._stock.give_up_on(pod.target, self._books.ledger.disks(pod.target))
        return Turn.REFUSED

    def _awaited(self, pod: Claimant) -> list[str] | None:
        """Starts what is due. None if its volumes can no longer be had on its node."""
        stock, ledger, node = self._stock, self._books.ledger, pod.target
        unbound = []
        for key in _claims(pod):
            claim = stock.claims.get(key)
            if not claim or claim.lost or claim.deleting:
                return None
            if not (volume := claim.bound and stock.volumes.get(claim.volume)):
                unbound.append(key)
            elif not stock.within_reach(volume, node):
                return None
        picks = ledger.holdings[pod.uid].picks or {}
        if any(key not in picks and not stock.claims[key].volume for key in unbound):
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
        stock, ledger, node = self._stock, self._books.ledger, pod.target
        attached = stock.attached_for_pods(node)
        if not (going := attached - ledger.disks(node)):
            return False
        limits = stock.drivers_of(node).limits
        counts = Counter(disk.driver for disk in ledger.disks(node) | stock.leftovers(node) | going)
        drivers = {disk.driver for disk in ledger.disks_of(pod.uid) if disk and disk not in attached}
        return any(
            counts[each.driver] > limits[each.driver] for each in going if each.driver in drivers & limits.keys()
        )

    def _stop_waiting(self, pod: Claimant) -> None:
        if wait := self._waits.pop(pod, None):
            wait.stop()
            unfile(self._detaching, wait.node, pod)
            for key in _claims(pod):
                if binder := self._binders.get(key):
                    binder.pods.pop(pod, None)
                    self._retire(key)

    def end(self, pod: Claimant) -> None:
        self._stop_waiting(pod)
