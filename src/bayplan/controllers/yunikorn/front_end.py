"""YuniKorn as a front end."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.interface import FrontEnd
from bayplan.controllers.routing.lookups import Lookups
from bayplan.controllers.yunikorn.admission import AdmissionController, webhook_rules
from bayplan.controllers.yunikorn.applications import Applications
from bayplan.frontends.yunikorn import keys
from bayplan.frontends.yunikorn.config_maps import NAMES, ConfigMap, queues_source, read_config_map, service_of
from bayplan.frontends.yunikorn.pods import names_application
from bayplan.model.settings import YUNIKORN, Address, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Meta


class YuniKorn(FrontEnd):
    name = YUNIKORN
    domain = keys.DOMAIN
    readers = {kinds.CONFIG_MAP: read_config_map}
    config_maps = NAMES

    def claims(self, pod: Meta) -> bool:
        return names_application(pod)

    def controller(self, context: Context) -> Applications:
        return Applications(context)

    def namespace(self, settings: Settings) -> str:
        return settings.yunikorn_namespace

    def api_address(self, settings: Settings) -> Address | None:
        return settings.yunikorn_address

    def webhook(self, lookups: Lookups) -> AdmissionController:
        return AdmissionController(lookups)

    def webhook_rules(self, settings: Settings) -> Iterable[Json]:
        return webhook_rules(settings)

    def reads(self, body: Json) -> bool:
        return found_at(body, ("metadata", "name")) in NAMES

    def wrap_bare(self, fields: dict[str, Raw], text: Callable[[], bytes]) -> Json | None:
        """A `queues.yaml`, or a `queues.yaml: |` fragment. The text is kept: kubectl reads scalars otherwise."""
        if fields.keys().isdisjoint(("partitions", keys.QUEUES_YAML)):
            return None
        data = fields if keys.QUEUES_YAML in fields else {keys.QUEUES_YAML: text().decode()}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": keys.CONFIGS_MAP}, "data": data}

    def problem_in(self, objects: Mapping[str, ConfigMap]) -> tuple[str, FieldError] | None:
        maps = {each.metadata.name: each for each in objects.values()}
        try:
            service_of(maps)
        except FieldError as error:
            blamed = next(iter(objects))
            with suppress(FieldError, KeyError):
                blamed = maps[queues_source(maps)].metadata.key
            return blamed, error
        return None

    def turned_on(self, settings: Settings) -> Settings:
        return replace(super().turned_on(settings), yunikorn_namespace=Settings().yunikorn_namespace)
