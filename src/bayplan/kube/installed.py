"""The settings of the install on a cluster, so that commands judge as its scheduler does."""

from bayplan.configuration import settings_from
from bayplan.install.parts import NAME, stored_configuration
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import at
from bayplan.objects.errors import InputError

_FORBIDDEN = "you may not read the settings of an install, so the defaults are assumed; --config gives others"


async def installed_settings(client: Client) -> tuple[Settings, list[str]]:
    """The settings and their warnings; the defaults with no install, or no right to read it. Raises InputError."""
    try:
        # Any tenant can make a ConfigMap of this name, so the install's ClusterRoleBinding says where to look.
        namespace = at(await client.get(kinds.CLUSTER_ROLE_BINDING, "", NAME), "subjects", 0, "namespace")
        config_map = await client.get(kinds.CONFIG_MAP, namespace, NAME) if namespace else None
    except ApiError as error:
        if error.status != 403:
            raise InputError(f"cannot read the install's settings on {client.server}: {error}") from None
        return Settings(), [_FORBIDDEN]
    return settings_from(stored_configuration(config_map)) if config_map else (Settings(), [])
