"""What the scheduler publishes for users who may not read the whole cluster.

A report's `data` is the JSON of one of these types, as a string, so that the API server does no work on its insides.
"""

from msgspec import Struct

from bayplan.controllers.explain.answers import Reason, Start
from bayplan.controllers.explain.row_types import NodeRow, QueueRow, State
from bayplan.objects.meta import Kind, Object

QUEUE_REPORT = Kind("QueueReport", "bayplan.dev/v1alpha1", "queuereports", namespaced=True)
NODE_REPORT = Kind("NodeReport", "bayplan.dev/v1alpha1", "nodereports", namespaced=False)
REPORT_NAME = "bayplan"  # of each namespace's QueueReport
NODE_VIEWER = "bayplan-node-viewer"  # the ClusterRole that reads NodeReports


class Report(Object, frozen=True):
    time: str = ""  # when its data last changed
    data: str = "{}"


class Why(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Why some jobs or pods wait. Those with the same answer share one."""

    reasons: tuple[Reason, ...]
    never: bool = False
    start: Start | None = None
    stored_code: str = ""  # what their condition said at the time; one that says something else is newer


class Waiting(Struct, frozen=True, array_like=True):
    why: int | None  # an index into `whys`
    in_queue: int | None = None
    in_local_queue: int | None = None


class Unlisted(Struct, frozen=True, rename="camel"):
    """A job that has no Workload: an application, or a pod group that is not whole."""

    kind: str
    name: str
    queue: str
    user: str
    state: State
    priority: int | None
    created: int
    waiting: Waiting | None
    podless: bool = False  # so no pod speaks for it


class NamespaceData(Struct, frozen=True, rename="camel", omit_defaults=True):
    queues: list[QueueRow] = []
    whys: list[Why] = []
    waiting: dict[str, Waiting] = {}  # by the uid of a Workload or pod
    unlisted: list[Unlisted] = []


class NodeData(Struct, frozen=True):
    nodes: list[NodeRow] = []
