"""The resource groups and weights of ClusterQueues and Cohorts."""

from fractions import Fraction

from bayplan.frontends.kueue.field_rules import check_label_key, note_once
from bayplan.frontends.kueue.queue_types import FairSharing, FlavorQuotas, Quantity, ResourceQuota, WireGroups
from bayplan.model.quantity import LARGEST, Amount, exact, quota_amount
from bayplan.model.queues import FlavorResource, Quota
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside, parsing

_MOST_FLAVORS = _MOST_RESOURCES = 256  # in one ClusterQueue
_MOST_QUOTAS_IN_GROUP = 512
_TOO_LIGHT = Fraction(1, 10**9)


def quotas_of(groups: WireGroups, missing_parent: str | None) -> dict[FlavorResource, Quota]:
    """`missing_parent` names the field that would join a tree, where it is not set."""
    quotas = {}
    resources: set[str] = set()
    flavors: set[str] = set()
    for group_index, group in enumerate(groups):
        path = f"spec.resourceGroups[{group_index}]"
        for index, resource in enumerate(group.covered_resources):
            check_label_key(resource, f"{path}.coveredResources[{index}]")
            note_once(resource, resources, f"{path}.coveredResources[{index}]")
        for flavor_index, flavor in enumerate(group.flavors):
            with inside(f"{path}.flavors[{flavor_index}]"):
                note_once(flavor.name, flavors, "name")
                quotas.update(_flavor_quotas(flavor, group.covered_resources, missing_parent))
    return quotas


def check_queue_quotas(groups: WireGroups) -> None:
    """The rules that bind a ClusterQueue but not a Cohort, which can lend what its children lend it."""
    if sum(len(group.flavors) for group in groups) > _MOST_FLAVORS:
        raise FieldError("spec.resourceGroups", f"has more than {_MOST_FLAVORS} flavors")
    if sum(len(group.covered_resources) for group in groups) > _MOST_RESOURCES:
        raise FieldError("spec.resourceGroups", f"covers more than {_MOST_RESOURCES} resources")
    for group_index, group in enumerate(groups):
        path = f"spec.resourceGroups[{group_index}]"
        if len(group.flavors) * len(group.covered_resources) > _MOST_QUOTAS_IN_GROUP:
            raise FieldError(path, f"has more than {_MOST_QUOTAS_IN_GROUP} pairs of flavor and resource")
        for flavor_index, flavor in enumerate(group.flavors):
            for index, quota in enumerate(flavor.resources):
                if quota.lending_limit is not None and exact(quota.lending_limit) > exact(quota.nominal_quota):
                    raise FieldError(
                        f"{path}.flavors[{flavor_index}].resources[{index}].lendingLimit",
                        f"{quota.lending_limit} is more than the nominalQuota of {quota.nominal_quota}",
                    )


def weight_of(sharing: FairSharing | None) -> float:
    field = "spec.fairSharing.weight"
    weight = _not_negative((sharing or FairSharing()).weight, field)
    if 0 < weight <= _TOO_LIGHT:
        raise FieldError(field, "must be 0, or more than 1n")
    return float(min(weight, Fraction(LARGEST)))


def _flavor_quotas(
    flavor: FlavorQuotas, covered: tuple[str, ...], missing_parent: str | None
) -> dict[FlavorResource, Quota]:
    listed = tuple(quota.name for quota in flavor.resources)
    if listed != covered:
        problem = f"lists {', '.join(listed)}, but must list the coveredResources in their order: {', '.join(covered)}"
        raise FieldError("resources", problem)
    quotas = {}
    for index, quota in enumerate(flavor.resources):
        with inside(f"resources[{index}]"):
            quotas[flavor.name, quota.name] = _quota(quota, missing_parent)
    return quotas


def _quota(quota: ResourceQuota, missing_parent: str | None) -> Quota:
    def limit(quantity: Quantity | None, field: str) -> Amount | None:
        if quantity is None:
            return None
        _not_negative(quantity, field)
        if missing_parent:
            raise FieldError(field, f"needs {missing_parent}: there is nobody to share with")
        return quota_amount(quota.name, quantity)

    _not_negative(quota.nominal_quota, "nominalQuota")
    return Quota(
        quota_amount(quota.name, quota.nominal_quota),
        limit(quota.borrowing_limit, "borrowingLimit"),
        limit(quota.lending_limit, "lendingLimit"),
    )


def _not_negative(quantity: Quantity, field: str) -> Fraction:
    with parsing(field):
        value = exact(quantity)
    if value < 0:
        raise FieldError(field, f"must not be negative, but is {quantity}")
    return value
