"""The kinds that only the admission check controllers use."""

from bayplan.formats.meta import Kind

PROVISIONING_REQUEST = Kind("ProvisioningRequest", "autoscaling.x-k8s.io/v1", "provisioningrequests", namespaced=True)
POD_TEMPLATE = Kind("PodTemplate", "v1", "podtemplates", namespaced=True)
SECRET = Kind("Secret", "v1", "secrets", namespaced=True)
