"""The part of Kueue's Configuration that says what the process listens on, and how replicas choose a leader."""

import ipaddress

from msgspec.structs import replace

from bayplan.frontends.kueue import configuration_types as wire
from bayplan.frontends.kueue import visibility
from bayplan.model.settings import Address, Certificates, Election, Settings
from bayplan.objects.errors import FieldError
from bayplan.objects.strict import duration_at

NO_LISTENER = "0"
_WEBHOOK_PORT = 9443
_METRICS, _HEALTH = ":8443", ":8081"
_CERTIFICATE_FOLDER = "/tmp/k8s-webhook-server/serving-certs"
_JITTER = 1.2  # client-go's


def apply_process(config: wire.Configuration, settings: Settings) -> Settings:
    """A section that is absent leaves its part off. Raises FieldError."""
    hook, metrics, health = config.webhook, config.metrics, config.health
    webhook = (hook.host, hook.port or _WEBHOOK_PORT) if hook and hook.port != -1 else None
    probes = health and (health.health_probe_bind_address or _HEALTH)
    return replace(
        settings,
        namespace=config.namespace or settings.namespace,
        election=_election(config),
        webhook=webhook,
        routes_pods=webhook is not None,
        certificates=_certificates(config),
        metrics_address=address_at("metrics.bindAddress", metrics.bind_address or _METRICS) if metrics else None,
        health_address=address_at("health.healthProbeBindAddress", probes) if probes else None,
        visibility_address=_visibility(config.visibility_server) if config.visibility_server else None,
    )


def address_at(field: str, text: str) -> Address | None:
    if text == NO_LISTENER:
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise FieldError(field, f'must be HOST:PORT or :PORT, or "0" for no listener, not {text!r}')
    return host.strip("[]"), int(port)


def _visibility(server: wire.VisibilityServer) -> Address:
    if server.bind_address:
        try:
            ipaddress.ip_address(server.bind_address)
        except ValueError:
            raise FieldError("visibilityServer.bindAddress", "must be an IP address") from None
    return server.bind_address, server.bind_port or visibility.PORT


def _certificates(config: wire.Configuration) -> Certificates:
    usual, given = Certificates(), config.internal_cert_management or wire.CertManagement()
    only_tls13 = config.tls.min_version == "VersionTLS13"
    if only_tls13 and config.tls.cipher_suites:
        raise FieldError("tls.cipherSuites", "cannot be chosen when minVersion is VersionTLS13")
    return Certificates(
        folder=None if given.enable else (config.webhook or wire.Webhook()).cert_dir or _CERTIFICATE_FOLDER,
        service=given.webhook_service_name or usual.service,
        secret=given.webhook_secret_name or usual.secret,
        only_tls13=only_tls13,
    )


def _election(config: wire.Configuration) -> Election | None:
    given, usual = config.leader_election, Election()
    if not given or not given.leader_elect:
        return None
    lease = duration_at("leaderElection.leaseDuration", given.lease_duration or "0") or usual.lease_duration
    deadline = duration_at("leaderElection.renewDeadline", given.renew_deadline or "0") or usual.renew_deadline
    retry = duration_at("leaderElection.retryPeriod", given.retry_period or "0") or usual.retry_period
    if lease <= deadline:
        raise FieldError("leaderElection.leaseDuration", "must be longer than renewDeadline")
    if deadline <= _JITTER * retry:
        raise FieldError("leaderElection.renewDeadline", f"must be longer than {_JITTER} times retryPeriod")
    namespace = given.resource_namespace or config.namespace or usual.namespace
    return Election(given.resource_name or usual.name, namespace, lease, deadline, retry)
