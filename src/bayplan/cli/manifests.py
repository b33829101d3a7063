"""`bayplan manifests`."""

import sys
from typing import Annotated

import typer

from bayplan.cli.options import Config


def manifests(
    crds: Annotated[bool, typer.Option("--crds", help="Print only the CRDs.")] = False,
    webhooks: Annotated[bool, typer.Option("--webhooks", help="Add the webhooks, and serve v1beta1.")] = False,
    webhook_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Add the webhooks, served from outside the cluster at https://HOST:PORT."),
    ] = None,
    visibility: Annotated[
        bool,
        typer.Option(
            "--visibility", help="Register the visibility API too. While bayplan is down, it stalls namespace deletion."
        ),
    ] = False,
    config: Config = None,
) -> None:
    """Print what to give to `kubectl apply -f -`.

    That is the CRDs, and ServiceAccounts with the rights that `bayplan run` and `bayplan agent` need. Give it the same
    --config as `bayplan run`; one with a webhook section adds the webhooks.
    """
    from bayplan.formats.configuration import read_configuration
    from bayplan.formats.crds import custom_resource_definitions
    from bayplan.formats.documents import dump_yaml
    from bayplan.formats.install import NAME, installation
    from bayplan.formats.install_webhooks import definitions_with_conversion, installation_with_webhooks
    from bayplan.formats.kueue.visibility import registration

    settings, _ = read_configuration(config)
    if webhooks or webhook_url is not None or settings.webhook:
        objects = (definitions_with_conversion if crds else installation_with_webhooks)(settings, webhook_url)
    else:
        objects = custom_resource_definitions() if crds else installation(settings)
    if visibility:
        objects = [*objects, *registration(NAME, settings)]
    sys.stdout.write(dump_yaml(objects))
