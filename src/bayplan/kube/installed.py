"""The settings of the install on a cluster, so that commands judge as its scheduler does."""

import asyncio
from pathlib import Path

from bayplan.configuration import settings_from
from bayplan.install.parts import NAME, stored_configuration
from bayplan.kube.client import Client, connect
from bayplan.kube.errors import ApiError
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import at
from bayplan.objects.errors import InputError

_FORBIDDEN = "you may not read the settings of an install, so the defaults are assumed; --config gives others"


def installed_settings(kubeconfig: Path | None, context: str | None) -> tuple[Settings, list[str]]:
    """The settings and their warnings; the defaults with no install, or no right to read it. Raises InputError."""

    async def read() -> tuple[Settings, list[str]]:
        async with connect(kubeconfig, context=context) as client:
            try:
                return await _settings(client)
            except ApiError as error:
                if error.status != 403:
                    raise InputError(f"cannot read the install's settings on {client.server}: {error}") from None
                return Settings(), [_FORBIDDEN]

    return asyncio.run(read())


async def _settings(client: Client) -> tuple[Settings, list[str]]:
    """Any tenant can make a ConfigMap of this name, so the install's ClusterRoleBinding says where to look."""
    binding = await client.get(kinds.CLUSTER_ROLE_BINDING, "", NAME)
    namespace = at(binding, "subjects", 0, "namespace")
    if not namespace or not (config_map := await client.get(kinds.CONFIG_MAP, namespace, NAME)):
        return Settings(), []
    return settings_from(stored_configuration(config_map))
