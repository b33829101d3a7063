"""A pod's volumes as the API server spells them."""

from bayplan.objects.in_tree_disks import Sources
from bayplan.objects.meta import Wire
from bayplan.objects.volume_claims import ClaimObject


class _ClaimSource(Wire, frozen=True):
    claim_name: str


class _Ephemeral(Wire, frozen=True):
    volume_claim_template: ClaimObject


class _Iscsi(Wire, frozen=True):
    iqn: str
    read_only: bool = False


class _Rbd(Wire, frozen=True):
    monitors: tuple[str, ...]
    image: str
    pool: str = "rbd"
    read_only: bool = False


class WireVolume(Sources, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Ephemeral | None = None
    iscsi: _Iscsi | None = None
    rbd: _Rbd | None = None
