"""Feeds the DRA plugin its objects, and allocates the claims of pods that are about to be bound."""

from collections.abc import Hashable, Iterable
from typing import Any

from bayplan.controllers.context import Context
from bayplan.controllers.dra.allocating import Allocating, Extending, Records
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.controllers.pod.preparer import Claimant, Preparer, Wait, warn
from bayplan.model.dra import Allocation, Cause, Claim
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Kind
from bayplan.objects.times import spell_duration
from bayplan.placement.indexes import unfile
from bayplan.plugins.dra.ledger import Ledger
from bayplan.plugins.dra.needs import needs_of, refusal
from bayplan.plugins.dra.objects import catalog
from bayplan.plugins.dra.objects.claims import StoredClaim


class DevicePreparer(Preparer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plugin = self._plugin = plugin = context.engine.plugins.devices
        self._inventory, self._holdings = plugin.inventory, plugin.holdings
        self._records = Records({}, Ledger(), {}, self._unblock)
        self._pods: dict[str, dict[Claimant, None]] = {}  # by claim or template, those that are not bound
        self._keys: dict[Claimant, list[str]] = {}
        self._allocating: dict[str, Allocating] = {}
        self._extending: dict[Claimant, Extending] = {}
        self._loosened = False  # a change may let in a pod that was refused

    # Facts

    def put(self, kind: Kind, key: str, value: Any) -> bool:
        inventory = self._inventory
        if kind is catalog.CLAIM:
            return self._put_claim(key, value)
        if kind is catalog.SLICE:
            inventory.set_slice(key, value)
            return True  # a share of a card is charged by the card's size
        if kind in catalog.TAINT_RULES:
            inventory.set_rule(f"{kind.api_version}/{key}", value)
            return False
        if kind is catalog.DEVICE_CLASS:
            inventory.set_class(key, value)
        else:
            inventory.set_template(key, value)
            self._recheck(key)
        self._loosened = True
        return True

    def _put_claim(self, key: str, stored: StoredClaim | None) -> bool:
        inventory, holdings, records = self._inventory, self._holdings, self._records
        old, new = inventory.claims.get(key), stored and stored.claim
        records.claims.pop(key, None)
        records.claims.update({key: stored} if stored else {})
        counted = holdings.given.get(key)
        inventory.set_claim(key, new)
        for claim, sign in ((old, -1), (new, 1)):
            records.written.record(claim.allocation.results if claim and claim.allocation else (), sign)
        if allocating := self._allocating.get(key):
            allocating.changed()
            self._retire(key)
        if old and old.allocation and not (new and new.allocation):
            self._unblock()
        holdings.restored(key)
        if (now := holdings.given.get(key)) != counted:
            self._loosened |= bool(counted)
            self._rivals(now)
        if new and new.extended and not old:
            self._stale[new.owner] = None
        came_or_went = not (old and new and old.deleting == new.deleting)
        if came_or_went or now != counted:
            self._stale.update(dict.fromkeys(holdings.users.get(key, ())))
        self._recheck(key)
        self._recheck(f"/{new.owner}" if new and new.extended else "")
        shared = came_or_went and not any(claim.owner for claim in (old, new) if claim)
        self._loosened |= shared
        return shared

    def _rivals(self, allocation: Allocation | None) -> None:
        """Marks as stale the unbound allocations whose planned devices another scheduler may have taken."""
        for home in {self._inventory.home_of(result.device[:2]) for result in allocation.results} if allocation else ():
            self._stale.update(self._unbound(self._holdings.on.get(home, ()) if home else self._holdings.allocs))

    def _unbound(self, alloc_ids: Iterable[Hashable]) -> dict[Hashable, None]:
        return {alloc_id: None for alloc_id in alloc_ids if not self._holdings.allocs[alloc_id].bound}

    def _recheck(self, key: str) -> None:
        for pod in self._pods.get(key, ()):
            pod.touch()

    def _unblock(self) -> None:
        for allocating in filter(None, map(self._allocating.get, self._records.blocked)):
            self._context.touch(allocating)
        self._records.blocked.clear()

    def load(self) -> None:
        engine, changed = self._context.engine, self._inventory.take_changes()
        if changed is None and not (self._stale or self._loosened):
            return
        for node in changed or ():
            self._stale.update(self._unbound(self._holdings.on.get(node, ())))
        stale, self._stale = self._stale, {}
        for node in dict.fromkeys(self._plugin.revise(stale)):
            engine.recheck_node(node)
        for pod in (pod for pod in self._waits if pod.uid in stale) if stale else ():
            pod.touch()
        if changed is not None:
            engine.plugins_changed(changed)
        elif self._loosened:
            engine.plugins_changed()
        elif stale:
            engine.invalidate()
        self._loosened = False

    def observe(self, pod: Claimant) -> Refusal | None:
        facts = pod.facts
        waits = not (pod.gone or facts.node) and self._context.ours(facts.scheduler)
        names = [f"{facts.pod.namespace}/{use.claim or use.template}" for use in facts.pod.devices]
        self._follow(pod, [*names, f"/{pod.uid}"] if waits else [])
        if not waits or pod.target:
            return None
        for key in self._claims(pod):
            # A reservation left by a lost allocation or a restart must keep nobody out, least of all its own gang.
            if pod.uid in self._inventory.claims[key].reserved and not self._context.snapshot:
                self._holdings.let_go(key, pod.uid)
                self._allocator(key).pods[pod] = None
        if isinstance(needs := needs_of(self._inventory, facts.pod), Refusal):
            return needs
        unmade = (need for need in needs if not need.key)
        return next((refusal(Cause.PENDING, need.name, passing=True) for need in unmade), None)

    def _follow(self, pod: Claimant, keys: list[str]) -> None:
        for key in set(self._keys.pop(pod, ())).difference(keys):
            unfile(self._pods, key, pod)
        for key in keys:
            self._pods.setdefault(key, {})[pod] = None
        if keys:
            self._keys[pod] = keys
        for key in () if keys else self._claims(pod):
            if allocating := self._allocating.get(key):
                allocating.pods.pop(pod, None)
                allocating.ready.pop(pod, None)
                self._retire(key)

    def _claims(self, pod: Claimant) -> list[str]:
        keys = (f"{pod.facts.pod.namespace}/{use.claim}" for use in pod.facts.pod.devices if use.claim)
        every = dict.fromkeys((*keys, self._inventory.extended.get(pod.uid, "")))
        return [key for key in every if key in self._inventory.claims]

    def _allocator(self, key: str) -> Allocating:
        if key not in self._allocating:
            self._allocating[key] = Allocating(self._context, key, self._records)
        self._context.touch(self._allocating[key])
        return self._allocating[key]

    def _retire(self, key: str) -> None:
        if self._allocating[key].idle or key not in self._inventory.claims:
            del self._allocating[key]

    # PreBind

    def _timed_out(self, pod: Claimant, wait: Wait, awaited: list[str]) -> Turn:
        context = self._context
        within = spell_duration(context.settings.volume_timeout)
        warn(context, pod, Code.DEVICE_CLAIM, f"its devices were not ready within {within}")
        for key in self._inventory.claims if self._records.blocked else ():
            self._holdings.keep(key)
        self._stale.update(self._unbound(self._holdings.allocs))
        return Turn.REFUSED

    def _awaited(self, pod: Claimant) -> list[str] | None:
        holding, inventory = self._holdings.allocs.get(pod.uid), self._inventory
        awaited: list[str] = []
        for name, (key, planned) in holding.shares.items() if holding else ():
            given = self._holdings.given.get(key)
            if not planned or not given or not inventory.admits(given.terms, pod.target):
                return None
            if not name and all(use.name for use in pod.facts.pod.devices):
                self._context.touch(self._extending.setdefault(pod, Extending(self._context, pod)))
                awaited.append(name)
            if not isinstance(key, str):
                continue
            if not (claim := inventory.claims.get(key)) or claim.deleting or self._has_failed(pod, key, claim):
                return None
            allocating = self._allocator(key)
            allocating.pods[pod] = allocating.ready[pod] = None
            attached = all((each.device, due) in claim.conditions for each in given.results for due in each.awaits)
            if claim.allocation != given or pod.uid not in claim.reserved or not attached:
                awaited.append(name)
        return awaited

    def _has_failed(self, pod: Claimant, key: str, claim: Claim) -> bool:
        for result in claim.allocation.results if claim.allocation else ():
            if failure := next((each for each in result.fails_on if (result.device, each) in claim.conditions), None):
                warn(self._context, pod, Code.DEVICE_CLAIM, f"the driver reports {failure} for the claim {key}")
                return True
        return False

    def end(self, pod: Claimant) -> None:
        self._extending.pop(pod, None)
        super().end(pod)
        for allocating in filter(None, map(self._allocating.get, self._claims(pod))):
            allocating.ready.pop(pod, None)
            self._context.touch(allocating)
