"""One PodGroup: its spec, the pods that name it, its reason for waiting and its status."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.explain.reasons import refusals_of
from bayplan.controllers.explain.row_types import State
from bayplan.controllers.frontends.controller import Listed, PodlessGang, PodOwner, Stage
from bayplan.controllers.outbox import Lane
from bayplan.controllers.pod.state import TrackedPod
from bayplan.controllers.podgroups.gang import GroupGang
from bayplan.controllers.podgroups.members import Member
from bayplan.controllers.podgroups.spec import Counts, GroupSpec, Shortfall
from bayplan.controllers.writes import Write
from bayplan.frontends.kueue.workloads import MOST_PODS
from bayplan.jobs.hold import hold_on
from bayplan.model.clock import SECOND, Millis
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.objects.conditions import moment
from bayplan.objects.meta import Json, Kind, Meta
from bayplan.objects.pod_facts import PodFacts

_QUIET = 3 * SECOND  # while pods keep coming, the count in their reason is not rewritten
_QUEUED_APART = (
    "its minimum is not enforced, since its pods are queued as several jobs, each of which starts by itself; "
    "queue them as one job, or as one pod group of Kueue's"
)


class Dialect(Protocol):
    """A front end, as its groups see it. The methods are those of `GroupController`."""

    def role_of(self, facts: PodFacts) -> str: ...
    def spec_of(self, namespace: str, name: str) -> GroupSpec | Refusal: ...
    def status_write(self, group: "Group") -> Write | None: ...
    def urgent_write(self, group: "Group") -> Write | None: ...
    def queued(self, workload: Workload, group: "Group") -> Workload: ...
    def synced(self, group: "Group") -> None: ...


class Group(PodOwner):
    def __init__(self, context: Context, dialect: Dialect, key: str, namespace: str, name: str) -> None:
        super().__init__()
        self.context = context
        self._dialect = dialect
        self.key, self.namespace, self.id = key, namespace, name
        self.name = f"{namespace}/{name}"  # of the object that listings show
        self.spec: GroupSpec | None = None
        self.created: Millis = context.now
        self.refusal: Refusal | None = None
        self.wait: Refusal | None = None
        self.domain: tuple[str, str] | None = None
        self.known: dict[str, PodFacts] = {}  # by uid, every pod that names it
        self.members: dict[str, Member] = {}  # those that have not ended, and that no queued job answers for
        self.last_status: Json | None = None  # what this process last wrote
        self.gang = GroupGang(self)
        self.dropped = False  # it has no object and no pods. A new group of its name may have its key
        self._jobs: dict[str, str] = {}  # by uid, the key of the queued job that a pod belongs to
        self._stale = True
        self._reported: set[str] = set()
        self._retell_at: Millis | None = None

    # Facts, for its front end's status

    @property
    def kind(self) -> str:
        return self.spec.kind.name if self.spec else "PodGroup"

    @property
    def stage(self) -> Stage:
        return self.gang.stage

    @property
    def broken(self) -> bool:
        return self.gang.broken and self.stage is Stage.PLACED

    @property
    def eviction(self) -> str:
        """Why its gang is being evicted, if it is."""
        return self.gang.eviction

    def counts(self) -> Counts:
        phases, bound = Counter(each.phase for each in self.known.values()), 0
        for each in self.known.values():
            bound += bool(each.node) or each.phase in ("Running", "Succeeded")
        return Counts(len(self.known), bound, phases["Running"], phases["Succeeded"], phases["Failed"])

    def reason(self, old: str = "") -> str:
        """Why it waits, or an empty string. `old` is the stored reason, which is kept unless there is news."""
        if not (self.about and (refusals := self._refusals())):
            return old if self.context.view.waits(self.key) else ""
        return self.news(old, refusals, self.context.forecasts.get(self.key), self.context, self.about) or old

    def _refusals(self) -> Sequence[Refusal]:
        if refusal := self.refusal or self.wait:
            return (refusal,)
        return refusals_of(self.context, self.key) if self.stage is Stage.WAITING else ()

    def podless(self) -> PodlessGang | None:
        spec, gang = self.spec, self.gang
        if not spec or self.members or self._jobs or not (self.refusal or gang.stage is Stage.WAITING):
            return None
        if (self.known or spec.idle) and not any(role.template for role in spec.roles):  # its pods have ended
            return None
        empty = Workload(self.key, self.name, (), spec.queue, queued_at=self.created, group=self.kind)
        return PodlessGang(self, spec.kind, spec.metadata, gang.workload or empty, self.refusal or self.wait)

    def listed(self) -> Listed | None:
        podless, gang, pods = self.podless(), self.gang, [each.pod for each in self.members.values()]
        if not (pods or podless or gang.stage is Stage.PLACED):
            return None
        unplaced = sorted((each for each in self.members.values() if not each.placed), key=lambda each: each.age)
        obstacle = None
        if gang.stage is Stage.LEAVING:
            state = State.EVICTING
        elif gang.stage is Stage.PLACED or len(unplaced) < len(pods):
            state = State.ADMITTED
        else:
            obstacle = self.refusal or self.wait
            state = State.HELD if obstacle and obstacle.code is Code.JOB_HELD else State.PENDING
        workload = gang.workload or (podless.workload if podless else self._as_one(pods))
        waiting = None if state is State.ADMITTED else podless or next((each.pod for each in unplaced), None)
        return Listed(self.kind, self.name, state, workload, gang.began, waiting, pods if obstacle else ())

    def _as_one(self, pods: Sequence[TrackedPod]) -> Workload:
        """For listings, while the pods make up no gang."""
        each = [pod.workload() for pod in pods]
        oldest, pod_sets = min(each, key=lambda one: one.queued_at), tuple(one.pod_sets[0] for one in each)
        return replace(oldest, key=self.key, name=self.name, pod_sets=pod_sets, group=self.kind)

    def queued(self, workload: Workload) -> Workload:
        """The gang, or a pod beyond its minimum, with the group's priority and queue."""
        spec, trusted = self.spec, self.context.settings.trusts(self.namespace)
        if not spec:
            return replace(workload, untrusted=not trusted)
        priority = workload.pod_priority if spec.priority is None else spec.priority
        workload = replace(
            workload,
            priority=priority,
            pod_priority=priority,
            may_preempt=workload.may_preempt and spec.may_preempt,
            protection=max(workload.protection, spec.protection),
            untrusted=not (spec.queue or trusted),
        )
        return self._dialect.queued(workload, self) if spec.queue else workload

    def shortfall(self, spec: GroupSpec) -> Shortfall:
        """The pods that its members must make up. Those that have succeeded, or run in a queued job, count."""
        lack = Shortfall.of(spec)
        if len(self.known) > len(self.members):
            elsewhere = (self.known[uid] for uid in self._jobs if uid in self.known and self.known[uid].node)
            for facts in (*self._succeeded(spec), *elsewhere):
                lack.take(self._dialect.role_of(facts))
        return lack

    def _succeeded(self, spec: GroupSpec) -> Iterator[PodFacts]:
        """Those of this run. A group's name may be used again, as by each Job of a CronJob."""
        live = [member.facts for member in self.members.values()]
        owners = {owner.uid for each in live if (owner := each.metadata.controller)}
        first = min((each.created for each in live), default=0)
        declared = any(role.template for role in spec.roles)
        for facts in (each for each in self.known.values() if each.phase == "Succeeded"):
            owner = facts.metadata.controller
            if declared or facts.started >= first or (owner and owner.uid in owners):
                yield facts

    # Changes

    def touch(self) -> None:
        self.context.touch(self)

    def reread(self) -> None:
        self._stale = True
        self.touch()

    def note_owner(self, uid: str, job: str | None) -> None:
        if job:
            self._jobs[uid] = job
        else:
            self._jobs.pop(uid, None)

    def sync(self) -> Lane | None:
        if self.dropped:
            return None
        if self._stale:
            self._stale = False
            self._read()
        if self.spec and (self.known or not self.spec.idle):
            for sentence in self.spec.ignored:
                self._report(sentence)
        if self._jobs:
            self._jobs = {uid: job for uid, job in self._jobs.items() if uid in self.known}
            if self.spec and self.spec.minimum > 1 and len(set(self._jobs.values())) + bool(self.members) > 1:
                self._report(_QUEUED_APART)
        self.gang.sync()
        self._set_domain()
        if self._retell_at is not None and self.context.reached(self, self._retell_at):
            self._retell()
        self._dialect.synced(self)
        self.context.outbox.want(self, Lane.STATUS)
        return Lane.DECIDED

    def _read(self) -> None:
        found, old = self._dialect.spec_of(self.namespace, self.id), (_terms(self.spec), self.refusal)
        if isinstance(found, Refusal):
            self.spec, self.refusal = None, found
        elif Shortfall.of(found).total > MOST_PODS:
            self.spec = replace(found, minimum=0, roles=())
            self.refusal = Refusal(Code.INVALID, f"its group's minimum is above the limit of {MOST_PODS:,} pods")
        else:
            self.spec, self.refusal = found, found.obstacle or hold_on(found.kind, found.metadata)
        if (spec := self.spec) and (not old[0] or old[0].metadata.uid != spec.metadata.uid):
            self.last_status, self._reported = None, set()
        if spec:
            self.name = f"{self.namespace}/{spec.name or spec.metadata.name}"
            self.created = moment(spec.metadata.creation_timestamp, "") or self.created
        if (_terms(spec), self.refusal) != old:
            self.gang.respecified(old[0])
            self._retell()

    def _set_domain(self) -> None:
        key, nodes = self.spec.topology_key if self.spec else "", self.context.view.nodes
        places = (nodes.get(each.pod.target or each.facts.node) for each in self.members.values()) if key else ()
        domain = next(((key, node.labels[key]) for node in places if node and key in node.labels), None)
        if domain != self.domain:
            self.domain = domain
            self._retell()

    def set_wait(self, wait: Refusal | None) -> None:
        old, self.wait = self.wait, wait
        if old and wait and old.code is wait.code and not self.context.snapshot:
            if old != wait and wait.code is Code.GANG_INCOMPLETE:
                self._retell_at = self.context.now + _QUIET
        elif old != wait:
            self._retell()

    def _retell(self) -> None:
        self._retell_at, self.refresh = None, True
        for member in self.members.values():
            member.pod.told = False
            member.pod.touch()

    def _report(self, sentence: str) -> None:
        if sentence not in self._reported and self.about:
            self._reported.add(sentence)
            self.context.not_honoured(*self.about, sentence)

    # Writes

    def next_write(self) -> Write | None:
        return self._dialect.urgent_write(self) if self.spec else None

    def next_chore(self) -> Write | None:
        """Its status. The gang's reason for waiting goes on its pods too."""
        for pod in self.gang.pods:
            if not pod.node:
                pod.refresh |= self.refresh
                pod.explain()
        write = self._dialect.status_write(self) if self.spec else None
        self.refresh = False
        return write

    def written(self, write: Write) -> None:
        super().written(write)
        self.last_status = write.body.get("status")

    # Being set aside

    @property
    def about(self) -> tuple[Kind, Meta] | None:
        if self.spec:
            return self.spec.kind, self.spec.metadata
        return next((member.pod.about for member in self.members.values()), None)

    @property
    def engine_key(self) -> str:
        return self.key

    @property
    def version(self) -> object:
        return len(self.members), _terms(self.spec)

    def step_aside(self) -> None:
        self.set_wait(self.aside)

    def retry(self) -> None:
        self._stale = True


def _terms(spec: GroupSpec | None) -> GroupSpec | None:
    """The spec, without what a write of its status changes."""
    return spec and replace(spec, metadata=Meta(uid=spec.metadata.uid), admitted=False, idle=False)
