"""The one note about objects of kinds that are not read."""

from collections import Counter

from bayplan.controllers.catalog import READERS
from bayplan.frontends.kueue import labels
from bayplan.frontends.podgroups.kubernetes import WORKLOAD
from bayplan.jobs.unsupported import OF_OTHER_PLUGINS, not_honoured
from bayplan.objects.bodies import found_at
from bayplan.objects.documents import printable
from bayplan.objects.meta import Json

_MOST_NAMES = 5


class Skipped:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._queued: list[str] = []
        self._remarks: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, body: Json) -> None:
        name, group = body["kind"], body["apiVersion"].rpartition("/")[0]
        for each in OF_OTHER_PLUGINS if group.endswith("k8s.io") else ():  # they have had several groups
            if each.name == name:
                self._remarks[not_honoured(each._replace(group=group))] = None
        if (name, group) == (WORKLOAD.name, WORKLOAD.group):
            self._remarks["such a Workload holds only templates, and the PodGroups made from it are read"] = None
            name = f"{name} of {body['apiVersion']}"
        known = next((kind for kind in READERS if kind.name.lower() == name.lower()), None)
        if known and (name, body["apiVersion"]) != (known.name, known.api_version):
            name = f"{name} of {body['apiVersion']} (it reads {known.name} of {known.api_version})"
        self._counts[name] += 1
        if found_at(body, ("metadata", "ownerReferences", 0, "kind")) != "Deployment" and _names_queue(body):
            given = found_at(body, ("metadata", "name")) or found_at(body, ("metadata", "generateName")) or ""
            self._queued.append(f"{body['kind']} {given}")

    def note(self) -> str:
        listed = ", ".join(f"{count} {kind}" for kind, count in sorted(self._counts.items()))
        note = f"skipped objects of kinds that bayplan does not read: {listed}"
        if queued := self._queued:
            more = f" and {len(queued) - _MOST_NAMES} more" if len(queued) > _MOST_NAMES else ""
            note += f"; left out although they name a queue: {', '.join(queued[:_MOST_NAMES])}{more}"
        return printable("; ".join((note, *self._remarks)))


def _names_queue(value: object) -> bool:
    """Whether a queue label is there at any depth, since a workflow puts the label on the templates of its pods."""
    if isinstance(value, dict):
        return labels.QUEUE in value or any(map(_names_queue, value.values()))
    return isinstance(value, list) and any(map(_names_queue, value))
