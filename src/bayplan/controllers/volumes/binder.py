"""Getting one claim a volume, and giving up in time."""

from collections.abc import Callable

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.pod.preparer import Claimant, warn
from bayplan.controllers.writes import Failure, Write
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.refusals import Code
from bayplan.model.volumes import Claim
from bayplan.objects.meta import Json, Kind, Meta
from bayplan.objects.volume_claims import BOUND_BY_CONTROLLER, SELECTED_NODE
from bayplan.plugins.volumes.objects.catalog import CLAIM, VOLUME

_FIRST_PAUSE = 10 * SECOND
_LONGEST_PAUSE = 10 * MINUTE


class Binder(Subject):
    """Binds or provisions one claim. It outlives its pods, to free a claim from a node where nothing is provisioned."""

    def __init__(self, context: Context, key: str, versions: dict[tuple[Kind, str], str]) -> None:
        super().__init__()
        self._context = context
        self._plugin = context.engine.plugins.volumes
        self._versions = versions
        self._key = key
        self._since: Millis | None = None  # when the claim was first seen with its node
        self.pods: dict[Claimant, None] = {}  # those that have allocations
        self.overdue = False

    def sync(self) -> Lane | None:
        context, claim = self._context, self._plugin.storage.claims.get(self._key)
        if claim and claim.node and not claim.volume:
            self._since = self._since or context.now
            self.overdue = context.reached(self, self._since + context.settings.volume_timeout)
        else:
            self._since, self.overdue = None, False
        return Lane.UNDER_WAY

    def next_write(self) -> Write | None:
        storage = self._plugin.storage
        claim, pick = storage.claims.get(self._key), self._plugin.ledger.promises.get(self._key)
        if not claim or claim.volume or claim.deleting:
            return None
        if claim.node:
            return self._select(None) if self.overdue else None
        if not pick or not self.pods:
            return None
        if pick.volume:
            return self._reserve(pick.volume, claim)
        nodes = [pod.target for pod in self.pods]
        return self._select(pick.node if pick.node in nodes else nodes[0])

    def _select(self, node: str | None) -> Write:
        namespace, _, name = self._key.partition("/")
        meta = Meta(name, namespace, resource_version=self._versions[CLAIM, self._key])
        return writes.merge(CLAIM, meta, {"metadata": {"annotations": {SELECTED_NODE: node}}})

    def _reserve(self, name: str, claim: Claim) -> Write | None:
        """The volume controller does the rest. The annotation lets it undo this if the claim gets another volume."""
        volume = self._plugin.storage.volumes.get(name)
        if not volume or volume.claim_uid or volume.claim not in ("", self._key):
            return None
        namespace, _, claim_name = self._key.partition("/")
        reference = {"apiVersion": "v1", "kind": CLAIM.name, "namespace": namespace, "name": claim_name}
        fields: Json = {"spec": {"claimRef": reference | {"uid": claim.uid}}}
        if not volume.claim:
            fields["metadata"] = {"annotations": {BOUND_BY_CONTROLLER: "yes"}}
        return writes.merge(VOLUME, Meta(name, resource_version=self._versions[VOLUME, name]), fields)

    def failed(self, write: Write, failure: Failure) -> None:
        if failure.refused:
            for pod in self.pods:
                warn(self._context, pod, Code.VOLUME_CLAIM, f"a write to {write.name} was refused: {failure.message}")


class ProvisioningBackoff(Subject):
    """The nodes to avoid after provisioning failed for claims of one sort. Each failure doubles the pause."""

    def __init__(
        self, context: Context, avoid: Callable[[tuple[str, ...]], None], forget: Callable[[], object]
    ) -> None:
        super().__init__()
        self._context = context
        self._avoid = avoid
        self._forget = forget
        self._nodes: dict[str, None] = {}
        self._pause: Millis = 0
        self._until: Millis = 0
        self._avoiding = False

    def add(self, node: str) -> None:
        if not self._avoiding:
            self._pause = min(_LONGEST_PAUSE, 2 * self._pause or _FIRST_PAUSE)
        self._nodes[node] = None
        self._until, self._avoiding = self._context.now + self._pause, True
        self._avoid(tuple(self._nodes))
        self._context.touch(self)

    def sync(self) -> None:
        context = self._context
        if self._avoiding and context.reached(self, self._until):
            self._avoiding = False
            self._avoid(())
        if context.reached(self, self._until + 2 * context.settings.volume_timeout):
            self._forget()
