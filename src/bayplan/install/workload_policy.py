"""What Kueue refuses in a Workload beyond its CRD's few rules, as a ValidatingAdmissionPolicy.

A webhook would have to fail open, or block Workloads while bayplan is down. Rules in the CRD would cost time on each of
bayplan's own writes, and could not let it resize a Workload in place. A rule looks only at what a request changes, so a
Workload that was stored invalid can still be finished and deleted.
"""

import json

from bayplan.frontends.kueue import labels
from bayplan.install.crds import condition_holds
from bayplan.install.parts import NAME
from bayplan.install.policies import is_account, matching, policy
from bayplan.objects import kinds
from bayplan.objects.meta import Json
from bayplan.objects.strict import SUBDOMAIN

WORKLOAD_POLICY = f"{NAME}-workloads"

_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = json.dumps(f"^({SUBDOMAIN}/)?{_WORD}$")
_LABEL_VALUE = json.dumps(f"^({_WORD})?$")
_POD_SET_NAME = json.dumps("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")
_NAME = json.dumps(f"^{SUBDOMAIN}$")
_POD_CLASS, _WORKLOAD_CLASS = "scheduling.k8s.io/PriorityClass", "kueue.x-k8s.io/WorkloadPriorityClass"


def _same(path: str) -> str:
    steps = "".join(f".?{step}" for step in path.split("."))
    return f"(oldObject != null && object{steps} == oldObject{steps})"


def _are_labels(given: str) -> str:
    return f"{given}.orValue({{}}).all(k, k.matches({_LABEL_KEY}) && {given}.value()[k].matches({_LABEL_VALUE}))"


def _are_annotations(given: str) -> str:
    return f"{given}.orValue({{}}).all(k, k.lowerAscii().matches({_LABEL_KEY}))"


def _gates(body: str) -> str:
    given = f"{body}.metadata.?annotations[?'{labels.GATED_BY}'].orValue('')"
    return f"{given}.split(',').map(gate, gate.trim()).filter(gate, gate != '')"


_VARIABLES = {
    # A bayplan that runs under another account is known by its right to bind pods. An admin's kubectl has that too.
    "byScheduler": "has(object.metadata.ownerReferences)"
    " && !request.?options.?fieldManager.orValue('').startsWith('kubectl')"
    " && authorizer.group('').resource('pods').subresource('binding').namespace(request.namespace)"
    ".check('create').allowed()",
    "reserved": condition_holds("object", "QuotaReserved"),
    "wasReserved": f"oldObject != null && {condition_holds('oldObject', 'QuotaReserved')}",
    "podSets": "object.?spec.?podSets.orValue([])",
    "changedPodSets": f"{_same('spec.podSets')} ? [] : variables.podSets",
    # For each pod set, the `resources` of the pod and of its containers.
    "resources": "variables.changedPodSets.map(s, s.template.?spec.orValue({})).map(pod,"
    " ([pod] + pod.?containers.orValue([]) + pod.?initContainers.orValue([])).map(c, c.?resources.orValue({})))",
    "elastic": f"object.metadata.?annotations[?'{labels.ELASTIC}'].orValue('') == 'true'",
    "assignments": "object.?status.?admission.?podSetAssignments.orValue([])",
    "changedAssignments": f"{_same('status.admission')} ? [] : variables.assignments",
    "checks": "object.?status.?admissionChecks.orValue([])",
    "changedChecks": f"{_same('status.admissionChecks')} ? [] : variables.checks",
    "reclaimable": "object.?status.?reclaimablePods.orValue([])",
}


def _every_amount(test: str) -> str:
    lists = "[r.?requests.orValue({}), r.?limits.orValue({})]"
    return f"variables.resources.all(pod, pod.all(r, {lists}.all(amounts, amounts.all(name, {test}))))"


def _every_update(test: str) -> str:
    return f"variables.changedChecks.all(c, c.?podSetUpdates.orValue([]).all(u, {test}))"


# Each rule is listed under its message. Kueue's CRD has these two, so bayplan's own writes keep to them.
_FOR_ALL = {
    "spec.priorityClassRef: is immutable while quota is reserved, but for the name of a WorkloadPriorityClass": (
        f"!variables.wasReserved || {_same('spec.priorityClassRef')} || [object, oldObject].all(w,"
        " w.?spec.?priorityClassRef.?kind.orValue('') == 'WorkloadPriorityClass')"
    ),
    f"spec.priorityClassRef: must name a {_POD_CLASS} or a {_WORKLOAD_CLASS}, and needs spec.priority": (
        f"{_same('spec')} || !object.?spec.?priorityClassRef.hasValue() || has(object.spec.priority)"
        f" && [object.spec.priorityClassRef].all(r, r.name.matches({_NAME})"
        f" && r.group + '/' + r.kind in ['{_POD_CLASS}', '{_WORKLOAD_CLASS}'])"
    ),
}

_FOR_OTHERS = {
    "spec.podSets.name: must be at most 63 lower-case letters, digits and '-'": (
        f"variables.changedPodSets.all(s, s.name.matches({_POD_SET_NAME}))"
    ),
    "spec.podSets.minCount: must not be above the count": (
        "variables.changedPodSets.all(s, s.?minCount.orValue(0) <= s.count)"
    ),
    "spec.podSets.minCount: at most one pod set can have it, and none of an elastic job": (
        "size(variables.changedPodSets.filter(s, has(s.minCount))) <= (variables.elastic ? 0 : 1)"
    ),
    "spec.podSets.template: requests and limits must be quantities, and not negative": _every_amount(
        "isQuantity(string(amounts[name])) && !quantity(string(amounts[name])).isLessThan(quantity('0'))"
    ),
    "spec.podSets.template: the resource 'pods' is reserved for quota": _every_amount("name != 'pods'"),
    "spec.podSets.template.metadata: has an invalid label or annotation": (
        f"variables.changedPodSets.all(s, {_are_labels('s.template.?metadata.?labels')}"
        f" && {_are_annotations('s.template.?metadata.?annotations')})"
    ),
    "spec.podSets.topologyRequest: a slice needs both a topology and a size above 0": (
        "variables.changedPodSets.map(s, s.?topologyRequest.orValue({})).all(t,"
        " has(t.podSetSliceRequiredTopology) == has(t.podSetSliceSize) && t.?podSetSliceSize.orValue(1) > 0"
        " && t.?podsetSliceRequiredTopologyConstraints.orValue([]).all(layer, layer.size > 0))"
    ),
    "spec.podSets: is immutable while quota is reserved, but for a lower count": (
        f"!variables.wasReserved || {_same('spec.podSets')}"
        " || variables.podSets.map(s, s.name) == oldObject.spec.podSets.map(s, s.name)"
        " && variables.podSets.all(s, oldObject.spec.podSets.exists(old, old.name == s.name && s.count <= old.count"
        " && s.template == old.template && s.?minCount == old.?minCount && s.?topologyRequest == old.?topologyRequest))"
    ),
    f"metadata.annotations[{labels.GATED_BY}]: gates can only be removed after creation": (
        f"oldObject == null || {_gates('object')}.all(kept, kept in {_gates('oldObject')})"
    ),
    "status.admission: must be set while QuotaReserved is true": (
        "!variables.reserved || has(object.status.admission)"
        " || variables.wasReserved && !has(oldObject.status.admission)"
    ),
    "status.admission: must name a ClusterQueue, and have one assignment for each pod set": (
        f"!variables.reserved || !has(object.status.admission) || {_same('status.admission')}"
        f" || object.status.admission.?clusterQueue.orValue('').matches({_NAME})"
        " && size(variables.assignments) == size(variables.podSets)"
        " && variables.podSets.all(s, variables.assignments.exists(a, a.name == s.name))"
    ),
    "status.admission.podSetAssignments.delayedTopologyRequest: must be Pending or Ready": (
        "variables.changedAssignments.all(a, a.?delayedTopologyRequest.orValue('Ready') in ['Pending', 'Ready'])"
    ),
    "status.admission.podSetAssignments.topologyAssignment: a slice needs a value for each level and domain": (
        "variables.changedAssignments.all(a, a.?topologyAssignment.?slices.orValue([]).all(s,"
        " size(s.valuesPerLevel) == size(a.topologyAssignment.levels)"
        " && (!has(s.podCounts.individual) || size(s.podCounts.individual) == s.domainCount)"
        " && s.valuesPerLevel.all(v, has(v.universal) != has(v.individual)"
        " && (has(v.universal) || size(v.individual.roots) == s.domainCount))))"
    ),
    "status.admission: is immutable once set, but for its topology": (
        f"oldObject == null || {_same('status.admission')}"
        " || [object, oldObject].exists(w, !w.?status.?admission.hasValue())"
        f" || {_same('status.admission.clusterQueue')} && variables.assignments.all(a,"
        " oldObject.status.admission.?podSetAssignments.orValue([]).exists(old, old.name == a.name"
        " && old.?count == a.?count && old.?flavors == a.?flavors && old.?resourceUsage == a.?resourceUsage))"
    ),
    "status.admissionChecks.podSetUpdates: must name pod sets of the Workload": _every_update(
        "variables.podSets.exists(s, s.name == u.name)"
    ),
    "status.admissionChecks.podSetUpdates: has an invalid label, annotation, node selector or toleration": (
        _every_update(
            f"{_are_labels('u.?labels')} && {_are_labels('u.?nodeSelector')} && {_are_annotations('u.?annotations')}"
            " && u.?tolerations.orValue([]).all(t, t.?key.orValue('') == ''"
            f" ? t.?operator.orValue('') == 'Exists' : t.key.matches({_LABEL_KEY}))"
        )
    ),
    "status.admissionChecks.podSetUpdates: is immutable while the check is Ready": (
        "oldObject == null || variables.changedChecks.all(c, oldObject.?status.?admissionChecks.orValue([]).all(old,"
        " old.name != c.name || [old, c].exists(each, each.?state.orValue('') != 'Ready')"
        " || old.?podSetUpdates.orValue([]) == c.?podSetUpdates.orValue([])))"
    ),
    "status.reclaimablePods: must name pod sets of the Workload, with at most their counts": (
        "variables.reclaimable.all(r, oldObject != null && r in oldObject.?status.?reclaimablePods.orValue([])"
        " || variables.podSets.exists(s, s.name == r.name && r.count <= s.count))"
    ),
    "status.reclaimablePods: cannot go down while quota is reserved": (
        "!variables.wasReserved || !variables.reserved || oldObject.status.?reclaimablePods.orValue([]).all(old,"
        " variables.reclaimable.exists(r, r.name == old.name && r.count >= old.count)"
        " || variables.elastic && variables.assignments.exists(a, a.name == old.name"
        " && variables.podSets.exists(s, s.name == a.name && s.count < a.?count.orValue(0))))"
    ),
    "status.clusterName: must be one of the nominatedClusterNames, which it replaces, and is then immutable": (
        "!object.?status.?clusterName.hasValue() || size(object.status.?nominatedClusterNames.orValue([])) == 0"
        f" && ({_same('status.clusterName')} || variables.elastic"
        " || object.status.clusterName in oldObject.?status.?nominatedClusterNames.orValue([]))"
    ),
}


def workload_policy(namespace: str) -> list[Json]:
    """The policy and its binding. `namespace` is that of bayplan's ServiceAccount, whose writes are not looked at."""
    kind = kinds.WORKLOAD
    version, resources = kind.api_version.rpartition("/")[2], [kind.plural, f"{kind.plural}/status"]
    match = matching(kind, "CREATE", "UPDATE", apiVersions=[version], resources=resources)
    matters = f"{is_account(namespace, NAME, '!=')} && !has(object.metadata.deletionTimestamp)"
    rules = _FOR_ALL | {message: f"variables.byScheduler || ({test})" for message, test in _FOR_OTHERS.items()}
    variables = [{"name": name, "expression": value} for name, value in _VARIABLES.items()]
    return policy(WORKLOAD_POLICY, match, {"matters": matters}, rules.items(), variables=variables)
