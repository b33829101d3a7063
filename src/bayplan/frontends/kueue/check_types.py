"""The whole v1beta2 shape of the objects that configure admission checks. The CRDs are derived from these."""

from typing import Annotated, Literal

from msgspec import Meta, field, to_builtins

from bayplan.frontends.kueue.queue_types import AS_SET, IMMUTABLE
from bayplan.model.racks import HOSTNAME
from bayplan.objects.strict import Int32, Name, StrictWire, text_like

_ONCE_EACH = {"rule": "self.all(name, self.exists_one(other, other == name))", "message": "must be unique"}
_UNIQUE = Meta(extra_json_schema={"x-kubernetes-validations": [_ONCE_EACH]})  # a set would lose its order in a merge


class Parameters(StrictWire, frozen=True):
    api_group: Name
    kind: Annotated[str, text_like("[A-Za-z](?:[-A-Za-z0-9]*[A-Za-z0-9])?", "the name of a kind", longest=63)]
    name: Annotated[str, text_like("[a-z0-9](?:[-a-z0-9]*[a-z0-9])?", "a name with no '.'", longest=63)]


class CheckSpec(StrictWire, frozen=True):
    controller_name: Annotated[str, Meta(min_length=1, max_length=253), IMMUTABLE]
    parameters: Parameters | None = None


class RetryStrategy(StrictWire, frozen=True):
    backoff_limit_count: Int32 = 3
    backoff_base_seconds: Int32 = 60
    backoff_max_seconds: Int32 = 1800


_DEFAULT_RETRIES = Meta(extra_json_schema={"default": to_builtins(RetryStrategy())})


class SelectorFromDetail(StrictWire, frozen=True):
    key: Annotated[str, Meta(min_length=1, max_length=317)]
    value_from_provisioning_class_detail: Annotated[str, Meta(min_length=1, max_length=32768)]


class UpdatesFromDetails(StrictWire, frozen=True):
    node_selector: Annotated[tuple[SelectorFromDetail, ...], Meta(max_length=8)] = ()


class ProvisioningSpec(StrictWire, frozen=True):
    provisioning_class_name: Name
    parameters: Annotated[dict[str, Annotated[str, Meta(max_length=255)]], Meta(max_length=100)] = {}
    managed_resources: Annotated[tuple[str, ...], Meta(max_length=100), AS_SET] = ()
    retry_strategy: Annotated[RetryStrategy, _DEFAULT_RETRIES] = field(default_factory=RetryStrategy)
    pod_set_updates: UpdatesFromDetails | None = None
    pod_set_merge_policy: Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"] | None = None


class WorkersSpec(StrictWire, frozen=True):
    clusters: Annotated[tuple[Annotated[str, Meta(max_length=256)], ...], Meta(min_length=1, max_length=20), _UNIQUE]
    quota_management: Literal["Manual", "Automated"] | None = None


class KubeConfig(StrictWire, frozen=True):
    location: Annotated[str, Meta(min_length=1, max_length=256)]
    location_type: Literal["Secret", "Path"] = "Secret"


class ProfileReference(StrictWire, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=256)]


class ClusterSource(StrictWire, frozen=True):
    kube_config: KubeConfig | None = None
    cluster_profile_ref: ProfileReference | None = None


class WorkerSpec(StrictWire, frozen=True):
    cluster_source: Annotated[ClusterSource, Meta(extra_json_schema={"minProperties": 1, "maxProperties": 1})]


class Level(StrictWire, frozen=True):
    node_label: Annotated[str, Meta(min_length=1, max_length=316)]


# Only an assignment by hostname means the same under other levels.
_ENDS_IN_HOSTS = " && ".join(f"{each}[size({each}) - 1].nodeLabel == '{HOSTNAME}'" for each in ("self", "oldSelf"))
_LEVEL_EDITS = {
    "rule": f"self == oldSelf || {_ENDS_IN_HOSTS}",
    "message": f"can be changed only while the last level is and stays {HOSTNAME}",
}


class TopologySpec(StrictWire, frozen=True):
    levels: Annotated[
        tuple[Level, ...],
        Meta(min_length=1, max_length=16, extra_json_schema={"x-kubernetes-validations": [_LEVEL_EDITS]}),
    ]
