"""What Kueue's Configuration means for bayplan's settings."""

import msgspec
from msgspec.structs import replace

from bayplan.formats.errors import FieldError
from bayplan.formats.kueue import configuration_types as wire
from bayplan.formats.kueue.v1beta1 import is_set, other_version
from bayplan.formats.meta import Json
from bayplan.formats.strict import decode_strictly, duration_at
from bayplan.model.clock import MINUTE
from bayplan.model.settings import PastUsage, Settings, ShareRule

VERSIONS = ("config.kueue.x-k8s.io/v1beta2", "config.kueue.x-k8s.io/v1beta1")

_FINAL, _INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
_SHARE_RULES: dict[tuple[str, ...], tuple[ShareRule, ...]] = {
    (_FINAL,): (ShareRule.AT_MOST_FINAL,),
    (_INITIAL,): (ShareRule.BELOW_INITIAL,),
    (_FINAL, _INITIAL): (ShareRule.AT_MOST_FINAL, ShareRule.BELOW_INITIAL),
}
_DEFAULT_BURST = 500
_DEFAULT_SAMPLING_INTERVAL = 5 * MINUTE
_NO_LISTENER = "0"


def apply_configuration(body: Json, settings: Settings) -> tuple[Settings, list[str]]:
    """The settings with this Configuration applied, and a warning for each field not honoured. Raises FieldError."""
    declared = body["apiVersion"].rpartition("/")[2]
    old = declared == "v1beta1"
    for field in wire.ONLY_IN_V1BETA2 if old else wire.ONLY_IN_V1BETA1:
        if is_set(body, field):
            raise other_version(field, "v1beta2" if old else "v1beta1", declared, None)
    config = decode_strictly(msgspec.json.encode(body), wire.Configuration)
    if old:
        config = _upgraded(config)
    settings = replace(
        settings, share_rules=_share_rules(config.fair_sharing), past_usage=_past_usage(config.admission_fair_sharing)
    )
    return _rate_limited(settings, config.client_connection), _warnings(config)


def _upgraded(config: wire.Configuration) -> wire.Configuration:
    """In v1beta1 two sections count only with `enable: true`, and the strategies have a default."""
    sharing, waiting = config.fair_sharing, config.wait_for_pods_ready
    if sharing and not sharing.preemption_strategies:
        sharing = replace(sharing, preemption_strategies=(_FINAL, _INITIAL))
    return replace(
        config,
        fair_sharing=sharing if sharing and sharing.enable else None,
        wait_for_pods_ready=waiting if waiting and waiting.enable else None,
    )


def _share_rules(sharing: wire.FairSharing | None) -> tuple[ShareRule, ...]:
    if sharing is None:
        return ()
    if sharing.preemption_strategies not in _SHARE_RULES:
        raise FieldError("fairSharing.preemptionStrategies", f"must list {_FINAL}, {_INITIAL}, or both in that order")
    return _SHARE_RULES[sharing.preemption_strategies]


def _past_usage(sharing: wire.AdmissionFairSharing | None) -> PastUsage | None:
    if sharing is None:
        return None
    half_life = duration_at("admissionFairSharing.usageHalfLifeTime", sharing.usage_half_life_time)
    interval = duration_at("admissionFairSharing.usageSamplingInterval", sharing.usage_sampling_interval)
    return PastUsage(half_life, interval or _DEFAULT_SAMPLING_INTERVAL, sharing.resource_weights)


def _rate_limited(settings: Settings, connection: wire.ClientConnection) -> Settings:
    if connection.qps is None or connection.qps < 0:
        return settings
    if connection.qps == 0:
        raise FieldError("clientConnection.qps", "0 would stop every request; leave it out for no limit")
    burst = _DEFAULT_BURST if connection.burst is None else connection.burst
    if burst < 1:
        raise FieldError("clientConnection.burst", "must be at least 1")
    return replace(settings, requests_per_second=connection.qps, request_burst=burst)


def _warnings(config: wire.Configuration) -> list[str]:
    integrations, resources, connection = config.integrations, config.resources, config.client_connection
    other_kinds = ", ".join(name for name in integrations.frameworks if name != "batch/job")
    certificates, election = config.internal_cert_management, config.leader_election
    asked_for: dict[str, tuple[object, str]] = {
        "clientConnection.burst": (connection.burst and connection.qps is None, "without qps there is no rate limit"),
        "manageJobsWithoutQueueName": (config.manage_jobs_without_queue_name, "jobs with no queue label use no quota"),
        "managedJobsNamespaceSelector": (config.managed_jobs_namespace_selector, "jobs are queued in every namespace"),
        "waitForPodsReady": (config.wait_for_pods_ready, "a job is not requeued because its pods are not ready"),
        "integrations.frameworks": (other_kinds, f"only batch/job is queued, not {other_kinds}"),
        "integrations.externalFrameworks": (integrations.external_frameworks, "only batch/job is queued"),
        "integrations.labelKeysToCopy": (integrations.label_keys_to_copy, "these labels are not copied to Workloads"),
        "integrations.podOptions": (integrations.pod_options, "these selectors choose no pods"),
        "multiKueue": (config.multi_kueue, "no job is sent to another cluster"),
        "resources.quotaCheckStrategy": (
            resources.quota_check_strategy == "IgnoreUndeclared",
            "a job that asks for a resource with no quota waits",
        ),
        "resources.excludeResourcePrefixes": (resources.exclude_resource_prefixes, "every resource needs quota"),
        "resources.transformations": (resources.transformations, "requests are charged as they are written"),
        "resources.deviceClassMappings": (resources.device_class_mappings, "device claims are not charged to quota"),
        "objectRetentionPolicies": (config.object_retention_policies.workloads, "no Workload is deleted for its age"),
        "webhook": (config.webhook, "no webhook is served"),
        "internalCertManagement": (certificates and certificates.enable, "no certificate is made"),
        "leaderElection": (election and election.leader_elect, "no leader is elected, so run one replica"),
        "metrics": (config.metrics and config.metrics.bind_address != _NO_LISTENER, "no metrics are served"),
        "health": (config.health and config.health.health_probe_bind_address != _NO_LISTENER, "no probes are served"),
        "pprofBindAddress": (config.pprof_bind_address not in ("", _NO_LISTENER), "no profiles are served"),
        "visibilityServer": (config.visibility_server, "the visibility API is not served"),
    }
    asked_for |= {f"featureGates.{gate}": (True, "bayplan has no feature gates") for gate in config.feature_gates}
    return [f"{field}: not honoured; {effect}" for field, (is_asked, effect) in asked_for.items() if is_asked]
