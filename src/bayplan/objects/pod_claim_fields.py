"""A pod's device claims as the API server spells them."""

from bayplan.objects.meta import Wire


class WireClaim(Wire, frozen=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class ClaimStatus(Wire, frozen=True):
    name: str = ""
    resource_claim_name: str = ""


class ExtendedClaimStatus(Wire, frozen=True):
    resource_claim_name: str = ""
