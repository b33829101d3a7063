"""The engine's face: facts go in, decisions come out."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from bayplan.model.clock import Millis
from bayplan.model.node import Node
from bayplan.model.numa import Report
from bayplan.model.pod import Pod, Shape
from bayplan.model.refusals import Refusal
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission, Cause, Workload
from bayplan.placement.cluster import Cluster
from bayplan.plugins.dra.books import Devices
from bayplan.plugins.numa.kubelets import Kubelets
from bayplan.plugins.volumes.books import Volumes
from bayplan.quota.accounts import Leaf
from bayplan.scheduler.cache import Cache, Layout
from bayplan.scheduler.cycle import Round
from bayplan.scheduler.decisions import Admit, Decision, Preempt
from bayplan.scheduler.faults import Blame, Faults, Stage, culprit_of, refusal_for
from bayplan.scheduler.fit.offers import Lack, Offer, Search
from bayplan.scheduler.fit.planning import stands
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.gangs.repair import Repair, keep_room, let_room_go, room_for_the_rest
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.preemption.shrinking import hand_over, part_of, split_off
from bayplan.scheduler.preemption.unqueued import is_placeholder
from bayplan.scheduler.promises import check_admission, check_books
from bayplan.scheduler.queue.manager import ANYTHING, EquivalenceClass, QueueManager
from bayplan.scheduler.reservations.reservations import Reservations
from bayplan.scheduler.runs import GROWTH, Part, Phase, Run, job_key
from bayplan.scheduler.transaction import Transaction

MOST_ENDED = 5000


class Engine:
    def __init__(self, cache: Cache, *, validating: bool = False) -> None:
        self.cache = cache
        self.queues = QueueManager(cache)
        self.reservations = Reservations(cache, self.queues)
        self.claims: dict[str, tuple[Offer, list[Run]]] = {}  # preemptors, and whom they wait for
        self.repairs: dict[str, Repair] = {}  # the gangs that wait for their victims to go
        self.shaken: dict[str, None] = {}  # gangs whose allocations may no longer be good; the driver takes these
        self.tried: dict[
            EquivalenceClass, None
        ] = {}  # groups whose reason for waiting may be new; the driver takes these
        self.ended: deque[tuple[Run, Millis]] = deque(maxlen=MOST_ENDED)  # for people: no decision reads it
        self.faults = Faults(strict=validating)
        self.failed: dict[str, Exception] = {}  # those that a round has set aside; the driver takes these
        self._validating = validating
        self._entitled: set[str] = set()
        self._nodes_changed = self._freed = self._newcomers = False
        self._decisions: list[Decision] = []

    @classmethod
    def empty(cls, settings: Settings, *, boundless: bool = False, validating: bool = False) -> "Engine":
        node_cache = NodeCache(Cluster(settings.strategy), Kubelets(), Volumes(), Devices(), boundless=boundless)
        return cls(Cache(settings, node_cache), validating=validating)

    def copy(self) -> "Engine":
        twin = Engine(self.cache.copy())
        twin.queues.take_over(self.queues)
        runs = twin.cache.runs
        for key, (offer, awaited) in self.claims.items():
            twin.claims[key] = (offer, [runs[run.workload.key] for run in awaited if self._present(run)])
        twin.repairs, twin.faults = dict(self.repairs), self.faults
        twin._entitled, twin._freed = set(self._entitled), True
        return twin

    # The cluster

    def set_node(self, node: Node) -> None:
        if self.cache.node_cache.set_node(node.name, node):
            self._node_changed(node.name)

    def remove_node(self, name: str) -> None:
        self.cache.node_cache.set_node(name, None)
        self.cache.unqueued.forget(name)
        self._node_changed(name)

    def restocked(self, nodes: Iterable[str] = ()) -> None:
        """Volumes or devices have come, gone or changed, so anyone may have become viable.

        The allocations that are held on `nodes` are checked again.
        """
        self.cache.version += 1
        self._nodes_changed = self._freed = True
        for name in nodes:
            self.cache.node_cache.redress(name)
            self._node_changed(name)

    def set_report(self, node: str, report: Report | None) -> None:
        news = self.cache.node_cache.kubelets.is_news(node, report)
        self.cache.node_cache.set_report(node, report)
        if news:
            self._node_changed(node)
        else:
            self._room_freed()
            self.shake(node)

    def set_namespace(self, name: str, labels: dict[str, str] | None) -> None:
        cache = self.cache
        if cache.namespaces.get(name) == labels:
            return
        if labels is None:
            del cache.namespaces[name]
        else:
            cache.namespaces[name] = labels
        cache.node_cache.cluster.set_namespace(name, labels)
        cache.version += 1
        for workload in [each for each in self.queues if each.pod_sets[0].pod.namespace == name]:
            self.queues.remove(workload.key)
            self.queues.add(workload)
        self.queues.wake(Lack.ROOM)

    def set_layout(self, layout: Layout) -> None:
        if layout != self.cache.layout:
            for key in list(self.claims):
                self._requeue(self.cache.runs[key])
                self._entitled.add(key)
            self.cache.set_layout(layout)
            self.cache.feuds.clear()
            self.queues.rebuild()

    # Workloads

    def submit(self, workload: Workload, *, requeued: bool = False) -> None:
        """Have it wait, or change it while it waits."""
        key = workload.key
        run = self.cache.runs.get(key)
        if (run.workload if run and run.phase is Phase.CLAIMING else self.queues.get(key)) == workload:
            return
        self._drop(key)
        if not requeued:
            self._newcomers = True
            self.cache.feuds.clear()
        self.queues.add(workload)
        self.queues.wake(Lack.LEAVE)

    def waits(self, key: str) -> bool:
        return key in self.claims or self.queues.get(key) is not None

    def entitle(self, key: str) -> None:
        """Victims were evicted for this waiting workload before the engine started, so it goes first."""
        self._entitled.add(key)

    def resume(self, workload: Workload, admission: Admission, counts: tuple[int, ...], *, leaving: bool) -> Run:
        """The cluster says that it is admitted and needs `counts` pods. Its allocations stay as they are."""
        cache, key = self.cache, workload.key
        if part := cache.parts.get(key):
            if leaving or all(grant.count <= kept for grant, kept in zip(admission.grants, part.kept, strict=True)):
                self.cancel_shrinking(key)
            else:
                counts = tuple(map(min, counts, part.kept))
        run = Run(workload, admission, (), Phase.LEAVING if leaving else Phase.RUNNING)
        run.counts, run.usage = counts, admission.usage(counts)
        if old := cache.runs.get(key):
            run.pods = old.pods
            run.phase = Phase.LEAVING if old.phase is Phase.LEAVING else run.phase
            if (old.workload, old.usage, old.counts, old.since, old.phase) == (
                (workload, run.usage, counts, run.since, run.phase)
            ):
                return old
            cache.remove(old)
            self.claims.pop(key, None)
            if (old.usage, old.counts, old.workload.priority) != (run.usage, counts, workload.priority):
                self._released(old)
            if old.deadline != run.deadline:  # holds move, and may let others pass
                self.queues.wake(Lack.LEAVE)
            if old.workload.priority != workload.priority:  # new input, so who evicted whom no longer counts
                cache.feuds.clear()
        else:
            run.pods = cache.pods_of(workload, admission)
            self.queues.remove(key)
            if workload.foreign and is_placeholder(workload):
                self._note_retaking(key)
        cache.add(run)
        self.queues.started(workload)
        if leaving and self.repairs:
            self._end_repair(key)
        return run

    def extend(self, run: Run, run_limit: Millis | None) -> None:
        """It may run for longer than was planned."""
        self.cache.remove(run)
        run.workload = replace(run.workload, run_limit=run_limit)
        self.cache.add(run)
        self.queues.wake(Lack.LEAVE)

    def set_floors(self, key: str, floors: tuple[int, ...] | None) -> None:
        """By pod set, the fewest pods that an elastic job runs on with. None: it is evicted whole."""
        if floors is None:
            self.cache.floors.pop(key, None)
        else:
            self.cache.floors[key] = floors

    def resume_shrinking(self, key: str, kept: tuple[int, ...], uids: Collection[str]) -> None:
        """Before the engine started, the job was told to give up these pods, and the quota for all beyond `kept`."""
        run = self.cache.runs[key]
        granted = tuple(grant.count for grant in run.admission.grants)
        if (kept := tuple(map(min, kept, run.counts))) != granted:
            run.counts = granted  # its Workload's spec is reduced first
            allocs = [alloc for alloc in self.cache.node_cache.of(key) if alloc.uid in uids]
            split_off(self.cache, part_of(self.cache, run, kept, allocs))

    def cancel_shrinking(self, key: str) -> None:
        """What is left of the part that the job was giving up is its own again."""
        cache = self.cache
        if part := cache.parts.get(key):
            run = cache.runs[key]
            cache.remove(part)
            cache.remove(run)
            run.counts = tuple(map(sum, zip(run.counts, part.counts, strict=True)))
            run.usage = run.admission.usage(run.counts)
            cache.add(run)
            hand_over(cache, part.allocs(cache.node_cache), key)
            self._released(part)
            for waiting, (_, awaited) in self.claims.items():  # if all of the job goes instead, they wait for that
                if any(each.workload.key == part.workload.key for each in awaited):
                    self.claims[waiting][1].append(run)

    def set_starting(self, workload: Workload, *, starting: bool) -> None:
        """Whether its pods have yet to be ready. Where the settings say so, no job is admitted meanwhile."""
        rules = self.cache.settings.pods_ready
        if starting and rules and rules.block_admission:
            self.cache.starting[workload.key] = workload.name
        elif self.cache.starting.pop(workload.key, None):
            self.queues.wake(Lack.LEAVE)

    def forget(self, key: str) -> None:
        """It has ended or gone, whether it waited or ran. Its real pods keep their allocations until they go too."""
        if self._drop(key):
            self._entitled.discard(key)
            self.cache.feuds.clear()

    def release(self, key: str) -> None:
        """As `forget`, for a victim that has gone: that is the engine's own doing, not new input."""
        self._drop(key)

    def set_aside(self, key: str, refusal: Refusal) -> None:
        """If it waits, it leaves its line and gives up any claim. If it runs, it keeps what it has."""
        self.cache.aside[key] = refusal
        self._sort_again(key)

    def take_back(self, key: str) -> None:
        if self.cache.aside.pop(key, None):
            self._sort_again(key)

    def _sort_again(self, key: str) -> None:
        for each in (key, key + GROWTH):
            if workload := self.cache.runs[each].workload if each in self.claims else self.queues.get(each):
                self._drop(each)
                self.queues.add(workload)
        self.cache.version += 1
        self.queues.wake(ANYTHING)

    def reprieve(self, key: str) -> None:
        """A victim that was never told of its eviction runs on."""
        if key in self.cache.parts:
            self.cancel_shrinking(key)
        elif run := self.cache.leaving.get(key):
            self.cache.remove(run)
            run.phase = Phase.RUNNING
            self.cache.add(run)
            self._room_freed()

    # Pods

    def add_pod(self, uid: str, pod: Pod, node: str, owner: str, pod_set: int = 0, *, started: bool = False) -> None:
        """The cluster says that a pod is on a node."""
        node_cache = self.cache.node_cache
        old = node_cache.by_uid.get(uid)
        if old and (part := self.cache.parts.get(owner)) and old.owner == part.workload.key:
            owner = old.owner
        if old and old.bound and (old.node, old.owner, old.pod_set) == (node, owner, pod_set) and old.pod == pod:
            old.started = started
            return
        new = Allocation(pod, node, owner, pod_set, uid)
        new.bound, new.started = True, started
        if old:
            node_cache.replace(old, new)
            self._room_freed()
        else:
            held = (
                alloc
                for alloc in node_cache.on(node)
                if (alloc.owner, alloc.pod_set, alloc.uid) == (owner, pod_set, None)
            )
            if owner != uid and (alloc := next(held, None)):
                node_cache.remove(alloc)
            node_cache.add(new)
        self.cache.version += 1
        self.queues.wake(Lack.PEERS)
        if not (old and old.node == node and old.pod == pod and node_cache.plain(pod)):  # or it only confirms a binding
            self.shake(node)

    def remove_pod(self, uid: str, *, ran: bool = True) -> None:
        """The pod has ended or gone. A gang keeps the allocation, until `Gang.trim` finds that it is not needed."""
        node_cache = self.cache.node_cache
        if not (alloc := node_cache.by_uid.get(uid)):
            return
        node_cache.remove(alloc)
        if ran and alloc.bound:
            node_cache.kubelets.pardon(alloc.node)
        run = self.cache.runs.get(alloc.owner)
        if run and not run.workload.is_pod and run.phase is Phase.RUNNING:
            self.shaken[alloc.owner] = None
            node_cache.add(Allocation(run.pods[alloc.pod_set], alloc.node, alloc.owner, alloc.pod_set))
        self._room_freed()

    def rejected(self, node: str, shape: Shape, reason: str) -> None:
        """The kubelet refused a pod. No pod of that size goes there again until the node changes."""
        self.cache.node_cache.kubelets.rejected(node, shape, reason)
        self.cache.version += 1
        self.shake(node)

    def shake(self, node: str) -> None:
        """The allocations that are held there may no longer be good."""
        self.shaken.update((alloc.owner, None) for alloc in self.cache.node_cache.on(node) if not alloc.uid)

    def gang(self, key: str) -> Gang:
        return Gang(self.cache.node_cache, self.cache.runs[key])

    def mend(self, key: str, *, from_queues: bool = True, due: Sequence[int] | None = None) -> bool:
        """`Gang.mend`, and failing that evict those whose going makes the gang whole. Whether it is whole now.

        While they go, its key is in `repairs` and their room is kept for it. Without `from_queues`, only pods with no
        queue are evicted. With `due`, nobody is evicted while each pod set has allocations for that many pods.
        """
        cache, gang = self.cache, self.gang(key)
        run, repair = cache.runs[key], self.repairs.get(key)
        if repair and not any(each in cache.leaving for each in repair.awaited):
            self._end_repair(key)
            gang.hold([nodes[: max(0, short)] for nodes, short in zip(repair.plan, gang.shortfall(), strict=True)])
        if gang.mend():
            self._end_repair(key)
            return True
        if due is not None and all(len(nodes) >= pods for nodes, pods in zip(gang.plan(), due, strict=True)):
            return False
        if key not in self.repairs and (found := room_for_the_rest(cache, run, from_queues=from_queues)):
            self.repairs[key] = Repair(found.plan, [each.workload.key for each in (*found.victims, *found.awaited)])
            self._evict(run.workload, run.admission, found.victims)
            keep_room(cache, run, found.plan)
            cache.version += 1
        return False

    def allocations_changed(self) -> None:
        """The driver has moved allocations through a `Gang`, or a claim has let go of something."""
        self._room_freed()

    # Deciding

    @property
    def busy(self) -> bool:
        """Whether `schedule` has anything to look at."""
        return self.queues.restless or self._nodes_changed or bool(self._decisions or (self._freed and self.claims))

    def schedule(self, now: Millis, rounds: int = 64) -> list[Decision]:
        """Play some rounds, and stop early after an eviction so that the driver can start on it."""
        self.cache.now = now
        self._decisions = [self._still_due(each) for each in self._decisions]
        try:
            self._play(rounds)
        except Exception as error:
            # Every transaction has been undone by now. With no culprit named, the likeliest is whoever came last.
            key = job_key(culprit_of(error) or next(reversed(self.queues.eq_classes), ""))
            if self.faults.strict or not key:
                raise
            self.failed[key], self._freed = error, True
            self.set_aside(key, refusal_for(Stage.DECIDING, error))
        if self._validating:
            check_books(self.cache)
        decisions, self._decisions = self._decisions, []
        return decisions

    def _play(self, rounds: int) -> None:
        cache, queues = self.cache, self.queues
        if cache.ripe_at is not None and cache.ripe_at <= cache.now:
            cache.ripe_at = None
            queues.wake(ANYTHING)
        if self._nodes_changed:
            self._nodes_changed = False
            queues.reconsider()
        self._serve_preemptors()
        if self._newcomers:  # they must not get to freed room before those who were waiting for it
            self._newcomers = False
            queues.unpark()
        for _ in range(rounds):
            if not (heads := queues.heads()):
                if queues.unpark():
                    continue
                break
            self.tried.update(dict.fromkeys(heads))
            before = len(self._decisions)
            Round(cache, queues, self.reservations, self._accept).play(heads)
            if any(isinstance(decision, Preempt) for decision in self._decisions[before:]):
                break

    def _still_due(self, decision: Decision) -> Decision:
        """A repair decides between two calls of `schedule`, and a victim may have ended since."""
        assert isinstance(decision, Preempt)
        cache = self.cache
        victims = (pair for pair in decision.victims if pair[0].key in cache.leaving or pair[0].key in cache.parts)
        return Preempt(decision.workload, decision.admission, tuple(victims))

    def _serve_preemptors(self) -> None:
        """Those for whom room was made come before every line."""
        cache = self.cache
        if self._freed:
            self._freed = False
            for key in sorted(self.claims, key=lambda key: cache.runs[key].workload.rank):
                with Blame(key):
                    self._redeem(cache.runs[key])
        entitled = [workload for key in self._entitled if (workload := self.queues.get(key))]
        for workload in sorted(entitled, key=lambda workload: workload.rank):
            if eq_class := self.queues.eq_classes.get(workload.key):
                leaf = eq_class.queue.leaf
                with Blame(workload.key):
                    if isinstance(offer := Search(cache, workload, leaf, entitled=True).run(), Offer):
                        self._accept(workload, leaf, offer)
        self._entitled.clear()

    def _redeem(self, run: Run) -> None:
        cache, workload, leaf = self.cache, run.workload, run.leaf
        claimed, awaited = self.claims[workload.key]
        with Transaction(cache.node_cache) as txn:
            txn.remove(run)
            offer = Offer(claimed.choice, claimed.wants, claimed.plan)
            found = offer if self._stands(workload, offer, leaf) else Search(cache, workload, leaf, preempt=False).run()
        waiting = any(map(self._present, awaited))
        # While victims are still going, only an offer that is as good as the claim is worth taking instead.
        if isinstance(found, Offer) and (not waiting or found.choice.usage == claimed.choice.usage):
            self._drop(workload.key)
            self._accept(workload, leaf, found)
        elif not waiting:
            self._requeue(run)
            self._entitled.add(workload.key)

    def _stands(self, workload: Workload, offer: Offer, leaf: Leaf | None) -> bool:
        fits = stands(self.cache.node_cache, offer.wants, offer.plan)
        return fits and (not leaf or leaf.admits(workload, offer.choice.usage))

    def _accept(self, workload: Workload, leaf: Leaf | None, offer: Offer) -> None:
        cache, key = self.cache, workload.key
        if self._validating:
            check_admission(cache, workload, leaf, offer)
        admission = offer.admission(leaf, cache)
        phase = Phase.RUNNING if offer.victims is None else Phase.CLAIMING
        run = Run(workload, admission, tuple(want.pod for want in offer.wants), phase)
        self.queues.remove(key)
        cache.add(run)
        try:  # before anyone is told or evicted, so that a fault leaves nothing behind
            if not (workload.is_pod and offer.immediate):
                Gang(cache.node_cache, run).hold(offer.plan)
            elif not cache.node_cache.boundless:
                cache.node_cache.add(Allocation(run.pods[0], offer.plan[0][0], key, 0, key))
        except Exception:
            self._requeue(run)
            self.remove_pod(key, ran=False)
            raise
        if offer.victims is None:
            self._decisions.append(Admit(workload, admission))
            if leaf and not workload.application:
                self.set_starting(workload, starting=True)
            if history := cache.history(workload.local_queue):
                history.charge_entry(run.usage, cache.now)
        else:
            self.claims[key] = (offer, [*offer.victims, *offer.awaited])
            self._evict(workload, admission, offer.victims)
        self.queues.started(workload)
        self.queues.wake(Lack.PEERS | Lack.LEAVE)

    def _evict(self, workload: Workload, admission: Admission, victims: dict[Run, Cause]) -> None:
        cache, named = self.cache, []
        foreign = (run for run in victims if run.workload.foreign and is_placeholder(run.workload))
        cache.unqueued.cleared(alloc.node for run in foreign for alloc in run.allocs(cache.node_cache))
        for victim, cause in victims.items():
            if isinstance(victim, Part):
                victim.chosen = workload, cause
                split_off(cache, victim)
                whole = cache.runs[victim.whole].workload
            else:
                cache.remove(victim)
                victim.phase, whole = Phase.LEAVING, victim.workload
                cache.add(victim)
                self._end_repair(whole.key)
            cache.feuds.add(frozenset((job_key(workload.key), whole.key)))
            if workload.local_queue is None and whole.local_queue is not None:  # no job evicts it in return
                cache.feuds.add(frozenset((workload.key,)))
            named.append((whole, cause))
        self._decisions.append(Preempt(workload, admission, tuple(named)))

    def _end_repair(self, key: str) -> None:
        if self.repairs.pop(key, None):
            let_room_go(self.cache, key)
            self._room_freed()

    def _note_retaking(self, key: str) -> None:
        node_cache = self.cache.node_cache
        for node in {alloc.node for alloc in node_cache.of(key)}:
            if any(not alloc.started and alloc.owner != key for alloc in node_cache.on(node)):
                self.cache.unqueued.retaken(node, self.cache.now)

    def _present(self, run: Run) -> bool:
        return run.workload.key in self.cache.leaving

    def _requeue(self, run: Run) -> None:
        self._drop(run.workload.key)
        self.queues.add(run.workload)

    def _drop(self, key: str) -> bool:
        cache = self.cache
        if run := cache.runs.get(key):
            self.cancel_shrinking(key)
            self._end_repair(key)
            cache.floors.pop(key, None)
            gang = Gang(cache.node_cache, run)
            gang.release(held := gang.held())
            for alloc in held:
                cache.node_cache.kubelets.moved_on(alloc.node)
            cache.remove(run)
            self.claims.pop(key, None)
            if run.phase is not Phase.CLAIMING and not run.workload.foreign:
                self.ended.append((run, cache.now))
            self.set_starting(run.workload, starting=False)
            self._released(run)
        elif self.queues.get(key):
            self.queues.remove(key)
            self.queues.wake(Lack.LEAVE)
        else:
            return False
        return True

    def _released(self, run: Run) -> None:
        if run.leaf:
            self.queues.wake(Lack.QUOTA, run.leaf.root)
        self._room_freed()

    def _room_freed(self) -> None:
        self.cache.version += 1
        self._freed = True
        self.queues.wake(Lack.ROOM)

    def _node_changed(self, name: str) -> None:
        self.cache.version += 1
        self.cache.nodes_changed()
        self.cache.node_cache.kubelets.pardon(name)
        self.cache.feuds.clear()
        self._nodes_changed = self._freed = True
        self.shaken.update((alloc.owner, None) for alloc in self.cache.node_cache.on(name) if alloc.owner != alloc.uid)
