"""Refusals by a ResourceQuota or a LimitRange, as sentences."""

from bayplan.model.pod_admission import Rule, resource_of
from bayplan.model.refusals import Refusal
from bayplan.objects.words import quantity


def _number(r: Refusal, amount: int) -> str:
    return quantity(resource_of(r.subject.partition(" ")[0]), amount)


def sentence(r: Refusal) -> str:
    needed, available = _number(r, r.needed), _number(r, max(0, r.available))
    refused = "the API server would refuse its pods"
    match Rule(r.cause):
        case Rule.USED:
            left = f"{available} of {_number(r, r.count)} left"
            return f"needs {needed} of {r.subject} in its namespace; ResourceQuota {r.where} has {left}"
        case Rule.HARD:
            return f"needs {needed} of {r.subject} in its namespace; ResourceQuota {r.where} allows {available} in all"
        case Rule.UNSET:
            return f"{refused}: ResourceQuota {r.where} requires {r.subject}, which is not set"
        case Rule.MIN | Rule.MAX:
            bound = f"LimitRange {r.where} requires at {'least' if r.cause == Rule.MIN else 'most'} {available}"
            return f"{refused}: {r.subject} is {'not set' if r.needed < 0 else needed}, and {bound}"
        case Rule.RATIO:
            ratio = "no request or no limit" if r.needed < 0 else f"a limit of {r.needed / 1000:g} times its request"
            bound = f"LimitRange {r.where} allows a ratio of {r.available / 1000:g} at most"
            return f"{refused}: {r.subject} has {ratio}, and {bound}"
        case Rule.DEFAULT:
            return f"{refused}: with the defaults of LimitRange {r.where}, {r.subject}"


def remedy(r: Refusal) -> str:
    more = f"another {_number(r, r.needed - max(0, r.available))} of {r.subject}"
    match Rule(r.cause):
        case Rule.USED:
            return f"free or allow {more} in ResourceQuota {r.where}"
        case Rule.HARD:
            return f"allow {more} in ResourceQuota {r.where}, or ask for less"
        case Rule.UNSET:
            return f"set {r.subject}, or give the namespace a LimitRange with a default for it"
        case Rule.DEFAULT:
            return f"set both the request and the limit, or change LimitRange {r.where}"
        case _:
            return f"change {r.subject}, or LimitRange {r.where}"
