"""Plays the API server's admission of new pods, and the controller that keeps each ResourceQuota's status."""

from collections import Counter
from collections.abc import Callable, Iterator

import msgspec

from bayplan.controllers.explain import wording
from bayplan.model.pod_admission import Footprint, ResourceQuota, Rule, resource_of
from bayplan.model.quantity import spell
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, found_at, key_of
from bayplan.objects.defaulting import Defaults
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Kind, decode
from bayplan.objects.pod_admission.resource_quotas import counted, name_for_pods, read_resource_quota
from bayplan.objects.pod_admission.validation import check_limits_set
from bayplan.objects.pod_facts import read_pod
from bayplan.objects.pods import PodSpec
from bayplan.sim.store import Store
from bayplan.sim.webhooks import Webhooks

_MOST_NOTES = 20


class _Tally:
    def __init__(self, quota: ResourceQuota) -> None:
        self.quota = quota
        self.unseen = Counter(quota.used)  # what its status gives for pods that the input leaves out
        self.seen: Counter[str] = Counter()

    @property
    def used(self) -> Counter[str]:
        return self.seen + self.unseen

    def refusals(self, footprint: Footprint) -> Iterator[Refusal]:
        quota, used = self.quota, self.used
        if quota.covers(footprint):
            yield from quota.unset_in(footprint)
        for name, needed in quota.usage([(footprint, 1)]).items():
            if needed > max(0, left := quota.hard[name] - used[name]):
                yield Refusal(Code.RESOURCE_QUOTA, name, needed, left, quota.hard[name], quota.key, cause=Rule.USED)


class PodAdmission:
    def __init__(self, store: Store, defaults: Defaults, settings: Settings, notes: list[str]) -> None:
        self._store = store
        self._defaults = defaults
        self._webhooks = Webhooks(settings, store.objects)
        self._notes = notes
        self._noted: set[str] = set()
        self._tallies: dict[str, list[_Tally]] = {}  # by namespace
        self._retries: dict[str, dict[str, Callable[[], object]]] = {}  # by namespace, and then by the pod's owner
        self._accepted = ""  # the key of the pod that is about to be created
        store.admission = self._admit
        store.listen(self._observe, kinds.RESOURCE_QUOTA, kinds.POD)

    def accepts(self, pod: Json) -> bool:
        """Whether LimitRanges and ResourceQuotas allow a defaulted, mutated pod. If so, it must be created next."""
        if self._tallies or self._defaults.limit_ranges:
            if refusal := next(self._refusals(pod), None):
                self._note(pod, wording.sentence(refusal))
                return False
            self._accepted = key_of(pod)
        return True

    def _admit(self, pod: Json, retry: Callable[[], object] | None) -> Json | None:
        try:
            pod = self._webhooks.mutated(kinds.POD, pod)
            if controller_of(pod).get("kind") != kinds.JOB.name:  # a Job's template was checked with the Job
                check_limits_set(decode(msgspec.json.encode(pod["spec"]), PodSpec))
        except FieldError as error:
            self._note(pod, str(error))
            return None
        if self.accepts(pod):
            return pod
        if retry:
            self._retries.setdefault(pod["metadata"]["namespace"], {})[_maker_of(pod)] = retry
        return None

    def _refusals(self, pod: Json) -> Iterator[Refusal]:
        namespace = pod["metadata"]["namespace"]
        spec = decode(msgspec.json.encode(pod["spec"]), PodSpec)
        if refusal := self._defaults.range_refusal(spec, namespace):
            yield refusal
        if (tallies := self._tallies.get(namespace)) and (footprint := _footprint(pod)):
            for tally in tallies:
                yield from tally.refusals(footprint)

    def _note(self, pod: Json, why: str) -> None:
        """Once for each owner, since its controller keeps trying."""
        if (maker := _maker_of(pod)) not in self._noted and len(self._noted) <= _MOST_NOTES:
            self._noted.add(maker)
            last = len(self._noted) > _MOST_NOTES
            self._notes.append("more pods were refused" if last else f"{maker}: a pod was not created: {why}")

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind is kinds.RESOURCE_QUOTA:
            if not (old and new) or old.get("spec") is not new.get("spec"):
                self._recount(key_of(new or old or {}), new)
            return
        namespace = (new or old or {})["metadata"].get("namespace", "default")
        if namespace not in self._tallies or (before := _footprint(old)) == (after := _footprint(new)):
            return
        for tally in self._tallies[namespace]:
            change = tally.quota.usage([(before, -1), (after, 1)])
            if new and not old and key_of(new) != self._accepted:  # it was there when the status was written
                tally.unseen -= change
            tally.seen.update(change)
            if any(change.values()):
                self._report(tally)
        if old:
            self._retry(namespace)

    def _recount(self, key: str, quota: Json | None) -> None:
        namespace = key.partition("/")[0]
        tallies = [each for each in self._tallies.pop(namespace, ()) if each.quota.key != key]
        if quota:
            tallies.append(tally := _Tally(read_resource_quota(msgspec.json.encode(quota))))
            pods = (pod for name, pod in self._store.objects[kinds.POD].items() if name.startswith(f"{namespace}/"))
            tally.seen = tally.quota.usage((_footprint(pod), 1) for pod in pods)
            tally.unseen -= tally.seen
        if tallies:
            self._tallies[namespace] = tallies
        self._retry(namespace)

    def _retry(self, namespace: str) -> None:
        for retry in self._retries.pop(namespace, {}).values():
            retry()

    def _report(self, tally: _Tally) -> None:
        key, used = tally.quota.key, tally.used
        hard = found_at(self._store.objects[kinds.RESOURCE_QUOTA][key], ("spec", "hard"))
        spelt = {given: spell(resource_of(name), used[name]) for given in hard if (name := name_for_pods(given))}
        self._store.patch(kinds.RESOURCE_QUOTA, key, {"status": {"hard": hard, "used": spelt}})


def _footprint(pod: Json | None) -> Footprint | None:
    return counted(read_pod(msgspec.json.encode(pod))) if pod else None


def _maker_of(pod: Json) -> str:
    owner = controller_of(pod)
    return f"{owner.get('kind', 'Pod')} {key_of(pod, owner.get('name', ''))}"
