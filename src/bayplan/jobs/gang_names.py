"""The PodGroup under whose name reports count a pod."""

from bayplan.frontends.volcano import keys as volcano
from bayplan.objects.meta import Meta
from bayplan.objects.pod_group_names import GroupName


def gang_name(pod: Meta, group: GroupName | None) -> str:
    """Empty with no group, and for one that Volcano's controller named after the uid of the pod or its owner."""
    if group:
        return ".".join(filter(None, group.name.split("/")))
    name = pod.annotations.get(volcano.GROUP_NAME, "")
    return "" if name and name.endswith((pod.controller or pod).uid) else name
