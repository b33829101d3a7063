"""Reading `queues.yaml`, and refusing what YuniKorn refuses."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial

from msgspec.structs import replace

from bayplan.frontends.yunikorn.config import (
    DEEPEST_QUEUE,
    QUEUE_NAME,
    QUEUE_NAME_RULE,
    ROOT,
    Config,
    Properties,
    Queue,
    Template,
)
from bayplan.frontends.yunikorn.limits import Above, read_limits
from bayplan.frontends.yunikorn.properties import properties_of
from bayplan.frontends.yunikorn.quantities import Sizes, check_within, in_model, model_name, sizes_of, tightest
from bayplan.frontends.yunikorn.rules import read_acl, read_rule
from bayplan.frontends.yunikorn.wire import (
    WirePartition,
    WireQueue,
    WireResources,
    WireTemplate,
    in_partition,
    in_queue,
    read_wire,
)
from bayplan.model.quantity import CPU
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, each, one_of
from bayplan.objects.resources import is_extended
from bayplan.objects.strict import suggestion

_DEFAULT = """\
partitions:
- name: default
  queues: [{name: root, submitacl: "*"}]
  placementrules: [{name: tag, value: namespace, create: true}]
"""
_CHECKSUM_LINE = re.compile(r"checksum: .{0,64}")
_NATIVE = ("vcore", "memory", "pods", "ephemeral-storage")
_CPU_IS_VCORE = "has no effect, as in YuniKorn; CPUs are called vcore here"


@cache
def default_config() -> Config:
    """A queue for each namespace, open to all."""
    return read_config(_DEFAULT)


def read_config(text: str) -> Config:
    """Raises FieldError."""
    partitions: dict[str, Config] = {}
    for index, given in enumerate(read_wire(text).partitions):
        try:
            config = _partition(given)
            if config.partition.lower() in partitions:
                raise FieldError("name", f"there are two partitions called {config.partition}")
        except FieldError as error:
            raise in_partition(index, error) from None
        partitions[config.partition.lower()] = config
    if not partitions:
        raise FieldError("partitions", "is required")
    first, *others = partitions.values()
    unused = (f"partition {each.partition}: has no effect, because only the first partition is used" for each in others)
    checksum = hashlib.sha256(_CHECKSUM_LINE.sub("", text).encode()).hexdigest().upper()
    return replace(first, warnings=(*first.warnings, *unused), checksum=checksum, text=text)


def root_of(partition: WirePartition) -> WireQueue:
    """The root may be left out, and the partition's limits are the root's."""
    if partition.queues is None:
        raise FieldError("queues", "is required")
    has_root = len(partition.queues) == 1 and partition.queues[0].name.lower() == ROOT
    root = partition.queues[0] if has_root else WireQueue(queues=partition.queues)
    if root.resources != WireResources():
        raise in_queue(ROOT, FieldError("resources", "must not be set: the root has whatever the nodes have"))
    if partition.limits and root.limits and partition.limits != root.limits:
        raise in_queue(ROOT, FieldError("limits", "must be the same as the partition's limits, or left out"))
    return replace(root, name=ROOT, parent=True, limits=root.limits or partition.limits)


def _partition(given: WirePartition) -> Config:
    root, tree = root_of(given), _Tree()
    tree.add(root, None, {}, {})
    sorting = one_of("nodesortpolicy.type", given.node_sort_policy.type or "fair", ("fair", "binpacking"))
    weights = given.node_sort_policy.resource_weights
    for resource, weight in weights.items():
        if weight < 0:
            raise FieldError(f"nodesortpolicy.resourceweights[{resource}]", "must not be negative")
    if CPU in weights:
        tree.warnings.append(f"nodesortpolicy.resourceweights[cpu]: {_CPU_IS_VCORE}")
    if given.preemption.quota_preemption_enabled:
        tree.warnings.append("preemption.quotapreemptionenabled: has no effect; lowering a maximum evicts nothing")
    if given.user_group_resolver.type:
        tree.warnings.append("usergroupresolver: has no effect; groups are those that the API server reports")
    config = Config(
        tree.queues,
        partition="default" if given.name.lower() in ("", "default") else given.name,
        binpacking=sorting == "binpacking",
        preemption=given.preemption.enabled is not False,
        warnings=tuple(tree.warnings),
    )
    if weights:
        config = replace(config, weights={model_name(name): weights[name] for name in weights if name != CPU})
    rules = each("placementrules", partial(read_rule, root), given.placement_rules)
    return replace(config, rules=rules or config.rules)


class _Tree:
    def __init__(self) -> None:
        self.queues: dict[str, Queue] = {}
        self.warnings: list[str] = []

    def add(self, given: WireQueue, parent: Queue | None, ceiling: Sizes, above: Above) -> Sizes:
        """Returns what the queue guarantees, or else what its children do."""
        path = f"{parent.path}.{given.name.lower()}" if parent else ROOT

        def warn(text: str) -> None:
            self.warnings.append(f"queue {path}: {text}")

        try:
            if parent:
                self._check_position(given, path, parent)
            guaranteed, maximum = _sizes(given.resources, warn)
            check_within(guaranteed, "resources.guaranteed", maximum, "its max")
            check_within(maximum, "resources.max", ceiling, "the max of a queue above")
            limits, above = read_limits(given.limits, maximum, given.max_applications, above)
            for name, problem in _unusable(name for limit in given.limits for name in limit.max_resources).items():
                warn(f"limits: maxresources[{name}] {problem}")
            leaf = not given.parent and not given.queues
            queue = self.queues[path] = Queue(
                path,
                leaf,
                in_model(guaranteed),
                in_model(maximum),
                given.max_applications,
                properties_of(given.properties, parent.properties if parent else Properties(), warn),
                read_acl(given.submit_acl, "submitacl", warn),
                read_acl(given.admin_acl, "adminacl", warn),
                limits,
                _template(given.child_template, leaf, parent, warn),
            )
        except FieldError as error:
            raise in_queue(path, error) from None

        ceiling, promised = tightest(ceiling, maximum), Counter[str]()
        for child in given.queues:
            promised.update(self.add(child, queue, ceiling, above))
        try:
            check_within(promised, "resources.guaranteed", guaranteed, "its own", "its children's sum of ")
            check_within(promised, "resources.max", ceiling, "the max", "its children's guaranteed sum of ")
        except FieldError as error:
            raise in_queue(path, error) from None
        return guaranteed if any(guaranteed.values()) else promised

    def _check_position(self, given: WireQueue, path: str, parent: Queue) -> None:
        if not QUEUE_NAME.fullmatch(given.name):
            raise FieldError("name", f"must be {QUEUE_NAME_RULE}, not {given.name!r}")
        if path in self.queues:
            raise FieldError("name", "is used twice under one parent; case does not count")
        if path.count(".") >= DEEPEST_QUEUE:
            raise FieldError("", f"is deeper than the limit of {DEEPEST_QUEUE} levels")
        if parent.max_applications and not 0 < given.max_applications <= parent.max_applications:
            raise FieldError("maxapplications", f"must be from 1 to {parent.max_applications}, which is its parent's")


def _unusable(names: Iterable[str]) -> dict[str, str]:
    """The resource names that no pod can ask for, and why: Kubernetes allows only a few names with no domain."""
    odd = (name for name in names if not is_extended(name) and "kubernetes.io/" not in name and name not in _NATIVE)
    return {
        name: _CPU_IS_VCORE if name == CPU else f"has no effect, as no pod can ask for it{suggestion(name, _NATIVE)}"
        for name in odd
        if not name.startswith("hugepages-")
    }


def _sizes(given: WireResources, warn: Callable[[str], None]) -> tuple[Sizes, Sizes]:
    guaranteed, maximum = sizes_of(given.guaranteed, "resources.guaranteed"), sizes_of(given.max, "resources.max")
    for field, sizes in (("guaranteed", guaranteed), ("max", maximum)):
        for name, problem in _unusable(sizes).items():
            warn(f"resources.{field}[{name}]: {problem}")
    if maximum and not any(maximum.values()):
        warn("resources.max: has no effect, as in YuniKorn, because nothing in it is above zero")
    return guaranteed, maximum


def _template(given: WireTemplate, leaf: bool, parent: Queue | None, warn: Callable[[str], None]) -> Template | None:
    def warn_here(text: str) -> None:
        warn(f"childtemplate.{text}")

    if not any((given.max_applications, given.properties, given.resources.guaranteed, given.resources.max)):
        return parent.template if parent and not leaf else None
    if leaf:
        warn("childtemplate: has no effect on a leaf; set parent: true")
        return None
    guaranteed, maximum = at("childtemplate", partial(_sizes, warn=warn_here), given.resources)
    properties = properties_of(given.properties, Properties(), warn_here)
    return Template(in_model(guaranteed), in_model(maximum), given.max_applications, properties)
