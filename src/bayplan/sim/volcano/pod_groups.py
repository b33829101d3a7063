"""Plays what gives Volcano's other pods a PodGroup: its podgroup controller and its webhook."""

from collections.abc import Container

from bayplan.frontends.volcano import keys
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, at, controller_of, key_of, manifest, reference_to
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind
from bayplan.sim.kubelets import is_live
from bayplan.sim.owners import named_owners
from bayplan.sim.parents import parent_of
from bayplan.sim.store import Store


class VolcanoPodGroups:
    def __init__(self, store: Store, real: Container[str]) -> None:
        self._store = store
        self._real = real
        self._ungrouped: dict[str, list[str]] = {}  # the keys of pods, by the uid of their controller, or their own
        store.listen(self._observe, kinds.POD, keys.POD_GROUP)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if old or not new or new["metadata"]["uid"] in self._real:
            return
        if kind is keys.POD_GROUP:
            if not new.get("status") and (queue := self._namespace_queue(new)):
                self._store.soon(self._set_queue, key_of(new), queue)
        elif new["spec"].get("schedulerName") == keys.VOLCANO and is_live(new) and not annotation(new, keys.GROUP_NAME):
            uid = controller_of(new).get("uid") or new["metadata"]["uid"]
            self._ungrouped.setdefault(uid, []).append(key_of(new))
            self._store.soon(self._group, uid)

    def _namespace_queue(self, group: Json) -> str:
        """The queue that the group's namespace gives in place of the default one."""
        if at(group, "spec", "queue") not in (None, keys.DEFAULT_QUEUE):
            return ""
        return annotation(self._store.objects[kinds.NAMESPACE].get(group["metadata"]["namespace"]), keys.QUEUE_NAME)

    def _set_queue(self, key: str, queue: str) -> None:
        if key in self._store.objects[keys.POD_GROUP]:
            self._store.patch(keys.POD_GROUP, key, {"spec": {"queue": queue}})

    def _group(self, uid: str) -> None:
        store, name = self._store, keys.MADE_GROUP + uid
        pods = list(filter(None, map(store.objects[kinds.POD].get, self._ungrouped.pop(uid))))
        if pods and key_of(pods[0], name) not in store.objects[keys.POD_GROUP]:
            group = manifest(keys.POD_GROUP, name, pods[0]["metadata"]["namespace"])
            store.create(keys.POD_GROUP, merged(group, self._fields(pods[0])))
        for pod in pods:
            store.patch(kinds.POD, key_of(pod), {"metadata": {"annotations": {keys.GROUP_NAME: name}}})

    def _fields(self, pod: Json) -> Json:
        name = parent_of(pod) or next(named_owners(pod), None)
        owner = name and self._store.objects[name[0]].get(name[1])
        given = annotation(owner, keys.MIN_MEMBER)
        spec = {
            "minMember": int(given) if given.isdecimal() and len(given) < 10 else 1,
            "queue": annotation(pod, keys.QUEUE_NAME) or None,
            "priorityClassName": pod["spec"].get("priorityClassName"),
        }
        if (mode := annotation(pod, keys.NETWORK_MODE)) or annotation(pod, keys.NETWORK_TIER):
            spec["networkTopology"] = {"mode": "soft" if mode.lower() == "soft" else "hard"}
        inherited = {
            key: value
            for key, value in (at(owner, "metadata", "annotations") or {}).items()
            if key.startswith(keys.DOMAIN)
        }
        owners = pod["metadata"]["ownerReferences"] if controller_of(pod) else [reference_to(pod)]
        return {"metadata": {"ownerReferences": owners, "annotations": inherited or None}, "spec": spec}
