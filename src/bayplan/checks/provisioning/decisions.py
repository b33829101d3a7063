"""What a workload's provisioning checks call for next. No I/O."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from bayplan.checks.objects import Plan, Write, check_states, deletion, holds_quota, moved, report
from bayplan.checks.provisioning import requests
from bayplan.checks.provisioning.requests import MADE_FOR, Part
from bayplan.frontends.kueue.check_types import ProvisioningSpec, RetryStrategy
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.bodies import annotation, condition, controller_of, holds, key_of, leaving, name_of, reference_to
from bayplan.objects.errors import FieldError
from bayplan.objects.kinds import POD_TEMPLATE, PROVISIONING_REQUEST
from bayplan.objects.meta import Json


class Scene(Struct, frozen=True):
    workload: Json | None
    requests: Sequence[Json]  # those that a Workload of this name owns
    configs: Mapping[str, ProvisioningSpec | str]  # by check; text says why it is inactive
    flavors: Mapping[str, Json]
    templates: Mapping[str, Json]  # by key
    now: Millis
    refusal: str = ""  # of the last writes


def decide(scene: Scene) -> Plan:
    workload = scene.workload
    unused = {name_of(request): request for request in scene.requests}
    writes: list[Write] = []
    if workload and holds_quota(workload):
        entries = []
        for entry in check_states(workload):
            if entry["name"] in scene.configs:
                check = _Check(scene, workload, entry)
                entries.append(check.next_state())
                writes += check.writes
                if check.request:
                    unused.pop(name_of(check.request), None)
        writes += report(workload, *entries)
    for request in unused.values():
        writes += deletion(PROVISIONING_REQUEST, request)
    # A template that Kueue made does not name its Workload, so its deletion enqueues nothing.
    deleting = any((write.verb, write.kind) == ("delete", POD_TEMPLATE) for write in writes)
    return Plan(writes, scene.now + SECOND if deleting else None)


def retry_delay(strategy: RetryStrategy, retries: int) -> int:
    """Seconds until a failed request is made again. A maximum of 0 means no maximum."""
    return min(max(0, strategy.backoff_base_seconds) << min(retries, 31), strategy.backoff_max_seconds or 2**31 - 1)


def _made_for(template: Json) -> tuple[Json, str]:
    return controller_of(template), annotation(template, MADE_FOR)


class _Check:
    def __init__(self, scene: Scene, workload: Json, entry: Json) -> None:
        self._scene = scene
        self._workload = workload
        self._entry = entry
        self._retries: int = entry.get("retryCount", 0)
        own = (each for each in scene.requests if controller_of(each)["uid"] == workload["metadata"]["uid"])
        by_attempt = {requests.attempt_of(each, workload, entry["name"]): each for each in own if not leaving(each)}
        by_attempt.pop(0, None)
        self._attempt = max(by_attempt, default=0)
        self.request = by_attempt.get(self._attempt)  # the one to keep
        self.writes: list[Write] = []

    def next_state(self) -> Json:
        entry, config = self._entry, self._scene.configs[self._entry["name"]]
        if entry["state"] not in ("Pending", "Ready"):
            return entry  # the scheduler has yet to act on it
        if holds(self.request, "CapacityRevoked") and not holds(self.request, "Failed"):
            return self._to("Rejected", self._message_of("CapacityRevoked"))
        if isinstance(config, str):
            return entry if entry["state"] == "Ready" else self._to("Pending", f"the check is not active: {config}")
        if entry["state"] == "Ready":
            return self._on_failure(config.retry_strategy) or entry
        try:
            return self._while_pending(config, requests.parts_of(self._workload, config, self._scene.flavors))
        except FieldError as error:
            return self._to("Pending", str(error))

    def _while_pending(self, config: ProvisioningSpec, parts: list[Part]) -> Json:
        if not parts:
            self.request = None
            return self._to("Ready", "the provisioning request is not needed")
        if not (request := self.request) or self._is_outdated(request, config):
            self.request = None
            self._create_request(config, parts)
            return self._to("Pending", self._scene.refusal)
        self._hand_over_templates(request)
        if failed := self._on_failure(config.retry_strategy):
            return failed
        if holds(request, "Provisioned"):
            updates = requests.pod_set_updates(request, parts, config)
            return self._to("Ready", self._message_of("Provisioned"), podSetUpdates=updates)
        return self._to("Pending", self._message_of("Provisioned"))  # such as when the nodes are expected

    def _is_outdated(self, request: Json, config: ProvisioningSpec) -> bool:
        spec = request["spec"]
        return (
            (self._attempt <= self._retries and holds(request, "Failed", "BookingExpired"))
            or spec["provisioningClassName"] != config.provisioning_class_name
            or not requests.parameters(self._workload, config).items() <= spec.get("parameters", {}).items()
            or annotation(request, MADE_FOR) not in ("", requests.reservation_digest(self._workload))
        )

    def _on_failure(self, strategy: RetryStrategy) -> Json | None:
        if holds(self.request, "Failed"):
            what, message = "failure", self._message_of("Failed")
        elif holds(self.request, "BookingExpired") and not holds(self._workload, "Admitted"):
            what, message = "booking expired", self._message_of("BookingExpired")
        else:
            return None
        if self._attempt > strategy.backoff_limit_count:
            return self._to("Rejected", message)
        delay = retry_delay(strategy, self._retries)
        return self._to("Retry", f"Retrying after {what}: {message}", requeueAfterSeconds=delay)

    def _create_request(self, config: ProvisioningSpec, parts: list[Part]) -> None:
        """The templates come first, since an autoscaler fails a request that lacks one."""
        workload = self._workload
        name = requests.request_name(workload, self._entry["name"], self._retries + 1)
        if any(name_of(each) == name for each in self._scene.requests):
            return
        complete = True
        for part in parts:
            wanted = requests.new_template(workload, name, part)
            if not (found := self._scene.templates.get(key_of(wanted))):
                self.writes.append(Write("create", POD_TEMPLATE, wanted))
            elif _made_for(found) != _made_for(wanted):
                self.writes += deletion(POD_TEMPLATE, found)
            else:
                continue
            complete = False
        if complete:
            request = requests.new_request(workload, name, parts, config)
            self.writes.append(Write("create", PROVISIONING_REQUEST, request))

    def _hand_over_templates(self, request: Json) -> None:
        """Makes the request the owner of its PodTemplates, so that they are garbage collected with it."""
        for pod_set in request["spec"]["podSets"]:
            template = self._scene.templates.get(key_of(request, pod_set["podTemplateRef"]["name"]))
            if template and controller_of(template).get("uid") != request["metadata"]["uid"]:
                owners = {"ownerReferences": [reference_to(request)]}
                self.writes.append(Write("patch", POD_TEMPLATE, template, {"metadata": owners}))

    def _message_of(self, kind: str) -> str:
        return str(condition(self.request, kind).get("message", ""))

    def _to(self, state: str, message: str, **fields: object) -> Json:
        return moved(self._entry, state, message, self._scene.now, **fields)
