"""The admission policies that confine writes for autoscalers and HAMi. RBAC alone would allow far more."""

from collections.abc import Sequence

from bayplan.controllers.autoscaling.marks import KEEPERS, KEPT, NOT_GROWN
from bayplan.controllers.autoscaling.placeholder_pods import IMAGE, LABEL, PREFIX, scheduler_of
from bayplan.install.parts import NAME
from bayplan.install.policies import is_account, matching, policy
from bayplan.model.settings import NAMESPACE_NAME, Settings
from bayplan.objects import kinds
from bayplan.objects.hami.allocations import LOCK
from bayplan.objects.hami.registration import REGISTER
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
        *node_policy(settings, (KEPT, *KEEPERS)),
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
    own = {"namespaceSelector": {"matchLabels": {NAMESPACE_NAME: settings.namespace}}}
    conditions = {"scheduler": is_account(settings.namespace, NAME), "placeholder": f"oldObject == null || {named}"}
    refusals = ((f"{NAME} may create only placeholder pods", rule) for rule in rules)
    return policy(f"{NAME}-placeholders", matching(kinds.POD, "CREATE", "UPDATE") | own, conditions, refusals)


def node_policy(settings: Settings, keys: Sequence[str] = ()) -> list[Json]:
    """It may change these annotations of a Node, and HAMi's lock where HAMi has registered cards."""
    old, new = (f"{each}.metadata.?annotations" for each in ("oldObject", "object"))
    test = f"{old}[?'{REGISTER}'].hasValue() || {old}[?'{LOCK}'] == {new}[?'{LOCK}']"
    rule = f"{NAME} may change {LOCK} only on a node that has {REGISTER}", test
    return _annotations_only(settings, "nodes", kinds.NODE, (*keys, LOCK), rule)


def _annotations_only(
    settings: Settings, name: str, kind: Kind, keys: Sequence[str], *more: tuple[str, str]
) -> list[Json]:
    same = [
        f"dyn(object).{field} == dyn(oldObject).{field}"
        for field in ("?spec", "metadata.?labels", "metadata.?finalizers", "metadata.?ownerReferences")
    ]
    same += (
        f"{one}.metadata.?annotations.orValue({{}}).all(key, key in {list(keys)} || "
        f"{one}.metadata.?annotations[?key] == {other}.metadata.?annotations[?key])"
        for one, other in (("object", "oldObject"), ("oldObject", "object"))
    )
    conditions = {"scheduler": is_account(settings.namespace, NAME)}
    refusals = ((f"{NAME} may change only {', '.join(keys)}", rule) for rule in same)
    return policy(f"{NAME}-{name}", matching(kind, "UPDATE"), conditions, (*refusals, *more))
