"""Resource lists, such as a container's requests or a node's capacity."""

from collections.abc import Mapping
from typing import TypeAlias

from bayplan.model.quantity import Amount, Quantity, amount, exact, quota_amount
from bayplan.objects.errors import FieldError

ResourceList: TypeAlias = dict[str, Quantity]


def amounts_of(quantities: Mapping[str, Quantity], field: str) -> dict[str, int]:
    """Each quantity in its resource's unit, rounded up. Refuses negative and malformed ones."""
    found = {}
    for resource, quantity in quantities.items():
        try:
            found[resource] = amount(resource, quantity)
        except ValueError as error:
            raise FieldError(f"{field}[{resource}]", str(error)) from None
        if found[resource] <= 0 and exact(quantity) < 0:
            raise FieldError(f"{field}[{resource}]", f"must not be negative, but is {quantity}")
    return found


def quota_amounts_of(quantities: Mapping[str, Quantity], field: str) -> dict[str, Amount]:
    """As `amounts_of`, but fractions of a device are kept."""
    return {resource: quota_amount(resource, quantities[resource]) for resource in amounts_of(quantities, field)}


def is_extended(resource: str) -> bool:
    """Whether it is a device or the like, named with a domain that is not Kubernetes' own."""
    return "/" in resource and "kubernetes.io/" not in resource and not resource.startswith("requests.")
