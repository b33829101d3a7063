"""What a job asks for: its Workload's spec, and the same for the engine."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from msgspec import Raw
from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.job.charges import charge_of, charges_by_flavor, may_share_cards, uncharged_classes
from bayplan.controllers.job.excess import PodCharges
from bayplan.controllers.job.moving import consent_of, times_moved
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.plans import PLAN, read_plan
from bayplan.frontends.kueue.racks.requests import PREFIX, SPREADING, TopologyRequest, closeness_of, request_in
from bayplan.frontends.kueue.time_limits import admitted_limit, queue_limit, time_left, total_limit
from bayplan.frontends.kueue.workload_status import CHECK, NO_QUEUE_NAME, NOT_READY
from bayplan.frontends.kueue.workloads import MOST_PODS, ClassRef, PodSetSpec, StoredWorkload, WorkloadSpec
from bayplan.frontends.users import recorded_user, user_caps
from bayplan.jobs.base import MULTIKUEUE, Job
from bayplan.jobs.hold import is_held
from bayplan.jobs.pod import PodsJob
from bayplan.model.clock import SECOND
from bayplan.model.pod import Pod, Shape
from bayplan.model.pod_admission import AssumedToleration
from bayplan.model.quantity import PODS, Charge, amounts
from bayplan.model.queues import Flavor, Queue, TimeLimits
from bayplan.model.racks import TopologyConstraint
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import Labels
from bayplan.model.workload import Cap, PodSet, Workload
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import moment, since
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.hami.requests import written_sizes
from bayplan.objects.limits import DEEPEST, TOO_DEEP
from bayplan.objects.meta import Json, Meta, Object, decode
from bayplan.objects.nesting import deeper_than
from bayplan.objects.pods import PodSpec
from bayplan.plugins.shares import on_node

_UNKNOWN = (PodSetSpec("main", 0, Raw(b'{"spec":{"containers":[]}}')),)  # for a job whose pod sets cannot be told


FlavorLabels: TypeAlias = tuple[tuple[str, Labels], ...]


class BuiltWorkload(NamedTuple):
    spec: WorkloadSpec  # the stored one itself, if that needs no change
    workload: Workload
    templates: list[Pod]  # by pod set, whatever its real pods turned out to be
    obstacle: Refusal | None  # why it cannot be queued as it is
    ours: bool  # its pods are bound by us
    notes: tuple[str, ...]  # what it asks for and will not get
    limit_seconds: int | None  # over all of its runs
    queue_limit_seconds: int  # what its queue would allow it on admission now, or 0
    flavors: FlavorLabels | None = None  # its queue's, if it may share cards: its charge depends on their nodes
    covered: frozenset[str] | None = None  # what its queue has quota for, if it has claims or HAMi's sizes: likewise

    def has_stale_charges(self, context: Context) -> bool:
        namespace = self.workload.namespace
        if self.covered is not None and self.covered != _covered_behind(context, namespace, self.spec.queue_name):
            return True
        return self.flavors is not None and self.flavors != _flavors_behind(context, namespace, self.spec.queue_name)


class WorkloadBuilder:
    """Reads on past a problem, so that a flawed job still has a Workload whose status can say what is wrong."""

    def __init__(self, context: Context, job: Job | None, stored: StoredWorkload | None) -> None:
        source = job or stored
        assert source
        self._context = context
        self._job = job
        self._stored = stored
        self._meta: Meta = source.metadata
        self._obstacles: list[Refusal] = []
        self._notes: list[str] = []
        self._flavors: FlavorLabels | None = None
        self._covered: frozenset[str] | None = None

    def read(self, key: str, arrival: int, caps: tuple[Cap, ...]) -> BuiltWorkload:
        job, stored, meta = self._job, self._stored, self._meta
        if stored and stored.problem:
            self._obstacles.append(Refusal(Code.INVALID, stored.problem))
        plans = stored and read_plan(stored.metadata.annotations, len(stored.spec.pod_sets))
        if stored and not plans and PLAN in stored.metadata.annotations:
            self._notes.append(f"{PLAN} is not honoured: it cannot be read, so the pods are planned afresh")
        if stored and (stored.admission or not job or job.prebuilt):
            spec = stored.spec
        else:
            assert job
            spec = self._spec_of(job)
        counts = stored.counts if stored and spec is stored.spec and not stored.admission else None
        templates = [self._template(pod_set) for pod_set in spec.pod_sets]
        expected = job.expected(spec.pod_sets, self._context.related) if job else None
        names = [each.name for each in spec.pod_sets]
        pod_sets = []
        for index, (given, (pod, pod_spec)) in enumerate(zip(spec.pod_sets, templates, strict=True)):
            count = counts[index] if counts else given.count
            seen = plans[index].requests if plans and index < len(plans) else {}
            real, chargeable = self._as_seen(pod, seen, index, spec) if seen else (pod, pod)
            if plans and index < len(plans) and plans[index].intolerant:
                written = tuple(each for each in real.shape.tolerations if not isinstance(each, AssumedToleration))
                real = replace(real, shape=replace(real.shape, tolerations=written))
            least = count if given.min_count is None else min(count, max(1, given.min_count))
            real = self._with_set_rules(real, given, pod_spec)
            if chargeable.devices or written_sizes(chargeable.shape):
                self._covered = _covered_behind(self._context, self._meta.namespace, spec.queue_name)
            pod_set = PodSet(given.name, real, count, least, self._charge(chargeable))
            if pod_set.charge and may_share_cards(chargeable, self._context):
                pod_set = self._charged_by_flavor(pod_set, chargeable, spec)
            if expected and (expected[index].most < count or expected[index].apart):
                most, _, apart = expected[index]
                others = frozenset(number for number, name in enumerate(names) if name in apart)
                pod_set = replace(pod_set, most=most, apart=others)
            pod_sets.append(pod_set)
        self._check(spec)
        self._obstacles += _check_groups(pod_sets)
        routed = self._context.settings.routes_pods or (job and job.managed_by == MULTIKUEUE)
        schedulers = [] if routed else [each.scheduler_name for _, each in templates if not each.node_name]
        if other := next((name for name in schedulers if not self._context.ours(name)), None):
            ours = self._context.settings.scheduler_names[0]
            self._obstacles.append(Refusal(Code.OTHER_SCHEDULER, other, where=ours))
        limit, from_queue, too_long = self._time_limit(spec)
        if too_long and not (stored and stored.admission):
            self._obstacles.append(too_long)
        movable = consent_of(job, meta, self._notes)
        workload = Workload(
            key,
            meta.key,
            tuple(pod_sets),
            local_queue=f"{meta.namespace}/{spec.queue_name}",
            priority=spec.priority or 0,
            pod_priority=max(each.priority or 0 for _, each in templates),
            may_preempt=all(each.preemption_policy != "Never" for _, each in templates),
            closed_gate=stored.closed_gate if stored else "",
            queued_at=self._queued_at(),
            arrival=arrival,
            run_limit=job.run_limit if job else None,
            total_limit=time_left(limit, stored.seconds_run if stored else 0),
            foreign=bool(other),
            user=recorded_user(meta.annotations),
            caps=caps,
            movable=None if too_long or other or self._obstacles or is_held(meta) else movable,  # it would not restart
            moves=times_moved(stored) if movable else 0,
        )
        obstacle, notes = next(iter(self._obstacles), None), tuple(dict.fromkeys(self._notes))
        return BuiltWorkload(
            spec,
            workload,
            [pod for pod, _ in templates],
            obstacle,
            not other,
            notes,
            limit,
            from_queue,
            self._flavors,
            self._covered,
        )

    def _time_limit(self, spec: WorkloadSpec) -> tuple[int | None, int, Refusal | None]:
        """Its limit in seconds, its queue's allowance, and the refusal if it asks for more than the maximum."""
        stored, queue = self._stored, _queue_behind(self._context, self._meta.namespace, spec.queue_name)
        limits = queue.time_limits if queue else TimeLimits()
        own, deadline = spec.maximum_execution_time_seconds, self._job.run_limit if self._job else None
        extension = stored.facts.extension_seconds if stored and (stored.admission or stored.evicted) else 0
        from_queue, too_long = queue_limit(limits, own, deadline, stored.seconds_run if stored else 0), None
        if queue and limits.maximum:
            asked = min(filter(None, (own and (own + extension) * SECOND, deadline)), default=0)
            if asked > (most := (limits.maximum + extension) * SECOND):
                too_long = Refusal(Code.MAX_TIME, needed=asked, available=most, where=queue.name)
        if stored and stored.admission:
            return admitted_limit(stored), from_queue, too_long
        return total_limit(own, 0 if own or deadline else from_queue, extension), from_queue, too_long

    def _as_seen(self, pod: Pod, seen: dict[str, int], index: int, spec: WorkloadSpec) -> tuple[Pod, Pod]:
        """The pod to plan for, and the one to charge. The plan can be edited, so what it adds must be paid for."""
        context, real, admission = self._context, _at_least(pod, seen), self._stored and self._stored.admission
        queue = _queue_behind(context, self._meta.namespace, spec.queue_name)
        charges = PodCharges(context, admission.queue if admission else queue.name if queue else None)
        if admission and charges.exceeded(real, pod, admission.grants[index]):
            return pod, pod
        return real, charges.chargeable(real, pod)

    def _with_set_rules(self, pod: Pod, pod_set: PodSetSpec, spec: PodSpec) -> Pod:
        """The pod with the rules of its whole pod set: how close its pods must be, and the claims that each has."""
        try:
            topology = closeness_of(pod_set.topology_request) or closeness_of(self._topology_request(pod_set))
        except FieldError as error:
            self._obstacles.append(Refusal(Code.INVALID, f"its pod set {pod_set.name}: {error}"))
            topology = None
        per_pod = self._job and self._job.per_pod_volumes.get(pod_set.name)
        exclusive = self._job.exclusive(pod_set, self._context.related, spec.priority or 0) if self._job else None
        if self._job and (more := self._job.priority_labels(pod_set, self._context.related, spec.priority or 0)):
            pod = replace(pod, labels=pod.labels | more)
        if not (topology or per_pod or exclusive):
            return pod
        volumes = per_pod.in_place_of(pod.volumes) if per_pod else pod.volumes
        return replace(pod, topology_constraint=topology, exclusive=exclusive, volumes=volumes)

    def _topology_request(self, pod_set: PodSetSpec) -> TopologyRequest | None:
        if PREFIX.encode() not in bytes(pod_set.template):
            return None
        try:
            return request_in(decode(pod_set.template, Object).metadata.annotations)
        except FieldError as error:
            self._obstacles.append(Refusal(Code.INVALID, f"its pod template: {error}"))
            return None

    def _charge(self, pod: Pod) -> Charge:
        if isinstance(charge := charge_of(pod, self._context, self._covered or ()), Refusal):
            self._obstacles.append(charge)
            return ()
        for name in uncharged_classes(pod, self._context, self._covered or ()) if pod.devices else ():
            self._notes.append(f"its devices of class {name} count toward no quota: set resources.deviceClassMappings")
        return charge

    def _charged_by_flavor(self, pod_set: PodSet, pod: Pod, spec: WorkloadSpec) -> PodSet:
        """Its charge becomes the least in any of its queue's flavors, and those that charge more are listed."""
        self._flavors = flavors = _flavors_behind(self._context, self._meta.namespace, spec.queue_name)
        charges = charges_by_flavor(pod, (Flavor(*each) for each in flavors), self._context, self._covered or ())
        if not charges:
            return pod_set
        by_resource = [dict(each) for each in charges.values()]
        least = tuple((name, min(each.get(name, n) for each in by_resource)) for name, n in pod_set.charge)
        return replace(
            pod_set, charge=least, flavor_charges=tuple(pair for pair in charges.items() if pair[1] != least)
        )

    def _queued_at(self) -> int:
        """A job that was evicted by an admission check, or for pods that were not ready, goes to the back."""
        evicted, rules = self._stored and self._stored.evicted, self._context.settings.pods_ready
        if evicted and (evicted.reason == CHECK or (evicted.reason == NOT_READY and rules and rules.requeue_as_new)):
            return since(evicted)
        return moment(self._meta.creation_timestamp, "")

    def _spec_of(self, job: Job) -> WorkloadSpec:
        limit, pod_sets = None, self._stored.spec.pod_sets if self._stored else _UNKNOWN
        try:
            pod_sets = job.pod_sets(self._context.related) or _UNKNOWN
            limit = labels.positive_integer(job.metadata.labels, labels.TIME_LIMIT, "metadata.labels")
        except FieldError as error:
            self._obstacles.append(Refusal(Code.INVALID, str(error)))
        except MissingReference as error:
            self._obstacles.append(Refusal(Code.MISSING, error.what))
        pod_sets = tuple(
            replace(each, topology_request=request) if (request := self._topology_request(each)) else each
            for each in pod_sets
        )
        if job.prebuilt:
            self._obstacles.append(Refusal(Code.MISSING, f"Workload {job.prebuilt}"))
        templates = [self._template(pod_set)[1] for pod_set in pod_sets]
        reference, priority = self._priority(job, next((t for t in templates if t.priority_class_name), templates[0]))
        stored = self._stored
        if not stored:
            return WorkloadSpec(pod_sets, job.queue, priority, reference, limit)
        old = stored.spec
        if old.priority_class_ref == reference and old.priority is not None:
            priority = old.priority  # it may have been edited there; `priorities.py` follows the class
        if len(old.pod_sets) == len(pod_sets) and all(map(self._same, old.pod_sets, pod_sets)):
            pod_sets = old.pod_sets
        spec = WorkloadSpec(pod_sets, job.queue, priority, reference, limit)
        return old if spec == old else spec

    def _same(self, old: PodSetSpec, new: PodSetSpec) -> bool:
        if (old.name, old.count, old.min_count) != (new.name, new.count, new.min_count):
            return False
        if _topology_annotations(old) != _topology_annotations(new):
            return False
        read, namespace = self._context.templates.read, self._meta.namespace
        try:
            (was, old_spec), (now, new_spec) = (read(bytes(each.template), namespace) for each in (old, new))
            return old_spec == new_spec and was.shape.annotations == now.shape.annotations
        except (FieldError, MissingReference):
            return decode(old.template, object) == decode(new.template, object)

    def _priority(self, job: Job, pod: PodSpec) -> tuple[ClassRef | None, int]:
        if name := job.metadata.labels.get(labels.PRIORITY_CLASS):
            reference = ClassRef(kinds.KUEUE_GROUP, kinds.WORKLOAD_PRIORITY_CLASS.name, name)
            value = self._context.workload_priorities.get(name)
            if value is None and not (self._stored and self._stored.spec.priority_class_ref == reference):
                self._obstacles.append(Refusal(Code.MISSING, f"{reference.kind} {name}"))
                return None, 0
            return reference, value or 0
        if name := job.priority_class:
            try:
                return ClassRef("scheduling.k8s.io", "PriorityClass", name), self._context.defaults.priority(name)
            except MissingReference as error:
                self._obstacles.append(Refusal(Code.MISSING, error.what))
        name = pod.priority_class_name
        return ClassRef("scheduling.k8s.io", "PriorityClass", name) if name else None, pod.priority or 0

    def _template(self, pod_set: PodSetSpec) -> tuple[Pod, PodSpec]:
        namespace = self._meta.namespace
        try:
            if deeper_than(template := bytes(pod_set.template), DEEPEST):
                raise FieldError("", TOO_DEEP)
            made = self._job.as_made(pod_set, self._context.related) if self._job else template
            pod, spec = self._context.templates.read(made, namespace)
            spec = self._with_true_priority(spec)
        except (FieldError, MissingReference) as error:
            if isinstance(error, MissingReference):
                self._obstacles.append(Refusal(Code.MISSING, error.what))
            else:
                self._obstacles.append(Refusal(Code.INVALID, f"its pod template: {error}"))
            return Pod(Shape(), namespace), PodSpec(scheduler_name=self._context.settings.scheduler_names[0])
        if self._job and (_has_all_pods(self._job, self._context) or self._job.managed_by == MULTIKUEUE):
            pod = replace(pod, footprint=None)  # the API server has its pods already, or another cluster's will
        elif not self._job and pod.footprint:
            pod = replace(pod, footprint=pod.footprint.loosely_written())
        for plugin in self._context.engine.plugins.all:
            self._notes += plugin.notes(pod)
        if spec.node_name:
            pod = on_node(pod, spec.node_name)
        return pod, spec

    def _with_true_priority(self, spec: PodSpec) -> PodSpec:
        """The API server holds a pod's number to its class, but not a template's. Raises MissingReference."""
        if self._context.snapshot or (self._job and self._job.waits_with_pods):
            return spec
        if (priority := self._context.defaults.priority(spec.priority_class_name)) == spec.priority:
            return spec
        self._notes.append(f"its pod template's priority is not honoured: its PriorityClass gives {priority}")
        return replace(spec, priority=priority)

    def _check(self, spec: WorkloadSpec) -> None:
        if not spec.queue_name:
            self._obstacles.append(NO_QUEUE_NAME)
        if (pods := sum(each.count for each in spec.pod_sets)) > MOST_PODS:
            self._obstacles.append(Refusal(Code.INVALID, f"it has {pods:,} pods; the limit is {MOST_PODS:,}"))
        if gates := self._meta.annotations.get(labels.GATED_BY):
            self._obstacles.append(Refusal(Code.GATED, gates))
        if self._job and not self._job.elastic and labels.is_elastic(self._meta):
            self._notes.append(f"{labels.ELASTIC} is not honoured for this kind: it is requeued when its size changes")
        for key in sorted(labels.NOT_HONOURED.keys() & self._meta.annotations.keys()):
            self._notes.append(f"{key} is not honoured: {labels.NOT_HONOURED[key]}")
        if any(SPREADING.encode() in bytes(each.template) for each in spec.pod_sets):
            self._notes.append(f"{SPREADING} is not honoured: give its pods topologySpreadConstraints")


def caps_of(context: Context, job: Job | None, stored: StoredWorkload | None = None) -> tuple[Cap, ...]:
    """The limits of its ClusterQueue on whoever the webhook recorded as its user."""
    if not job:
        return ()
    if stored and stored.admission:  # its label may have been edited since
        queue = context.view.layout.queues.get(stored.admission.queue or "")
    else:
        queue = _queue_behind(context, job.metadata.namespace, job.queue)
    return user_caps(job.metadata, queue) if queue and queue.limits else ()


def time_limits_of(context: Context, job: Job | None, stored: StoredWorkload | None) -> TimeLimits | None:
    """Those of the ClusterQueue that it waits in, or would go back to."""
    if stored and (stored.admission or not job or job.prebuilt):
        queue = _queue_behind(context, stored.metadata.namespace, stored.spec.queue_name)
    else:
        queue = _queue_behind(context, job.metadata.namespace, job.queue) if job else None
    return queue.time_limits if queue else None


def _has_all_pods(job: Job, context: Context) -> bool:
    """A StatefulSet or a LeaderWorkerSet's group is queued once its first pod exists."""
    if not isinstance(job, PodsJob):
        return False
    with suppress(FieldError, MissingReference):
        return len(job.members) >= sum(each.count for each in job.pod_sets(context.related))
    return True


def _queue_behind(context: Context, namespace: str, name: str) -> Queue | None:
    local_queue = context.view.layout.local_queues.get(f"{namespace}/{name}")
    return context.view.layout.queues.get(local_queue.queue) if local_queue else None


def _covered_behind(context: Context, namespace: str, name: str) -> frozenset[str]:
    queue = _queue_behind(context, namespace, name)
    return frozenset(resource for _, resource in (queue.quotas if queue else ()))


def _flavors_behind(context: Context, namespace: str, name: str) -> FlavorLabels:
    queue, known = _queue_behind(context, namespace, name), context.view.layout.flavors
    names = (each for group in (queue.groups if queue else ()) for each in group.flavors)
    return tuple((each, known[each].node_labels) for each in names if each in known)


def _check_groups(pod_sets: Sequence[PodSet]) -> Iterator[Refusal]:
    groups: dict[str, set[TopologyConstraint]] = {}
    for each in pod_sets:
        if (asked := each.pod.topology_constraint) and asked.group:
            groups.setdefault(asked.group, set()).add(replace(asked, slices=()))  # each set has slices of its own
    for name in (name for name, asked_for in groups.items() if len(asked_for) > 1):
        yield Refusal(Code.INVALID, f"the pod sets of the group {name} ask for different topologies")


def _topology_annotations(pod_set: PodSetSpec) -> dict[str, object]:
    if PREFIX.encode() not in bytes(pod_set.template):
        return {}
    annotations = found_at(decode(pod_set.template, Json), ("metadata", "annotations"))
    return {k: v for k, v in annotations.items() if k.startswith(PREFIX)} if isinstance(annotations, dict) else {}


def _at_least(pod: Pod, seen: dict[str, int]) -> Pod:
    requests = dict(pod.shape.requests)
    requests |= {name: max(amount, requests.get(name, 0)) for name, amount in seen.items() if name != PODS}
    return replace(pod, shape=replace(pod.shape, requests=amounts(requests)))
