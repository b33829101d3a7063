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
from bayplan.scheduler.cache import Layout, World
from bayplan.scheduler.cycle import Round
from bayplan.scheduler.decisions import Admit, Decision, Preempt
from bayplan.scheduler.faults import Blame, Faults, Stage, culprit_of, refusal_for
from bayplan.scheduler.fit.offers import Lack, Offer, Search
from bayplan.scheduler.fit.planning import stands
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.gangs.repair import Repair, keep_room, let_room_go, room_for_the_rest
from bayplan.scheduler.node_cache import Room, Seat
from bayplan.scheduler.preemption.shrinking import hand_over, part_of, split_off
from bayplan.scheduler.preemption.unqueued import is_placeholder
from bayplan.scheduler.promises import check_admission, check_books
from bayplan.scheduler.queue.manager import ANYTHING, Group, Lines
from bayplan.scheduler.reservations.reservations import Holds
from bayplan.scheduler.runs import GROWTH, Part, Phase, Run, job_key
from bayplan.scheduler.transaction import Trial

MOST_ENDED = 5000


class Engine:
    def __init__(self, world: World, *, validating: bool = False) -> None:
        self.world = world
        self.lines = Lines(world)
        self.holds = Holds(world, self.lines)
        self.claims: dict[str, tuple[Offer, list[Run]]] = {}  # preemptors, and whom they wait for
        self.repairs: dict[str, Repair] = {}  # the gangs that wait for their victims to go
        self.shaken: dict[str, None] = {}  # gangs whose seats may no longer be good; the driver takes these
        self.tried: dict[Group, None] = {}  # groups whose reason for waiting may be new; the driver takes these
        self.ended: deque[tuple[Run, Millis]] = deque(maxlen=MOST_ENDED)  # for people: no decision reads it
        self.faults = Faults(strict=validating)
        self.failed: dict[str, Exception] = {}  # those that a round has set aside; the driver takes these
        self._validating = validating
        self._entitled: set[str] = set()
        self._nodes_changed = self._freed = self._newcomers = False
        self._decisions: list[Decision] = []

    @classmethod
    def empty(cls, settings: Settings, *, boundless: bool = False, validating: bool = False) -> "Engine":
        room = Room(Cluster(settings.strategy), Kubelets(), Volumes(), Devices(), boundless=boundless)
        return cls(World(settings, room), validating=validating)

    def copy(self) -> "Engine":
        twin = Engine(self.world.copy())
        twin.lines.take_over(self.lines)
        runs = twin.world.runs
        for key, (offer, awaited) in self.claims.items():
            twin.claims[key] = (offer, [runs[run.workload.key] for run in awaited if self._present(run)])
        twin.repairs, twin.faults = dict(self.repairs), self.faults
        twin._entitled, twin._freed = set(self._entitled), True
        return twin

    # The cluster

    def set_node(self, node: Node) -> None:
        if self.world.room.set_node(node.name, node):
            self._node_changed(node.name)

    def remove_node(self, name: str) -> None:
        self.world.room.set_node(name, None)
        self.world.unqueued.forget(name)
        self._node_changed(name)

    def restocked(self, nodes: Iterable[str] = ()) -> None:
        """Volumes or devices have come, gone or changed, so anyone may have become viable.

        The seats that are held on `nodes` are checked again.
        """
        self.world.version += 1
        self._nodes_changed = self._freed = True
        for name in nodes:
            self.world.room.redress(name)
            self._node_changed(name)

    def set_report(self, node: str, report: Report | None) -> None:
        news = self.world.room.kubelets.is_news(node, report)
        self.world.room.set_report(node, report)
        if news:
            self._node_changed(node)
        else:
            self._room_freed()
            self.shake(node)

    def set_namespace(self, name: str, labels: dict[str, str] | None) -> None:
        world = self.world
        if world.namespaces.get(name) == labels:
            return
        if labels is None:
            del world.namespaces[name]
        else:
            world.namespaces[name] = labels
        world.room.cluster.set_namespace(name, labels)
        world.version += 1
        for workload in [each for each in self.lines if each.pod_sets[0].pod.namespace == name]:
            self.lines.remove(workload.key)
            self.lines.add(workload)
        self.lines.wake(Lack.ROOM)

    def set_layout(self, layout: Layout) -> None:
        if layout != self.world.layout:
            for key in list(self.claims):
                self._requeue(self.world.runs[key])
                self._entitled.add(key)
            self.world.set_layout(layout)
            self.world.feuds.clear()
            self.lines.rebuild()

    # Workloads

    def submit(self, workload: Workload, *, requeued: bool = False) -> None:
        """Have it wait, or change it while it waits."""
        key = workload.key
        run = self.world.runs.get(key)
        if (run.workload if run and run.phase is Phase.CLAIMING else self.lines.get(key)) == workload:
            return
        self._drop(key)
        if not requeued:
            self._newcomers = True
            self.world.feuds.clear()
        self.lines.add(workload)
        self.lines.wake(Lack.LEAVE)

    def waits(self, key: str) -> bool:
        return key in self.claims or self.lines.get(key) is not None

    def entitle(self, key: str) -> None:
        """Victims were evicted for this waiting workload before the engine started, so it goes first."""
        self._entitled.add(key)

    def resume(self, workload: Workload, admission: Admission, counts: tuple[int, ...], *, leaving: bool) -> Run:
        """The cluster says that it is admitted and needs `counts` pods. Its seats stay as they are."""
        world, key = self.world, workload.key
        if part := world.parts.get(key):
            if leaving or all(grant.count <= kept for grant, kept in zip(admission.grants, part.kept, strict=True)):
                self.cancel_shrinking(key)
            else:
                counts = tuple(map(min, counts, part.kept))
        run = Run(workload, admission, (), Phase.LEAVING if leaving else Phase.RUNNING)
        run.counts, run.usage = counts, admission.usage(counts)
        if old := world.runs.get(key):
            run.pods = old.pods
            run.phase = Phase.LEAVING if old.phase is Phase.LEAVING else run.phase
            if (old.workload, old.usage, old.counts, old.since, old.phase) == (
                (workload, run.usage, counts, run.since, run.phase)
            ):
                return old
            world.remove(old)
            self.claims.pop(key, None)
            if (old.usage, old.counts, old.workload.priority) != (run.usage, counts, workload.priority):
                self._released(old)
            if old.deadline != run.deadline:  # holds move, and may let others pass
                self.lines.wake(Lack.LEAVE)
            if old.workload.priority != workload.priority:  # new input, so who evicted whom no longer counts
                world.feuds.clear()
        else:
            run.pods = world.pods_of(workload, admission)
            self.lines.remove(key)
            if workload.foreign and is_placeholder(workload):
                self._note_retaking(key)
        world.add(run)
        self.lines.started(workload)
        if leaving and self.repairs:
            self._end_repair(key)
        return run

    def extend(self, run: Run, run_limit: Millis | None) -> None:
        """It may run for longer than was planned."""
        self.world.remove(run)
        run.workload = replace(run.workload, run_limit=run_limit)
        self.world.add(run)
        self.lines.wake(Lack.LEAVE)

    def set_floors(self, key: str, floors: tuple[int, ...] | None) -> None:
        """By pod set, the fewest pods that an elastic job runs on with. None: it is evicted whole."""
        if floors is None:
            self.world.floors.pop(key, None)
        else:
            self.world.floors[key] = floors

    def resume_shrinking(self, key: str, kept: tuple[int, ...], uids: Collection[str]) -> None:
        """Before the engine started, the job was told to give up these pods, and the quota for all beyond `kept`."""
        run = self.world.runs[key]
        granted = tuple(grant.count for grant in run.admission.grants)
        if (kept := tuple(map(min, kept, run.counts))) != granted:
            run.counts = granted  # its Workload's spec is reduced first
            seats = [seat for seat in self.world.room.of(key) if seat.uid in uids]
            split_off(self.world, part_of(self.world, run, kept, seats))

    def cancel_shrinking(self, key: str) -> None:
        """What is left of the part that the job was giving up is its own again."""
        world = self.world
        if part := world.parts.get(key):
            run = world.runs[key]
            world.remove(part)
            world.remove(run)
            run.counts = tuple(map(sum, zip(run.counts, part.counts, strict=True)))
            run.usage = run.admission.usage(run.counts)
            world.add(run)
            hand_over(world, part.seats(world.room), key)
            self._released(part)
            for waiting, (_, awaited) in self.claims.items():  # if all of the job goes instead, they wait for that
                if any(each.workload.key == part.workload.key for each in awaited):
                    self.claims[waiting][1].append(run)

    def set_starting(self, workload: Workload, *, starting: bool) -> None:
        """Whether its pods have yet to be ready. Where the settings say so, no job is admitted meanwhile."""
        rules = self.world.settings.pods_ready
        if starting and rules and rules.block_admission:
            self.world.starting[workload.key] = workload.name
        elif self.world.starting.pop(workload.key, None):
            self.lines.wake(Lack.LEAVE)

    def forget(self, key: str) -> None:
        """It has ended or gone, whether it waited or ran. Its real pods keep their seats until they go too."""
        if self._drop(key):
            self._entitled.discard(key)
            self.world.feuds.clear()

    def release(self, key: str) -> None:
        """As `forget`, for a victim that has gone: that is the engine's own doing, not new input."""
        self._drop(key)

    def set_aside(self, key: str, refusal: Refusal) -> None:
        """If it waits, it leaves its line and gives up any claim. If it runs, it keeps what it has."""
        self.world.aside[key] = refusal
        self._sort_again(key)

    def take_back(self, key: str) -> None:
        if self.world.aside.pop(key, None):
            self._sort_again(key)

    def _sort_again(self, key: str) -> None:
        for each in (key, key + GROWTH):
            if workload := self.world.runs[each].workload if each in self.claims else self.lines.get(each):
                self._drop(each)
                self.lines.add(workload)
        self.world.version += 1
        self.lines.wake(ANYTHING)

    def reprieve(self, key: str) -> None:
        """A victim that was never told of its eviction runs on."""
        if key in self.world.parts:
            self.cancel_shrinking(key)
        elif run := self.world.leaving.get(key):
            self.world.remove(run)
            run.phase = Phase.RUNNING
            self.world.add(run)
            self._room_freed()

    # Pods

    def seat(self, uid: str, pod: Pod, node: str, owner: str, pod_set: int = 0, *, started: bool = False) -> None:
        """The cluster says that a pod is on a node."""
        room = self.world.room
        old = room.by_uid.get(uid)
        if old and (part := self.world.parts.get(owner)) and old.owner == part.workload.key:
            owner = old.owner
        if old and old.bound and (old.node, old.owner, old.pod_set) == (node, owner, pod_set) and old.pod == pod:
            old.started = started
            return
        new = Seat(pod, node, owner, pod_set, uid)
        new.bound, new.started = True, started
        if old:
            room.replace(old, new)
            self._room_freed()
        else:
            held = (seat for seat in room.on(node) if (seat.owner, seat.pod_set, seat.uid) == (owner, pod_set, None))
            if owner != uid and (seat := next(held, None)):
                room.remove(seat)
            room.add(new)
        self.world.version += 1
        self.lines.wake(Lack.PEERS)
        if not (old and old.node == node and old.pod == pod and room.plain(pod)):  # or it only confirms a binding
            self.shake(node)

    def unseat(self, uid: str, *, ran: bool = True) -> None:
        """The pod has ended or gone. A gang keeps the seat, until `Gang.trim` finds that it is not needed."""
        room = self.world.room
        if not (seat := room.by_uid.get(uid)):
            return
        room.remove(seat)
        if ran and seat.bound:
            room.kubelets.pardon(seat.node)
        run = self.world.runs.get(seat.owner)
        if run and not run.workload.is_pod and run.phase is Phase.RUNNING:
            self.shaken[seat.owner] = None
            room.add(Seat(run.pods[seat.pod_set], seat.node, seat.owner, seat.pod_set))
        self._room_freed()

    def rejected(self, node: str, shape: Shape, reason: str) -> None:
        """The kubelet refused a pod. No pod of that size goes there again until the node changes."""
        self.world.room.kubelets.rejected(node, shape, reason)
        self.world.version += 1
        self.shake(node)

    def shake(self, node: str) -> None:
        """The seats that are held there may no longer be good."""
        self.shaken.update((seat.owner, None) for seat in self.world.room.on(node) if not seat.uid)

    def gang(self, key: str) -> Gang:
        return Gang(self.world.room, self.world.runs[key])

    def mend(self, key: str, *, from_queues: bool = True, due: Sequence[int] | None = None) -> bool:
        """`Gang.mend`, and failing that evict those whose going makes the gang whole. Whether it is whole now.

        While they go, its key is in `repairs` and their room is kept for it. Without `from_queues`, only pods with no
        queue are evicted. With `due`, nobody is evicted while each pod set has seats for that many pods.
        """
        world, gang = self.world, self.gang(key)
        run, repair = world.runs[key], self.repairs.get(key)
        if repair and not any(each in world.leaving for each in repair.awaited):
            self._end_repair(key)
            gang.hold([nodes[: max(0, short)] for nodes, short in zip(repair.plan, gang.shortfall(), strict=True)])
        if gang.mend():
            self._end_repair(key)
            return True
        if due is not None and all(len(nodes) >= pods for nodes, pods in zip(gang.plan(), due, strict=True)):
            return False
        if key not in self.repairs and (found := room_for_the_rest(world, run, from_queues=from_queues)):
            self.repairs[key] = Repair(found.plan, [each.workload.key for each in (*found.victims, *found.awaited)])
            self._evict(run.workload, run.admission, found.victims)
            keep_room(world, run, found.plan)
            world.version += 1
        return False

    def reseated(self) -> None:
        """The driver has moved seats through a `Gang`, or a claim has let go of something."""
        self._room_freed()

    # Deciding

    @property
    def busy(self) -> bool:
        """Whether `schedule` has anything to look at."""
        return self.lines.restless or self._nodes_changed or bool(self._decisions or (self._freed and self.claims))

    def schedule(self, now: Millis, rounds: int = 64) -> list[Decision]:
        """Play some rounds, and stop early after an eviction so that the driver can start on it."""
        self.world.now = now
        self._decisions = [self._still_due(each) for each in self._decisions]
        try:
            self._play(rounds)
        except Exception as error:
            # Every trial has been undone by now. With no culprit named, the likeliest is whoever came last.
            key = job_key(culprit_of(error) or next(reversed(self.lines.groups), ""))
            if self.faults.strict or not key:
                raise
            self.failed[key], self._freed = error, True
            self.set_aside(key, refusal_for(Stage.DECIDING, error))
        if self._validating:
            check_books(self.world)
        decisions, self._decisions = self._decisions, []
        return decisions

    def _play(self, rounds: int) -> None:
        world, lines = self.world, self.lines
        if world.ripe_at is not None and world.ripe_at <= world.now:
            world.ripe_at = None
            lines.wake(ANYTHING)
        if self._nodes_changed:
            self._nodes_changed = False
            lines.reconsider()
        self._serve_preemptors()
        if self._newcomers:  # they must not get to freed room before those who were waiting for it
            self._newcomers = False
            lines.unpark()
        for _ in range(rounds):
            if not (heads := lines.heads()):
                if lines.unpark():
                    continue
                break
            self.tried.update(dict.fromkeys(heads))
            before = len(self._decisions)
            Round(world, lines, self.holds, self._accept).play(heads)
            if any(isinstance(decision, Preempt) for decision in self._decisions[before:]):
                break

    def _still_due(self, decision: Decision) -> Decision:
        """A repair decides between two calls of `schedule`, and a victim may have ended since."""
        assert isinstance(decision, Preempt)
        world = self.world
        victims = (pair for pair in decision.victims if pair[0].key in world.leaving or pair[0].key in world.parts)
        return Preempt(decision.workload, decision.admission, tuple(victims))

    def _serve_preemptors(self) -> None:
        """Those for whom room was made come before every line."""
        world = self.world
        if self._freed:
            self._freed = False
            for key in sorted(self.claims, key=lambda key: world.runs[key].workload.rank):
                with Blame(key):
                    self._redeem(world.runs[key])
        entitled = [workload for key in self._entitled if (workload := self.lines.get(key))]
        for workload in sorted(entitled, key=lambda workload: workload.rank):
            if group := self.lines.groups.get(workload.key):
                leaf = group.line.leaf
                with Blame(workload.key):
                    if isinstance(offer := Search(world, workload, leaf, entitled=True).run(), Offer):
                        self._accept(workload, leaf, offer)
        self._entitled.clear()

    def _redeem(self, run: Run) -> None:
        world, workload, leaf = self.world, run.workload, run.leaf
        claimed, awaited = self.claims[workload.key]
        with Trial(world.room) as trial:
            trial.remove(run)
            offer = Offer(claimed.choice, claimed.wants, claimed.plan)
            found = offer if self._stands(workload, offer, leaf) else Search(world, workload, leaf, preempt=False).run()
        waiting = any(map(self._present, awaited))
        # While victims are still going, only an offer that is as good as the claim is worth taking instead.
        if isinstance(found, Offer) and (not waiting or found.choice.usage == claimed.choice.usage):
            self._drop(workload.key)
            self._accept(workload, leaf, found)
        elif not waiting:
            self._requeue(run)
            self._entitled.add(workload.key)

    def _stands(self, workload: Workload, offer: Offer, leaf: Leaf | None) -> bool:
        fits = stands(self.world.room, offer.wants, offer.plan)
        return fits and (not leaf or leaf.admits(workload, offer.choice.usage))

    def _accept(self, workload: Workload, leaf: Leaf | None, offer: Offer) -> None:
        world, key = self.world, workload.key
        if self._validating:
            check_admission(world, workload, leaf, offer)
        admission = offer.admission(leaf, world)
        phase = Phase.RUNNING if offer.victims is None else Phase.CLAIMING
        run = Run(workload, admission, tuple(want.pod for want in offer.wants), phase)
        self.lines.remove(key)
        world.add(run)
        try:  # before anyone is told or evicted, so that a fault leaves nothing behind
            if not (workload.is_pod and offer.immediate):
                Gang(world.room, run).hold(offer.plan)
            elif not world.room.boundless:
                world.room.add(Seat(run.pods[0], offer.plan[0][0], key, 0, key))
        except Exception:
            self._requeue(run)
            self.unseat(key, ran=False)
            raise
        if offer.victims is None:
            self._decisions.append(Admit(workload, admission))
            if leaf and not workload.application:
                self.set_starting(workload, starting=True)
            if history := world.history(workload.inlet):
                history.charge_entry(run.usage, world.now)
        else:
            self.claims[key] = (offer, [*offer.victims, *offer.awaited])
            self._evict(workload, admission, offer.victims)
        self.lines.started(workload)
        self.lines.wake(Lack.PEERS | Lack.LEAVE)

    def _evict(self, workload: Workload, admission: Admission, victims: dict[Run, Cause]) -> None:
        world, named = self.world, []
        foreign = (run for run in victims if run.workload.foreign and is_placeholder(run.workload))
        world.unqueued.cleared(seat.node for run in foreign for seat in run.seats(world.room))
        for victim, cause in victims.items():
            if isinstance(victim, Part):
                victim.chosen = workload, cause
                split_off(world, victim)
                whole = world.runs[victim.whole].workload
            else:
                world.remove(victim)
                victim.phase, whole = Phase.LEAVING, victim.workload
                world.add(victim)
                self._end_repair(whole.key)
            world.feuds.add(frozenset((job_key(workload.key), whole.key)))
            if workload.inlet is None and whole.inlet is not None:  # no job evicts it in return
                world.feuds.add(frozenset((workload.key,)))
            named.append((whole, cause))
        self._decisions.append(Preempt(workload, admission, tuple(named)))

    def _end_repair(self, key: str) -> None:
        if self.repairs.pop(key, None):
            let_room_go(self.world, key)
            self._room_freed()

    def _note_retaking(self, key: str) -> None:
        room = self.world.room
        for node in {seat.node for seat in room.of(key)}:
            if any(not seat.started and seat.owner != key for seat in room.on(node)):
                self.world.unqueued.retaken(node, self.world.now)

    def _present(self, run: Run) -> bool:
        return run.workload.key in self.world.leaving

    def _requeue(self, run: Run) -> None:
        self._drop(run.workload.key)
        self.lines.add(run.workload)

    def _drop(self, key: str) -> bool:
        world = self.world
        if run := world.runs.get(key):
            self.cancel_shrinking(key)
            self._end_repair(key)
            world.floors.pop(key, None)
            gang = Gang(world.room, run)
            gang.release(held := gang.held())
            for seat in held:
                world.room.kubelets.moved_on(seat.node)
            world.remove(run)
            self.claims.pop(key, None)
            if run.phase is not Phase.CLAIMING and not run.workload.foreign:
                self.ended.append((run, world.now))
            self.set_starting(run.workload, starting=False)
            self._released(run)
        elif self.lines.get(key):
            self.lines.remove(key)
            self.lines.wake(Lack.LEAVE)
        else:
            return False
        return True

    def _released(self, run: Run) -> None:
        if run.leaf:
            self.lines.wake(Lack.QUOTA, run.leaf.root)
        self._room_freed()

    def _room_freed(self) -> None:
        self.world.version += 1
        self._freed = True
        self.lines.wake(Lack.ROOM)

    def _node_changed(self, name: str) -> None:
        self.world.version += 1
        self.world.nodes_changed()
        self.world.room.kubelets.pardon(name)
        self.world.feuds.clear()
        self._nodes_changed = self._freed = True
        self.shaken.update((seat.owner, None) for seat in self.world.room.on(name) if seat.owner != seat.uid)
