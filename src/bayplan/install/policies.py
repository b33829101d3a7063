"""ValidatingAdmissionPolicies, which say what RBAC and a CRD's schema cannot."""

from collections.abc import Iterable, Mapping

from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json, Kind


def is_account(namespace: str, name: str, operator: str = "==") -> str:
    """The CEL test of whether a request comes from this ServiceAccount."""
    return f"request.userInfo.username {operator} 'system:serviceaccount:{namespace}:{name}'"


def matching(kind: Kind, *operations: str, **overrides: list[str]) -> Json:
    """The `matchConstraints` for these operations on a kind, in any version."""
    rule = {"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [kind.plural], "operations": list(operations)}
    return {"resourceRules": [rule | overrides]}


def policy(
    name: str, match: Json, conditions: Mapping[str, str], rules: Iterable[tuple[str, str]], **more: object
) -> list[Json]:
    """A policy that fails closed, and its binding. Each rule is a message and the CEL test that must hold."""
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": match,
        "matchConditions": [{"name": each, "expression": test} for each, test in conditions.items()],
        **more,
        "validations": [{"expression": test, "message": message, "reason": "Forbidden"} for message, test in rules],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [manifest(kinds.POLICY, name, spec=spec), manifest(kinds.POLICY_BINDING, name, spec=binding)]
