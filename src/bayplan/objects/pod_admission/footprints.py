"""What a ResourceQuota counts of a pod, and which of its scopes the pod is in."""

from collections.abc import Iterator

from bayplan.model.pod_admission import POD_OBJECTS, Footprint
from bayplan.model.quantity import CPU, MEMORY, PODS, Amounts, amounts, exact
from bayplan.objects.pods import PodSpec, WirePodTerm
from bayplan.objects.requests import Thousandths, containers_of, pod_total, thousandths, whole

LIMITED = (CPU, MEMORY, "ephemeral-storage")
"""The resources whose limits a quota can bound."""

_MANDATORY = [(part, resource) for part in ("requests", "limits") for resource in (CPU, MEMORY)]


def footprint_of(spec: PodSpec, requests: Amounts) -> Footprint:
    """`requests` are the whole pod's. Raises FieldError."""
    used = {f"requests.{resource}": amount for resource, amount in requests}
    used |= {f"limits.{resource}": amount for resource, amount in whole(_limits(spec)) if resource in LIMITED}
    own = spec.resources and (spec.resources.requests or spec.resources.limits)
    unset = {
        f"{part}.{resource}": container.name
        for container, _, _ in containers_of(spec)
        for part, resource in _MANDATORY
        if not own and resource not in getattr(container.resources, part)
    }
    return Footprint(amounts(used | {PODS: 1, POD_OBJECTS: 1}), tuple(_scopes(spec)), tuple(unset.items()))


def _limits(spec: PodSpec) -> Thousandths:
    """Overhead is added only to a limit that is set."""
    overhead = thousandths(spec.overhead, "spec.overhead")
    return {name: limit and limit + overhead.get(name, 0) for name, limit in pod_total(spec, "limits").items()}


def _scopes(spec: PodSpec) -> Iterator[tuple[str, str]]:
    holders = [spec.resources] if spec.resources else [container.resources for container, _, _ in containers_of(spec)]
    asks = any(exact(getattr(each, part).get(resource, 0)) for each in holders for part, resource in _MANDATORY)
    yield "NotBestEffort" if asks else "BestEffort", ""
    yield "NotTerminating" if spec.active_deadline_seconds is None else "Terminating", ""
    if spec.priority_class_name:
        yield "PriorityClass", spec.priority_class_name
    if any(term.namespaces or term.namespace_selector is not None for term in _pod_terms(spec)):
        yield "CrossNamespacePodAffinity", ""


def _pod_terms(spec: PodSpec) -> Iterator[WirePodTerm]:
    for rules in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ():
        if rules:
            yield from rules.required
            yield from (wish.pod_affinity_term for wish in rules.preferred)
