"""What is written to claims: an allocation, and the claim behind a pod's extended resources."""

import uuid
from collections.abc import Mapping

from msgspec import Raw

from bayplan.model.clock import SECOND, Millis
from bayplan.model.dra import Allocation, ClaimSpec, DeviceClass, Option, Result
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json, Meta
from bayplan.objects.selectors import spell_expressions
from bayplan.objects.times import spell_time
from bayplan.plugins.dra.objects.catalog import CLAIM
from bayplan.plugins.dra.objects.claims import EXTENDED, FINALIZER
from bayplan.plugins.dra.objects.fields import spell_billionths


def consumer(pod: Meta) -> Json:
    return {"resource": "pods", "name": pod.name, "uid": pod.uid}


def spell_allocation(
    claim: Meta, spec: ClaimSpec, allocation: Allocation, classes: Mapping[str, DeviceClass], now: Millis
) -> Json:
    options = {option.name: option for option in spec.options}
    chosen = [options[name] for name in dict.fromkeys(result.request for result in allocation.results)]
    configs = [
        {"source": "FromClass", "requests": [option.name], "opaque": Raw(opaque)}
        for option in chosen
        for opaque in classes.get(option.device_class, DeviceClass()).configs
    ]
    configs += [
        {"source": "FromClaim", "requests": requests, "opaque": Raw(opaque)}
        for requests, opaque in spec.configs
        if not requests or any(option.among(requests) for option in chosen)
    ]
    results = [
        _result(result, options[result.request], f"{claim.uid}/{number}")
        for number, result in enumerate(allocation.results)
    ]
    spelt: Json = {"devices": _given(results=results, config=configs)}
    if allocation.terms:
        pairs = (map(spell_expressions, (term.labels, term.names)) for term in allocation.terms)
        terms = [_given(matchExpressions=labels, matchFields=names) for labels, names in pairs]
        spelt["nodeSelector"] = {"nodeSelectorTerms": terms}
    if any(result.awaits for result in allocation.results):
        spelt["allocationTimestamp"] = spell_time(now // SECOND * SECOND)
    return spelt


def _result(result: Result, option: Option, seed: str) -> Json:
    driver, pool, device = result.device
    return {"request": result.request, "driver": driver, "pool": pool, "device": device} | _given(
        adminAccess=result.admin,
        tolerations=option.spelt_tolerations and Raw(option.spelt_tolerations),
        bindingConditions=result.awaits,
        bindingFailureConditions=result.fails_on,
        shareID=result.share is not None and str(uuid.uuid5(uuid.NAMESPACE_OID, seed)),
        consumedCapacity={name: spell_billionths(amount) for name, amount in result.share or ()},
    )


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def extended_claim(pod: Meta, spec: ClaimSpec) -> Json:
    """The claim for a pod's extended resources. It is named after the pod, so a retry cannot make two."""
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    name = f"{pod.name[:200].rstrip('-.')}-extended-resources-{uuid.uuid5(uuid.NAMESPACE_OID, pod.uid).hex[:5]}"
    requests = [
        {"name": option.name, "exactly": {"deviceClassName": option.device_class, "count": option.count}}
        for option in spec.options
    ]
    claim = manifest(CLAIM, name, pod.namespace, spec={"devices": {"requests": requests}})
    claim["metadata"] |= {"annotations": {EXTENDED: "true"}, "ownerReferences": [owner], "finalizers": [FINALIZER]}
    return claim
