"""What a cluster needs, besides the plain installation, before it can call bayplan's webhooks."""

from bayplan.frontends.kueue.conversion import CONVERTED, with_old_version
from bayplan.install.crds import custom_resource_definitions
from bayplan.install.parts import APP, NAME
from bayplan.install.rights import FOLLOW, grant, installation, rule_for_names, rules_for
from bayplan.install.webhook_rules import CONVERT, client_config, webhook_configurations
from bayplan.model.settings import Settings
from bayplan.objects.bodies import manifest
from bayplan.objects.kinds import DEFINITION, MUTATING, SECRET, SERVICE, VALIDATING
from bayplan.objects.meta import Json, Kind

_ROLE = f"{NAME}-webhooks"


def definitions_with_conversion(settings: Settings, url: str | None) -> list[Json]:
    converter = client_config(settings, url, CONVERT)
    both = (with_old_version(definition, converter) for definition in custom_resource_definitions())
    return [with_ca_injection(each, settings) if "conversion" in each["spec"] else each for each in both]


def installation_with_webhooks(settings: Settings, url: str | None) -> list[Json]:
    """In the order to apply them. With a URL, the API server calls that and not a Service. Raises InputError."""
    account = f"system:serviceaccount:{settings.namespace}:{NAME}"
    return [
        *definitions_with_conversion(settings, url),
        *(each for each in installation(settings) if each["kind"] != DEFINITION.name),
        *([] if settings.certificates.folder else certificate_rights(settings)),
        *([webhook_service(settings, settings.webhook[1])] if settings.webhook and not url else []),
        *(with_ca_injection(each, settings) for each in webhook_configurations(settings, url, account)),
    ]


def with_ca_injection(body: Json, settings: Settings) -> Json:
    """With a mounted certificate, cert-manager fills in the caBundle, from the Certificate named as the Secret is."""
    if not settings.certificates.folder:
        return body
    annotations = {"cert-manager.io/inject-ca-from": f"{settings.namespace}/{settings.certificates.secret}"}
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def certificate_rights(settings: Settings) -> list[Json]:
    def keep(kind: Kind, *names: str) -> Json:
        return rule_for_names(kind, list(names), *FOLLOW, "patch")

    definitions = (f"{kind.plural}.{kind.group}" for kind in CONVERTED)
    create = rules_for([(SECRET, "", ("create",))])
    namespace = settings.namespace
    others = [] if settings.beside_kueue else [keep(VALIDATING, NAME), keep(DEFINITION, *definitions)]
    return [
        *grant(_ROLE, [keep(MUTATING, NAME), *others], namespace),
        *grant(_ROLE, [keep(SECRET, settings.certificates.secret), *create], namespace, cluster_wide=False),
    ]


def webhook_service(settings: Settings, port: int) -> Json:
    spec = {"selector": {APP: NAME}, "ports": [{"port": 443, "targetPort": port}]}
    return manifest(SERVICE, settings.certificates.service, settings.namespace, spec=spec)
