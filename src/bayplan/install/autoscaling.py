"""The admission policies that confine what the scheduler writes for autoscalers. RBAC alone would allow far more."""

from collections.abc import Sequence

from bayplan.controllers.autoscaling.marks import KEEPERS, KEPT, NOT_GROWN
from bayplan.controllers.autoscaling.placeholder_pods import IMAGE, LABEL, PREFIX, scheduler_of
from bayplan.install.parts import NAME
from bayplan.model.settings import NAMESPACE_NAME, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json, Kind

# What a placeholder sets, and what the API server adds to it.
_OF_POD = (
    *("containers", "schedulerName", "automountServiceAccountToken", "nodeSelector", "affinity", "tolerations"),
    *("dnsPolicy", "enableServiceLinks", "restartPolicy", "terminationGracePeriodSeconds", "securityContext"),
    *("priority", "priorityClassName", "preemptionPolicy", "serviceAccount", "serviceAccountName", "imagePullSecrets"),
)
_OF_CONTAINER = (
    *("name", "image", "resources", "securityContext"),
    *("imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy"),
)


def admission_policies(settings: Settings) -> list[Json]:
    return [
        *_placeholders_only(settings),
        *_annotations_only(settings, "nodes", kinds.NODE, (KEPT, *KEEPERS)),
        *_annotations_only(settings, "flavors", kinds.RESOURCE_FLAVOR, (NOT_GROWN,)),
    ]


def _placeholders_only(settings: Settings) -> list[Json]:
    spec, named = "dyn(object.spec)", f"object.metadata.name.startsWith('{PREFIX}')"
    rules = (
        f"{named} && '{LABEL}' in object.metadata.?labels.orValue({{}})",
        f"{spec}.all(key, key in {list(_OF_POD)}) && size({spec}.securityContext) == 0",
        f"{spec}.schedulerName == '{scheduler_of(settings)}'",
        f"{spec}.?automountServiceAccountToken.orValue(true) == false",
        f"{spec}.?serviceAccountName.orValue('default') == 'default'",
        f"{spec}.containers.all(each, each.image == '{IMAGE}' && each.all(key, key in {list(_OF_CONTAINER)}))",
        f"{spec}.containers.all(each, each.?securityContext.?allowPrivilegeEscalation.orValue(true) == false)",
        f"{spec}.containers.all(each, !each.?securityContext.?capabilities.?add.hasValue())",
    )
    policy = _policy(settings, kinds.POD, ["CREATE", "UPDATE"], rules, "may create only placeholder pods")
    policy["matchConditions"].append({"name": "placeholder", "expression": f"oldObject == null || {named}"})
    policy["matchConstraints"]["namespaceSelector"] = {"matchLabels": {NAMESPACE_NAME: settings.namespace}}
    return _bound("placeholders", policy)


def _annotations_only(settings: Settings, name: str, kind: Kind, keys: Sequence[str]) -> list[Json]:
    same = [
        f"dyn(object).{field} == dyn(oldObject).{field}"
        for field in ("?spec", "metadata.?labels", "metadata.?finalizers", "metadata.?ownerReferences")
    ]
    same += (
        f"{one}.metadata.?annotations.orValue({{}}).all(key, key in {list(keys)} || "
        f"{one}.metadata.?annotations[?key] == {other}.metadata.?annotations[?key])"
        for one, other in (("object", "oldObject"), ("oldObject", "object"))
    )
    return _bound(name, _policy(settings, kind, ["UPDATE"], same, f"may change only {', '.join(keys)}"))


def _policy(settings: Settings, kind: Kind, operations: list[str], rules: Sequence[str], what: str) -> Json:
    matched = {"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [kind.plural], "operations": operations}
    is_scheduler = f"request.userInfo.username == 'system:serviceaccount:{settings.namespace}:{NAME}'"
    return {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [matched]},
        "matchConditions": [{"name": "scheduler", "expression": is_scheduler}],
        "validations": [{"expression": rule, "message": f"{NAME} {what}", "reason": "Forbidden"} for rule in rules],
    }


def _bound(name: str, policy: Json) -> list[Json]:
    name = f"{NAME}-{name}"
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [manifest(kinds.POLICY, name, spec=policy), manifest(kinds.POLICY_BINDING, name, spec=binding)]
