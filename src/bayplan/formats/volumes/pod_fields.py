"""A pod's volumes as the API server spells them."""

from bayplan.formats.meta import Wire


class ClaimSource(Wire, frozen=True):
    claim_name: str = ""


class Present(Wire, frozen=True):
    """An object of which only the presence matters."""


class WireVolume(Wire, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    # The in-tree disks that kube-scheduler checks for conflicts or counts toward attach limits.
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    portworx_volume: Present | None = None
    rbd: Present | None = None

    @property
    def claim(self) -> str | None:
        """The claim's name, or the volume's own where it is not known until the pod is. None: any node will do."""
        if self.persistent_volume_claim:
            return self.persistent_volume_claim.claim_name or self.name
        attached = self.aws_elastic_block_store or self.azure_disk or self.cinder or self.gce_persistent_disk
        return self.name if self.ephemeral or attached or self.iscsi or self.portworx_volume or self.rbd else None
