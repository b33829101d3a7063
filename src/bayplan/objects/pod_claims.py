"""The device claims of a pod."""

from bayplan.model.devices import DeviceClaim
from bayplan.objects.errors import FieldError
from bayplan.objects.pods import PodObject


def devices_of(pod: PodObject) -> tuple[DeviceClaim, ...]:
    """A pod that is made from a template has no uid. Raises FieldError."""
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    found, uid = [], pod.metadata.uid
    for index, claim in enumerate(pod.spec.resource_claims):
        if bool(claim.resource_claim_name) == bool(template := claim.resource_claim_template_name):
            problem = "needs exactly one of resourceClaimName and resourceClaimTemplateName"
            raise FieldError(f"spec.resourceClaims[{index}]", problem)
        if not template:
            found.append(DeviceClaim(claim.name, claim.resource_claim_name))
        elif made.get(claim.name) != "":  # a status with no name says that no claim is needed
            found.append(DeviceClaim(claim.name, made.get(claim.name, ""), template, uid))
    if extended := pod.status.extended_resource_claim_status:
        found.append(DeviceClaim("", extended.resource_claim_name, pod_uid=uid))
    return tuple(found)
