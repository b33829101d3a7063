"""Everything that scheduling reads, listed once."""

from contextlib import suppress

import msgspec

from bayplan.controllers.autoscaling import autoscalers
from bayplan.controllers.frontends.registry import FRONT_END_OF
from bayplan.controllers.scopes import scopes
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.kinds import IN_PLACE_OF
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.reflector import list_pages
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.documents import Document, parse_documents
from bayplan.objects.errors import InputError
from bayplan.objects.hami.device_config import DEVICE_CONFIG
from bayplan.objects.meta import Kind
from bayplan.objects.run_times import RUN_TIMES

# Most answers hold without these, so a caller who may not read them is told what is left out.
_OPTIONAL = {
    autoscalers.STATUS: "Cluster Autoscaler's status",
    autoscalers.NODE_POOL: "Karpenter's NodePools",
    kinds.RESOURCE_QUOTA: "ResourceQuotas",
    RUN_TIMES: "the record of recent run times",
    kinds.RESERVATION: "Reservations",
    volcano.CONF: "the ConfigMap of Volcano's scheduler",
    **{kind: f"{kind.name}s of {kind.group}" for kind, each in FRONT_END_OF.items() if each.on_demand},
}


class _ForbiddenError(InputError):
    pass


async def read_cluster(client: Client, settings: Settings) -> tuple[list[Document], list[str]]:
    """The objects, and notes on what was left out. A kind that is not installed has no objects. Raises InputError."""
    notes: list[str] = []
    found: dict[Kind | None, list[Document]] = {}
    for kind, namespace in scopes(settings).items():
        if found.get(IN_PLACE_OF.get(kind)):
            continue
        try:
            found[kind] = await _list(client, kind, namespace)
        except _ForbiddenError:
            if kind is DEVICE_CONFIG:  # no answer depends on it
                continue
            if kind not in _OPTIONAL:
                raise
            notes.append(f"you may not read {_OPTIONAL[kind]}, so this answer assumes that there is none")
    documents = [each for listed in found.values() for each in listed]
    named = {each.body["spec"].get("schedulerName") for each in found.get(kinds.POD, ())}
    for kind, front_end in FRONT_END_OF.items():
        if front_end.name in named and kind not in found and not front_end.on_demand:
            with suppress(InputError):  # without its queues, its pods are judged on nodes alone
                documents += await _list(client, kind, front_end.namespace(settings))
    return documents, list(dict.fromkeys(notes))


async def _list(client: Client, kind: Kind, namespace: str) -> list[Document]:
    documents: list[Document] = []
    snapshot = None
    try:
        async for items, version in list_pages(client, kind, namespace=namespace):
            if version != snapshot:
                documents, snapshot = [], version
            page = msgspec.json.encode({"apiVersion": kind.api_version, "kind": f"{kind.name}List", "items": items})
            documents += (Document("cluster", document.body) for document in parse_documents(page, "cluster"))
    except ApiError as error:
        if error.status != 404:
            failure = _ForbiddenError if error.status == 403 else InputError
            raise failure(f"cannot list {kind.plural} on {client.server}: {error}") from None
    return documents
