"""Plays the claim controller, which makes claims from templates and takes them back, and the device drivers."""

from bayplan.objects import kinds
from bayplan.objects.bodies import found_at, key_of, reference_to
from bayplan.objects.meta import Json, Kind
from bayplan.plugins.dra.objects.catalog import CLAIM, TEMPLATE
from bayplan.plugins.dra.objects.claims import FINALIZER
from bayplan.sim.kubelets import is_live
from bayplan.sim.store import Store


class DeviceControllers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._awaiting: dict[str, dict[str, None]] = {}  # by a missing template, the pods that name it
        store.listen(self._observe, kinds.POD, TEMPLATE, CLAIM)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        now = self._store.now
        if kind is kinds.POD and (pod := new or old) and _has_claims(pod):
            if not old and is_live(new):
                self._store.soon(self._make_claims, key_of(pod))
            elif not is_live(new) and (is_live(old) or not old):
                self._store.agenda.set(("unclaim", pod["metadata"]["uid"]), now, self._take_back, pod)
        elif kind is TEMPLATE and new:
            for key in self._awaiting.pop(key_of(new), ()):
                self._store.soon(self._make_claims, key)
        elif kind is CLAIM and new and not new.get("status", {}).get("devices") and (reports := _attached(new)):
            self._store.agenda.set(("attach", key_of(new)), now, self._report, key_of(new), reports)

    def _report(self, key: str, reports: list[Json]) -> None:
        if found_at(self._store.objects[CLAIM].get(key, {}), ("status", "allocation")):
            self._store.patch(CLAIM, key, {"status": {"devices": reports}})

    def _make_claims(self, key: str) -> None:
        store = self._store
        if not (pod := store.objects[kinds.POD].get(key)):
            return
        namespace, made = pod["metadata"]["namespace"], list(pod["status"].get("resourceClaimStatuses", ()))
        known = {each.get("name") for each in made}
        for use in pod["spec"].get("resourceClaims", ()):
            if (name := use.get("resourceClaimTemplateName")) and use.get("name") not in known:
                if not (template := store.objects[TEMPLATE].get(f"{namespace}/{name}")):
                    self._awaiting.setdefault(f"{namespace}/{name}", {})[key] = None
                    continue
                meta = {
                    "name": f"{pod['metadata']['name']}-{use.get('name')}-{store.next_serial():x}",
                    "namespace": namespace,
                    "ownerReferences": [reference_to(pod)],
                    "finalizers": [FINALIZER],
                }
                head = {"apiVersion": CLAIM.api_version, "kind": CLAIM.name, "metadata": meta}
                store.create(CLAIM, head | {"spec": template["spec"].get("spec", {})})
                made.append({"name": use.get("name"), "resourceClaimName": meta["name"]})
        if len(made) > len(known):
            store.patch(kinds.POD, key, {"status": {"resourceClaimStatuses": made}})

    def _take_back(self, pod: Json) -> None:
        store, meta, status = self._store, pod["metadata"], pod["status"]
        uses = (
            *pod["spec"].get("resourceClaims", ()),
            *status.get("resourceClaimStatuses", ()),
            status.get("extendedResourceClaimStatus") or {},
        )
        for key in dict.fromkeys(f"{meta['namespace']}/{use.get('resourceClaimName')}" for use in uses):
            if not (claim := store.objects[CLAIM].get(key)):
                continue
            consumers = claim.get("status", {}).get("reservedFor", ())
            others = [each for each in consumers if each.get("uid") != meta["uid"]]
            if any(owner.get("uid") == meta["uid"] for owner in claim["metadata"].get("ownerReferences", ())):
                store.delete(CLAIM, key)
            elif len(others) < len(consumers):
                store.patch(CLAIM, key, {"status": {"reservedFor": others} if others else None})


def _has_claims(pod: Json) -> bool:
    return "resourceClaims" in pod["spec"] or "extendedResourceClaimStatus" in pod["status"]


def _attached(claim: Json) -> list[Json]:
    """What drivers would report of the devices that must be attached before their pod is bound."""
    results = found_at(claim, ("status", "allocation", "devices", "results")) or ()
    return [
        {key: each[key] for key in ("driver", "pool", "device")}
        | {"conditions": [{"type": name, "status": "True"} for name in each["bindingConditions"]]}
        for each in results
        if each.get("bindingConditions")
    ]
