"""What Kueue's Configuration means for bayplan's settings."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from bayplan.frontends.kueue import configuration_types as wire
from bayplan.frontends.kueue.configuration_jobs import apply_jobs
from bayplan.frontends.kueue.configuration_process import NO_LISTENER, apply_process
from bayplan.frontends.kueue.v1beta1 import is_set, other_version
from bayplan.model.clock import MINUTE
from bayplan.model.settings import PastUsage, Settings, ShareRule
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json
from bayplan.objects.strict import decode_strictly, duration_at

VERSIONS = ("config.kueue.x-k8s.io/v1beta2", "config.kueue.x-k8s.io/v1beta1")

_FINAL, _INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
_SHARE_RULES: dict[tuple[str, ...], tuple[ShareRule, ...]] = {
    (_FINAL,): (ShareRule.AT_MOST_FINAL,),
    (_INITIAL,): (ShareRule.BELOW_INITIAL,),
    (_FINAL, _INITIAL): (ShareRule.AT_MOST_FINAL, ShareRule.BELOW_INITIAL),
}
_DEFAULT_BURST = 500
_DEFAULT_SAMPLING_INTERVAL = 5 * MINUTE
_DEFAULT_CLASS_GATE = "WorkloadPriorityClassDefaulting"
_HONOURED_GATES = ("DisableWaitForPodsReady", _DEFAULT_CLASS_GATE)
SPARK_GATE = "SparkApplicationIntegration"  # always on here


def apply_configuration(body: Json, settings: Settings, frameworks: Sequence[str]) -> tuple[Settings, list[str]]:
    """The settings with this Configuration applied, and a warning for each field not honoured. Raises FieldError."""
    declared = body["apiVersion"].rpartition("/")[2]
    old = declared == "v1beta1"
    for field in wire.ONLY_IN_V1BETA2 if old else wire.ONLY_IN_V1BETA1:
        if is_set(body, field):
            raise other_version(field, "v1beta2" if old else "v1beta1", declared, None)
    config = decode_strictly(msgspec.json.encode(body), wire.Configuration)
    if old:
        config = _upgraded(config)
    elif config.wait_for_pods_ready is None:
        config = replace(config, wait_for_pods_ready=wire.WaitForPodsReady())
    share_rules, past_usage = _share_rules(config.fair_sharing), _past_usage(config.admission_fair_sharing)
    default_class = config.feature_gates.get(_DEFAULT_CLASS_GATE, True)
    settings = replace(settings, share_rules=share_rules, past_usage=past_usage, default_class=default_class)
    settings = apply_process(config, apply_jobs(config, settings, frameworks))
    return _rate_limited(settings, config.client_connection), _warnings(config)


def _upgraded(config: wire.Configuration) -> wire.Configuration:
    """In v1beta1 two sections count only with `enable: true`, and they have other defaults."""
    sharing, waiting = config.fair_sharing, config.wait_for_pods_ready
    if sharing and not sharing.preemption_strategies:
        sharing = replace(sharing, preemption_strategies=(_FINAL, _INITIAL))
    if waiting:
        blocks = waiting.block_admission is not False
        waiting = replace(waiting, timeout=waiting.timeout or "5m", block_admission=blocks)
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
    integrations, connection = config.integrations, config.client_connection
    metrics, health = config.metrics or wire.Metrics(), config.health or wire.Health()
    waiting = config.wait_for_pods_ready or wire.WaitForPodsReady()
    certificates, local_metrics = config.internal_cert_management, metrics.local_queue_metrics
    ready, live = health.readiness_endpoint_name.strip("/"), health.liveness_endpoint_name.strip("/")
    unused_certificates = certificates and certificates.enable and not config.webhook
    fewer_metrics = local_metrics and (local_metrics.local_queue_selector or not local_metrics.enable)
    asked_for: dict[str, tuple[object, str]] = {
        "clientConnection.burst": (connection.burst and connection.qps is None, "without qps there is no rate limit"),
        "integrations.podOptions": (integrations.pod_options, "use managedJobsNamespaceSelector"),
        "waitForPodsReady.unscheduledTimeout": (waiting.unscheduled_timeout, "admitted pods already have their nodes"),
        "waitForPodsReady.maxTimeoutOnWorkload": (waiting.max_timeout_on_workload, "a job cannot set its own timeout"),
        "multiKueue.externalFrameworks": (config.multi_kueue.external_frameworks, "these kinds are not dispatched"),
        "multiKueue.clusterProfile": (config.multi_kueue.cluster_profile, "each worker needs a kubeconfig"),
        "internalCertManagement": (unused_certificates, "without a webhook section no webhook is served"),
        "metrics.customLabels": (metrics.custom_labels, "metrics carry only Kueue's standard labels"),
        "metrics.localQueueMetrics": (fewer_metrics, "every LocalQueue has metrics"),
        "health.readinessEndpointName": (ready not in ("", "readyz"), "it is /readyz"),
        "health.livenessEndpointName": (live not in ("", "healthz"), "it is /healthz"),
        "pprofBindAddress": (config.pprof_bind_address not in ("", NO_LISTENER), "no profiles are served"),
        "tls.cipherSuites": (config.tls.cipher_suites, "Python's default ciphers are offered"),
        "tls.curvePreferences": (config.tls.curve_preferences, "OpenSSL's default curves are offered"),
    }
    given = (gate for gate, on in config.feature_gates.items() if not (on and gate == SPARK_GATE))
    gates = (gate for gate in given if gate not in _HONOURED_GATES)
    asked_for |= {f"featureGates.{gate}": (True, "bayplan has no such switch") for gate in gates}
    return [f"{field}: not honoured; {effect}" for field, (is_asked, effect) in asked_for.items() if is_asked]
