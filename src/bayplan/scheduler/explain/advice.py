"""Tests each refusal's remedy as a what-if, so that no advice is given that would not help."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from bayplan.model.node import Effect, Node, Toleration
from bayplan.model.pod import Pod, Role, Shape
from bayplan.model.queues import Flavor
from bayplan.model.refusals import EMPTY_POOL, Code, Refusal
from bayplan.plugins.numa.states import Fit
from bayplan.quota.flavors import flavored
from bayplan.scheduler.explain.proofs import ruled_out
from bayplan.scheduler.fit.planning import Want, plan, unrelated
from bayplan.scheduler.node_cache import NodeCache

_CORDON = Toleration("node.kubernetes.io/unschedulable")
_EVERY_TAINT = Toleration()

_Change = Callable[[Shape], Shape]


def empty_pools(node_cache: NodeCache, flavors: Sequence[Flavor]) -> list[Refusal]:
    """A refusal for each flavor whose labels no node has, whatever its taints."""
    empty = Refusal(Code.NODE_SELECTOR, cause=EMPTY_POOL)
    return [
        replace(
            empty, subject=",".join(map("=".join, flavor.node_labels)), flavor=flavor.name, moot=bool(flavor.growth)
        )
        for flavor in flavors
        if node_cache.cluster.nodes
        and not node_cache.cluster.suitable(Shape(node_selector=flavor.node_labels, tolerations=(_EVERY_TAINT,)))
    ]


def checked(
    node_cache: NodeCache, wants: Sequence[Want], index: int, flavors: Sequence[Flavor], refusals: Sequence[Refusal]
) -> list[Refusal]:
    """The refusals of one pod set, with those marked moot whose remedy would not make the gang fit.

    `node_cache` must be emptied, since a remedy that leads to a busy node still helps.
    """
    changes = {each: change for each in refusals if (change := _lifting(each, flavors))}
    if not changes:
        return list(refusals)
    wants = unrelated(wants)
    pod = wants[index].pod
    usable = set(node_cache.feasible(pod))

    def opened(change: _Change) -> set[str]:
        return set(node_cache.feasible(_changed(pod, change))) - usable

    def suffices(refusal: Refusal) -> bool:
        change = changes[refusal] if refusal.code is Code.NODE_SELECTOR else _tolerating(_EVERY_TAINT)
        alike = (want.pod.shape.node_selector == pod.shape.node_selector for want in wants)
        freer = [w._replace(pod=_changed(w.pod, change)) if same else w for w, same in zip(wants, alike, strict=True)]
        return not ruled_out(node_cache, freer)

    helpful = {refusal for refusal, change in changes.items() if opened(change)}
    hidden: list[Refusal] = []
    if not helpful and not usable and (gates := [each for each in changes if each.code is not Code.NODE_SELECTOR]):
        # A node counts under the first filter that it fails, so a cordon or a taint can hide what else is wrong.
        if shut := opened(_tolerating(_EVERY_TAINT)):
            helpful = {gate for gate in gates if any(_shuts(node_cache.cluster.nodes[node], gate) for node in shut)}
        else:
            tolerant, named = _changed(pod, _tolerating(_EVERY_TAINT)), {each.code for each in refusals}
            hidden = [each for each in node_cache.refusals(tolerant) if each.code not in named - {Code.NODE_SELECTOR}]
            hidden = checked(node_cache, [wants[index]._replace(pod=tolerant)], 0, flavors, hidden)
            refusals = [each for each in refusals if each.code is not Code.NODE_SELECTOR]
    helpful = set(filter(suffices, helpful))
    return hidden + [replace(each, moot=True) if each in changes and each not in helpful else each for each in refusals]


def _lifting(refusal: Refusal, flavors: Sequence[Flavor]) -> _Change | None:
    match refusal.code:
        case Code.CORDONED:
            return _tolerating(_CORDON)
        case Code.TAINT:
            named, _, effect = refusal.subject.rpartition(":")
            key, _, value = named.partition("=")
            return _tolerating(Toleration(key, value, Effect(effect)))
        case Code.NODE_SELECTOR:  # the pod's own selector can be loosened, the flavor's cannot
            return lambda shape: flavored(Pod(_anywhere(shape)), tuple(flavors)).shape
        case _:
            return None


def _tolerating(toleration: Toleration) -> _Change:
    return lambda shape: replace(shape, tolerations=(*shape.tolerations, toleration))


def _anywhere(shape: Shape) -> Shape:
    return replace(shape, node_selector=(), node_terms=None)


def _changed(pod: Pod, change: _Change) -> Pod:
    return replace(pod, shape=change(pod.shape))


def _shuts(node: Node, refusal: Refusal) -> bool:
    return node.cordoned if refusal.code is Code.CORDONED else refusal.subject in map(str, node.taints)


def worth_opening(empty: NodeCache, want: Want, flavor: Flavor, refusal: Refusal) -> bool:
    """Whether a pod set would fit a flavor's nodes, if the taint or selector that keeps it off the flavor went."""
    pod = _changed(want.pod, _anywhere) if refusal.code is Code.FLAVOR_SELECTOR else want.pod
    for taint in flavor.taints:
        pod = _changed(pod, _tolerating(Toleration(taint.key)))
    return not ruled_out(empty, [want._replace(pod=flavored(pod, (flavor,)))])


def with_init_named(node_cache: NodeCache, pod: Pod, refusal: Refusal) -> Refusal:
    """Name the init container, if any, whose reused CPUs and devices tie later containers to a full NUMA node."""
    containers = pod.shape.containers
    inits = [each for each in containers if each.role is Role.INIT]
    if refusal.code not in (Code.NUMA, Code.KUBELET) or not inits:
        return refusal
    for culprits in (*([each] for each in inits), inits):
        shape = replace(pod.shape, containers=tuple(each for each in containers if each not in culprits))
        parts = pod.shape, shape, replace(shape, containers=tuple(culprits))
        whole, *halves = (isinstance(node_cache.plugins.numa.cache.judge(refusal.where, each), Fit) for each in parts)
        if all(halves) and not whole:
            return replace(refusal, cause=", ".join(each.name for each in culprits))
    return refusal


def most_at_once(empty: NodeCache, wants: Sequence[Want], indexes: Sequence[int]) -> int:
    """The largest count, for each of the pod sets at `indexes`, with which the whole gang is found to fit."""

    def too_many(pods: int) -> bool:
        return not plan(empty, [w._replace(pods=min(pods, w.pods)) if n in indexes else w for n, w in enumerate(wants)])

    return bisect_left(range(1, max(wants[index].pods for index in indexes)), True, key=too_many)
