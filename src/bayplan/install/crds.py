"""CRDs that take Kueue's v1beta2 objects unchanged, and bayplan's own Reservation and reports.

A queue's spec is described in full, from the types that read it. Workloads and statuses are written all the time, and
each write costs the API server more as their schemas grow, so those describe only what a merge or a default needs.
"""

from collections.abc import Sequence

from bayplan.controllers.explain.report_types import NODE_REPORT, QUEUE_REPORT
from bayplan.frontends.bookings import READY, ReservationSpec
from bayplan.frontends.kueue import check_types, queue_types
from bayplan.install.schemas import schema_of
from bayplan.objects import kinds
from bayplan.objects.bodies import definition_of
from bayplan.objects.meta import Json, Kind
from bayplan.objects.strict import Int32, Name, unchanged
from bayplan.plugins.numa.objects.crd import topology_definition

_TEXT: Json = {"type": "string"}
_INTEGER: Json = {"type": "integer"}
_TIME: Json = {"type": "string", "format": "date-time"}
_OPEN: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_OPAQUE = _OPEN | {"x-kubernetes-map-type": "atomic"}  # has one owner, so managedFields need not list its insides
_POD_SET_NAME = _TEXT | {"default": "main"}

# Each kind's short names and description.
_ABOUT = {
    kinds.RESOURCE_FLAVOR: ("flavor flavors rf", "A class of nodes that has quota of its own."),
    kinds.COHORT: ("co", "A group of ClusterQueues and Cohorts that lend each other unused quota."),
    kinds.CLUSTER_QUEUE: ("cq", "Quota, and the rules by which waiting workloads get it."),
    kinds.LOCAL_QUEUE: ("queue queues lq", "A namespace's way into a ClusterQueue."),
    kinds.WORKLOAD_PRIORITY_CLASS: ("wpc", "A priority in the queue that leaves the priority of the pods alone."),
    kinds.WORKLOAD: (
        "kwl kueueworkload kueueworkloads",
        "The pods that a job needs together, and whether they have been admitted.",
    ),
    kinds.ADMISSION_CHECK: ("ac", "A controller's consent, which a workload needs after its quota is reserved."),
    kinds.PROVISIONING_CONFIG: ("prc", "How an admission check asks an autoscaler for nodes."),
    kinds.MULTIKUEUE_CONFIG: ("mkconf", "The worker clusters that an admission check sends jobs to."),
    kinds.MULTIKUEUE_CLUSTER: ("mkc", "A worker cluster, and how to reach it."),
    kinds.TOPOLOGY: ("topo", "The node labels that name a data centre's levels, from the widest to the narrowest."),
    kinds.RESERVATION: ("rsv", "Nodes that are booked from a start to an end, for some queues or for maintenance."),
    QUEUE_REPORT: ("", "A namespace's queues, and why its jobs wait, as bayplan's commands read them."),
    NODE_REPORT: ("", "Some nodes' free GPUs, and what keeps them out of use, as bayplan nodes reads them."),
}


def custom_resource_definitions() -> list[Json]:
    pending = _column("Pending Workloads", ".status.pendingWorkloads", "integer")
    admitted = _column("Admitted Workloads", ".status.admittedWorkloads", "integer")
    age = _column("Age", ".metadata.creationTimestamp", "date")
    strategy, connected = _column("Strategy", ".spec.queueingStrategy"), _condition_column("Connected", "Active")
    why = _column("Reason", ".status.conditions[?(@.type=='Active')].reason")
    active = _wide(_condition_column("Active", "Active")), _wide(why)
    of_cluster_queue = _column("Cohort", ".spec.cohortName"), _wide(strategy), pending, _wide(admitted), *active
    of_local_queue = _column("ClusterQueue", ".spec.clusterQueue"), pending, admitted, *active
    conditions, needs_spec = _object(conditions=_conditions()), {"required": ["spec"]}
    return [
        _definition(kinds.RESOURCE_FLAVOR, _body(queue_types.StoredFlavorSpec)),
        _definition(kinds.COHORT, _body(queue_types.CohortSpec, status=_object(fairSharing=_OPEN))),
        _definition(kinds.CLUSTER_QUEUE, _body(queue_types.ClusterQueueSpec, status=_queue_status()), of_cluster_queue),
        _definition(kinds.LOCAL_QUEUE, _body(queue_types.LocalQueueSpec, status=_queue_status()), of_local_queue),
        _definition(kinds.WORKLOAD_PRIORITY_CLASS, _priority_class(), [_column("Value", ".value", "integer")]),
        _definition(
            kinds.WORKLOAD,
            _object(spec=_workload_spec(), status=_workload_status()) | {"x-kubernetes-validations": _workload_rules()},
            [
                _column("Queue", ".spec.queueName"),
                _column("Reserved in", ".status.admission.clusterQueue"),
                _condition_column("Admitted", "Admitted"),
                _condition_column("Finished", "Finished"),
                age,
            ],
            selectableFields=[{"jsonPath": ".status.admission.clusterQueue"}],
        ),
        _definition(kinds.ADMISSION_CHECK, _body(check_types.CheckSpec, status=conditions) | needs_spec),
        _definition(kinds.PROVISIONING_CONFIG, _body(check_types.ProvisioningSpec) | needs_spec),
        _definition(kinds.MULTIKUEUE_CONFIG, _body(check_types.WorkersSpec)),
        _definition(kinds.MULTIKUEUE_CLUSTER, _body(check_types.WorkerSpec, status=conditions), [connected, age]),
        _definition(kinds.TOPOLOGY, _body(check_types.TopologySpec)),
        topology_definition(),
        _reservation_definition(),
        *(
            _definition(kind, _object(time=_TIME, data=_TEXT), [_column("Changed", ".time", "date")])
            for kind in (QUEUE_REPORT, NODE_REPORT)
        ),
    ]


def _reservation_definition() -> Json:
    spec = schema_of(ReservationSpec)
    spec["x-kubernetes-validations"] = [
        {"rule": "self.end > self.start", "message": "must be after the start", "fieldPath": ".end"}
    ]
    requeue = _object(kind=_TEXT, namespace=_TEXT, name=_TEXT, pods=_INTEGER, queue=_TEXT, deleted={"type": "boolean"})
    status = _object(
        phase=_TEXT,
        nodeCount=_INTEGER,
        nodes={"type": "array", "items": _TEXT},
        requeueCount=_INTEGER,
        requeues={"type": "array", "items": requeue},
        conflicts={"type": "array", "items": _object(reason=_TEXT, message=_TEXT)},
        conditions=_conditions(),
    )
    columns = [
        _column("Phase", ".status.phase"),
        _column("Start", ".spec.start"),
        _column("End", ".spec.end"),
        _column("Nodes", ".status.nodeCount", "integer"),
        _column("Queues", ".spec.clusterQueues"),
        _column("Requeues", ".status.requeueCount", "integer"),
        _condition_column(READY, READY),
        _wide(_column("Message", f".status.conditions[?(@.type=='{READY}')].message")),
    ]
    return _definition(kinds.RESERVATION, _object(spec=spec, status=status) | {"required": ["spec"]}, columns)


def _definition(kind: Kind, schema: Json, columns: Sequence[Json] = (), **more: list[Json]) -> Json:
    short_names, description = _ABOUT[kind]
    printed = {"additionalPrinterColumns": list(columns)} if columns else {}
    version = {"name": kind.api_version.rpartition("/")[2], "served": True, "storage": True, **printed, **more}
    if "status" in schema["properties"]:
        version["subresources"] = {"status": {}}
    version["schema"] = {"openAPIV3Schema": {"description": description} | schema}
    return definition_of(kind, short_names.split(), [version])


def _body(spec_type: object, **more: Json) -> Json:
    return _object(spec=schema_of(spec_type), **more)


def _priority_class() -> Json:
    return _object(value=schema_of(Int32), description=schema_of(queue_types.Description)) | {"required": ["value"]}


def _queue_status() -> Json:
    usage = {"type": "array", "items": _OPEN}
    return _object(
        conditions=_conditions(),
        pendingWorkloads=_INTEGER,
        reservingWorkloads=_INTEGER,
        admittedWorkloads=_INTEGER,
        flavorsReservation=usage,
        flavorsUsage=usage,
        fairSharing=_OPEN,
    )


def _workload_spec() -> Json:
    count = schema_of(Int32)
    pod_set = _object(
        name=_POD_SET_NAME,
        count=count | {"minimum": 0, "default": 1},
        minCount=count | {"minimum": 0},
        template=_OPAQUE,
        topologyRequest=_OPAQUE,
    )
    return _object(
        podSets=_map_list("name", pod_set | {"required": ["template"]}) | {"minItems": 1, "maxItems": 18},
        queueName=schema_of(Name),
        priority=count,
        priorityClassRef=_object(group=_TEXT, kind=_TEXT, name=_TEXT) | {"required": ["group", "kind", "name"]},
        active={"type": "boolean", "default": True},
        maximumExecutionTimeSeconds=count | {"minimum": 1},
        preemptionGates=_named_entries(),
    )


def _workload_rules() -> list[Json]:
    """The rest are in the install's admission policy, which bayplan's own writes do not pay for."""
    return [
        {
            "rule": f"!has(self.spec) || !has(oldSelf.spec) || {unchanged(f'spec.{name}')}"
            f" || !{condition_holds('oldSelf', condition)} || !{condition_holds('self', condition)}",
            "message": f"spec.{name} is immutable while {condition} is true",
        }
        for name, condition in (("queueName", "QuotaReserved"), ("maximumExecutionTimeSeconds", "Admitted"))
    ]


def condition_holds(body: str, condition: str) -> str:
    """In CEL, with no optional values, whose size the API server cannot estimate."""
    listed = f"has({body}.status) && has({body}.status.conditions)"
    return f"({listed} && {body}.status.conditions.exists(c, c.type == '{condition}' && c.status == 'True'))"


def _workload_status() -> Json:
    assignments = {"type": "array", "items": _OPEN | _object(name=_POD_SET_NAME)}
    return _object(
        conditions=_conditions(),
        admission=_object(clusterQueue=_TEXT, podSetAssignments=assignments),
        admissionChecks=_named_entries(),
        reclaimablePods=_named_entries(),
        resourceRequests=_named_entries(),
        preemptionGates=_named_entries(),
        unhealthyNodes=_named_entries(),
        requeueState=_OPEN,
        schedulingStats=_OPEN,
        accumulatedPastExecutionTimeSeconds=_INTEGER,
        clusterName=_TEXT,
        nominatedClusterNames={"type": "array", "items": _TEXT},
    )


def _conditions() -> Json:
    condition = _object(
        type=_TEXT, status=_TEXT, reason=_TEXT, message=_TEXT, lastTransitionTime=_TIME, observedGeneration=_INTEGER
    )
    return _map_list("type", condition | {"required": ["type", "status"]})


def _named_entries() -> Json:
    return _map_list("name", _OPEN | _object(name=_TEXT) | {"required": ["name"]})


def _map_list(key: str, entry: Json) -> Json:
    """Server-side apply merges it entry by entry, so that each controller can own its own."""
    return {"type": "array", "items": entry, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def _column(name: str, path: str, column_type: str = "string") -> Json:
    return {"name": name, "jsonPath": path, "type": column_type}


def _condition_column(name: str, condition: str) -> Json:
    return _column(name, f".status.conditions[?(@.type=='{condition}')].status")


def _wide(column: Json) -> Json:
    return column | {"priority": 1}
