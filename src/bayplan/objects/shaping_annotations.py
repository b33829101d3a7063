"""The pod annotations that decide where a pod can go. A key that is listed here reaches `Shape.annotations`."""

from collections.abc import Mapping

from bayplan.objects.hami import requests as hami

SHAPING_ANNOTATIONS = frozenset(hami.ANNOTATIONS)


def shaping(annotations: Mapping[str, str]) -> dict[str, str]:
    if SHAPING_ANNOTATIONS.isdisjoint(annotations):
        return {}
    return {key: annotations[key] for key in sorted(SHAPING_ANNOTATIONS.intersection(annotations))}
