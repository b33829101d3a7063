"""Keeps the Secret, the served certificate and the caBundles in step.

Every replica does so. Each write names the version that it was based on, so one wins and the others take its result.
"""

import asyncio
import logging
from base64 import b64decode, b64encode
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime
from urllib.parse import urlsplit

from bayplan.frontends.kueue.conversion import CONVERTED
from bayplan.install.parts import NAME
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.identity import Identity
from bayplan.kube.informer import Informer, as_json
from bayplan.kube.reflector import named
from bayplan.model.settings import Settings
from bayplan.objects.bodies import maps_at
from bayplan.objects.kinds import DEFINITION, MUTATING, SECRET, VALIDATING
from bayplan.objects.meta import Json
from bayplan.webhooks.certificates import renewed

_CHECK_SECONDS = 600
_log = logging.getLogger(__name__)


class CertRotator:
    def __init__(self, client: Client, settings: Settings, identity: Identity) -> None:
        self.ready = asyncio.Event()
        self._client, self._identity = client, identity
        self._namespace, self._secret_name = settings.namespace, settings.certificates.secret
        self._service = f"{settings.certificates.service}.{settings.namespace}.svc"
        self._news = asyncio.Event()
        self._secret = Informer(client, SECRET, as_json, named(self._secret_name), self._namespace)
        hooked, converted = ((MUTATING,), ()) if settings.beside_kueue else ((MUTATING, VALIDATING), CONVERTED)
        self._configurations = [Informer(client, kind, as_json, named(NAME)) for kind in hooked]
        crds = (f"{kind.plural}.{kind.group}" for kind in converted)
        self._definitions = [Informer(client, DEFINITION, as_json, named(name)) for name in crds]

    async def run(self) -> None:
        informers = (self._secret, *self._configurations, *self._definitions)
        async with asyncio.TaskGroup() as tasks:
            for informer in informers:
                informer.notify(self._news)
                tasks.create_task(informer.run())
            for informer in informers:
                await informer.synced.wait()
            if not self._configurations[0].items:
                _log.warning("the webhooks are not installed; apply what bayplan manifests prints with this --config")
            await self._keep()

    async def _keep(self) -> None:
        failures = 0
        while True:
            self._news.clear()
            try:
                await self._step()
                failures = 0
            except ApiError as error:
                failures += 1
                if error.status != 409:
                    _log.warning("cannot store the webhooks' certificate; trying again", extra={"error": str(error)})
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), backoff(failures) if failures else _CHECK_SECONDS)

    async def _step(self) -> None:
        secret = next(iter(self._secret.items.values()), None)
        stored = {name: b64decode(text) for name, text in ((secret or {}).get("data") or {}).items()}
        configurations = [(each.kind, body) for each in self._configurations for body in each.items.values()]
        called = {_host(config) for _, body in configurations for config in maps_at(body, "webhooks.clientConfig")}
        hosts = {host for host in called if host and host.isascii()} | {self._service}
        if (files := renewed(stored, hosts, datetime.now(UTC))) != stored:
            await self._store(secret, files)
            return  # the watch brings it back
        self._identity.use(files["tls.crt"], files["tls.key"])
        self.ready.set()
        bundle = b64encode(files["ca.crt"]).decode()
        for kind, body in configurations:
            hooks = deepcopy(body.get("webhooks") or [])
            for config in maps_at(hooks, "clientConfig"):
                config["caBundle"] = bundle
            if hooks != (body.get("webhooks") or []):
                await self._client.patch_unchanged(kind, body, {"webhooks": hooks})
        for body in [body for each in self._definitions for body in each.items.values()]:
            for config in maps_at(body, "spec.conversion.webhook.clientConfig"):
                # Kueue's own CRDs may still point at Kueue.
                if _host(config) in hosts and config.get("caBundle") != bundle:
                    conversion = {"webhook": {"clientConfig": {"caBundle": bundle}}}
                    await self._client.patch_unchanged(DEFINITION, body, {"spec": {"conversion": conversion}})

    async def _store(self, secret: Json | None, files: dict[str, bytes]) -> None:
        if secret:
            await self._client.patch_unchanged(SECRET, secret, {"data": files})
        else:
            body = {"metadata": {"name": self._secret_name, "namespace": self._namespace}, "data": files}
            await self._client.create(SECRET, body)
        _log.info("made a certificate", extra={"secret": f"{self._namespace}/{self._secret_name}"})


def _host(client_config: Json) -> str | None:
    if service := client_config.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return urlsplit(str(client_config.get("url", ""))).hostname
