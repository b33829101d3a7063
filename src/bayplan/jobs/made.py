"""One template that stands for all the pods of a set, as their operator will make them."""

import hashlib
from collections.abc import Callable, Collection
from itertools import product
from typing import Any

from bayplan.model.racks import Exclusive
from bayplan.objects.bodies import found_at
from bayplan.objects.merging import merged, nested
from bayplan.objects.meta import Encoded, Json, decode
from bayplan.objects.pods import REQUIRED

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

_RULES = (
    ("spec", "affinity", "podAffinity", REQUIRED),
    ("spec", "affinity", "podAntiAffinity", REQUIRED),
    ("spec", "topologySpreadConstraints"),
)


def digest(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


def job_labels(namespace: str, name: str) -> dict[str, str]:
    """What the API server puts on the pods of a batch Job. The uid is a stand-in, since the Job is yet to be made."""
    own = {"job-name": name, "controller-uid": digest(f"{namespace}/{name}")[:32]}
    return own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}


def labelled(template: Encoded, pods: int, labels_of: Callable[[int], dict[str, str]]) -> Json:
    """With the labels of its first pod. Raises FieldError.

    A rule that compares a label which differs among the pods means something else to each of them. It is left out
    of the plan, and is applied to each pod when that is bound.
    """
    first = labels_of(0)
    others = [labels_of(rank) for rank in {1, pods - 1} if 0 < rank < pods]
    varying = {key for other in others for key in first | other if first.get(key) != other.get(key)}
    made: Json = merged(decode(template, Json), {"metadata": {"labels": first}})
    for path in _RULES if varying else ():
        if rules := listed(made, path):
            made = merged(made, nested(path, [rule for rule in rules if not _compares(rule, varying)] or None))
    return made


def _compares(rule: object, keys: Collection[str]) -> bool:
    named = [*listed(rule, ("matchLabelKeys",)), *listed(rule, ("mismatchLabelKeys",))]
    if isinstance(equal := found_at(rule, ("labelSelector", "matchLabels")), dict):
        named += equal
    expressions = listed(rule, ("labelSelector", "matchExpressions"))
    named += [found_at(each, ("key",)) for each in expressions if found_at(each, ("values",))]
    return any(key in named for key in keys)


def in_own_domain(template: Json, exclusive: Exclusive, rank: int) -> Json:
    """With the affinities by which an operator keeps that pod's run together, and every other run away from it."""
    own = {"key": exclusive.label, "values": [exclusive.values[rank // exclusive.size % len(exclusive.values)]]}
    others = [{"key": exclusive.label, "operator": "Exists"}, own | {"operator": "NotIn"}]
    others += [{"key": key, "operator": "In", "values": [value]} for key, value in exclusive.peers]
    template = merged(template, {"metadata": {"labels": dict(exclusive.peers)}})
    for path, expressions in zip(_RULES, ([own | {"operator": "In"}], others), strict=False):
        term: Json = {"labelSelector": {"matchExpressions": expressions}, "topologyKey": exclusive.level}
        template = appended(template, path, term | ({"namespaceSelector": {}} if exclusive.everywhere else {}))
    return template


def exclusive_by_rules(
    template: Json, size: int, runs: int, labels_of: Callable[[int], dict[str, str]]
) -> Exclusive | None:
    """Where a user's own rules draw each run of `size` pods together by a label, and keep the other runs away."""
    for near, far in product(listed(template, _RULES[0]), listed(template, _RULES[1])):
        level, selector = found_at(near, ("topologyKey",)), found_at(far, ("labelSelector",))
        if not (isinstance(level, str) and level == found_at(far, ("topologyKey",)) and isinstance(selector, dict)):
            continue
        own = merged(template, {"metadata": {"labels": labels_of(0)}})["metadata"]["labels"]
        peers = selector.get("matchLabels") or {}
        for key in own:
            if key not in listed(near, ("matchLabelKeys",)) or listed(far, ("mismatchLabelKeys",)) != [key]:
                continue
            plain = listed(selector, ("matchExpressions",)) in ([], [{"key": key, "operator": "Exists"}])
            values = tuple(labels_of(run * size).get(key, "") for run in range(runs))
            if plain and len(set(values)) > 1 and isinstance(peers, dict) and peers.items() <= own.items():
                everywhere = far.get("namespaceSelector") == {}
                return Exclusive(level, size, key, values, everywhere, tuple(sorted(peers.items())))
    return None


def listed(body: object, path: tuple[str, ...]) -> list[Any]:
    """Empty for anything but a list: whoever reads the template says what is wrong with it."""
    return found if isinstance(found := found_at(body, path), list) else []


def appended(template: Json, path: tuple[str, ...], item: Json) -> Json:
    items = listed(template, path)
    longer: Json = template if item in items else merged(template, nested(path, [*items, item]))
    return longer
