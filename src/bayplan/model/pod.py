"""What a pod asks of a node, after the API server's defaulting."""

from enum import Enum

from msgspec import Struct

from bayplan.model.devices import DeviceClaim
from bayplan.model.hami import Vgpu
from bayplan.model.node import Toleration
from bayplan.model.pod_admission import Footprint
from bayplan.model.quantity import Amounts
from bayplan.model.racks import Exclusive, TopologyConstraint
from bayplan.model.selectors import Labels, Operator, Selector
from bayplan.model.volumes import Volume


class NodeTerm(Struct, frozen=True, gc=False):
    """A nodeSelectorTerm: one alternative of a node affinity. A term with no requirement at all matches no node."""

    labels: Selector = ()
    names: Selector = ()  # judged against the node's name


class PodTerm(Struct, frozen=True, gc=False, cache_hash=True):
    """The pods that an affinity or anti-affinity is about, and the node label that says what "together" means."""

    selector: Selector
    topology_key: str
    namespaces: tuple[str, ...]  # the pod's own, where the manifest names none and has no namespace selector
    namespace_selector: Selector  # adds to `namespaces`; NOTHING where absent


class Spread(Struct, frozen=True, gc=False):
    selector: Selector
    topology_key: str
    max_skew: int
    required: bool = True
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


class HostPort(Struct, frozen=True, gc=False):
    port: int
    protocol: str = "TCP"
    address: str = "0.0.0.0"


class Role(Enum):
    INIT = "init"
    SIDECAR = "sidecar"
    MAIN = "main"


class Container(Struct, frozen=True, gc=False):
    name: str
    role: Role
    requests: Amounts


class NodeOrder(Struct, frozen=True, gc=False):
    """A node sorting policy: by the share of a node that is in use, as a weighted mean over resources."""

    fullest_first: bool
    weights: tuple[tuple[str, float], ...]


class Shape(Struct, frozen=True, gc=False, cache_hash=True):
    """Everything about a pod that decides where it can go. Many pods share one, and caches are keyed by it."""

    requests: Amounts = ()  # the whole pod's; explicit zeros are kept, and "pods" is left out
    node_selector: Labels = ()
    node_terms: tuple[NodeTerm, ...] | None = None  # one must match; None: no required node affinity
    preferred_node_terms: tuple[tuple[int, NodeTerm], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_pod_terms: tuple[tuple[int, PodTerm], ...] = ()  # a negative weight repels
    spread: tuple[Spread, ...] = ()
    containers: tuple[Container, ...] = ()  # in the order that the kubelet admits them: init ones first
    pinnable: bool = False  # Guaranteed, and without pod-level resources: the kubelet may pin its CPUs and memory
    node_order: NodeOrder | None = None  # in place of the cluster's own strategy
    closed_nodes: frozenset[str] = frozenset()  # booked for others. The scheduler sets this and the next
    own_nodes: frozenset[str] = frozenset()  # booked for its queue, and taken before any other
    annotations: Labels = ()  # those that `objects/shaping_annotations.py` lists
    vgpus: tuple[Vgpu, ...] = ()  # its shares of HAMi's cards, which `requests` leaves out. Empty if all are whole


class Pod(Struct, frozen=True, gc=False):
    """A pod as placement sees it: its shape, what other pods' selectors match on, and its claims."""

    shape: Shape
    namespace: str = "default"
    labels: dict[str, str] = {}
    terminating: bool = False
    volumes: tuple[Volume, ...] = ()  # these two are not in the shape, since they often differ from pod to pod
    devices: tuple[DeviceClaim, ...] = ()
    topology_constraint: TopologyConstraint | None = None  # to the other pods of its set; only a template has it
    exclusive: Exclusive | None = None  # likewise
    footprint: Footprint | None = None  # in its namespace; None for a template whose pods need not be created here
    hami_cards: str = ""  # of a bound pod: the annotation that says which of HAMi's cards it has


def only_nodes(shape: Shape) -> tuple[str, ...]:
    """The nodes that its affinity names, if that is all that it does. Otherwise none."""
    (term,) = shape.node_terms if shape.node_terms and len(shape.node_terms) == 1 else (NodeTerm(),)
    if term.labels or len(term.names) != 1 or term.names[0].operator is not Operator.IN:
        return ()
    return tuple(term.names[0].values)
