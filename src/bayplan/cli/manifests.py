"""`bayplan manifests`."""

import sys
from typing import Annotated

import typer


def manifests(crds: Annotated[bool, typer.Option("--crds", help="Print only the CRDs.")] = False) -> None:
    """Print what to give to `kubectl apply -f -`.

    That is the CRDs, and ServiceAccounts with the rights that `bayplan run` and `bayplan agent` need.
    """
    from bayplan.formats.crds import custom_resource_definitions
    from bayplan.formats.documents import dump_yaml
    from bayplan.formats.install import installation

    sys.stdout.write(dump_yaml(custom_resource_definitions() if crds else installation()))
