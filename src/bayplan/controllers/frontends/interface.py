"""What a front end tells the rest of bayplan. A method with a body is a default that most front ends keep."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from msgspec import Raw
from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.controller import FrontEndController
from bayplan.controllers.routing.lookups import Lookups
from bayplan.controllers.routing.review import Review
from bayplan.model.settings import Address, Settings
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Kind, Meta, Right


class Webhook(Protocol):
    """A front end's mutating webhook."""

    async def admit(self, review: Review) -> None:
        """Answer a request from the API server."""

    async def route(self, review: Review) -> None:
        """The part of `admit` that sends a new pod to this scheduler. The simulator runs only this."""


class FrontEnd(ABC):
    name: str
    """The scheduler name of its pods, which turns it on when the settings list it. Also its webhook's path."""

    on_demand: bool = False
    """It needs no setting, and serves the pods of all of bayplan's scheduler names that name one of its groups."""

    domain: str = ""
    """The prefix of its own labels and annotations, with the slash."""

    readers: Mapping[Kind, Callable[[Encoded], Any]]
    """The kinds that it watches. A reader raises FieldError."""

    writes: tuple[Right, ...] = ()
    """What it needs beyond reading its kinds."""

    config_maps: tuple[str, ...] = ()
    """The names of the ConfigMaps that define its queues."""

    @abstractmethod
    def claims(self, pod: Meta) -> bool:
        """Whether a pod's labels or annotations are meant for this front end, whatever scheduler it names."""

    @abstractmethod
    def controller(self, context: Context) -> FrontEndController:
        """Called once for each scheduler in which the front end is turned on."""

    def namespace(self, settings: Settings) -> str:
        """The one namespace in which its kinds are watched; empty for all."""
        return ""

    def api_address(self, settings: Settings) -> Address | None:
        """Where its own HTTP API listens. `web/frontends.py` has the routes."""
        return None

    def webhook(self, lookups: Lookups) -> Webhook | None:
        return None

    def webhook_rules(self, settings: Settings) -> Iterable[Json]:
        """Its entries in the MutatingWebhookConfiguration."""
        return ()

    # Input files

    def reads(self, body: Json) -> bool:
        """Whether an object of one of its kinds is meant for it."""
        return True

    def wrap_bare(self, fields: dict[str, Raw], text: Callable[[], bytes]) -> Json | None:
        """The API object that a document with no kind stands for, if it is in this front end's own format."""
        return None

    def problem_in(self, objects: Mapping[str, Any]) -> tuple[str, FieldError] | None:
        """What is wrong with its objects of one kind taken together, and the key of the one to blame."""
        return None

    def turned_on(self, settings: Settings) -> Settings:
        """The settings for input that is written for this front end."""
        if self.on_demand:
            return settings
        return replace(settings, scheduler_names=tuple(dict.fromkeys((*settings.scheduler_names, self.name))))
