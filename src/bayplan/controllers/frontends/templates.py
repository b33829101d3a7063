"""The template of a pod set whose pods exist already."""

from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.model.volumes import PerPodVolumes


def template_for(pods: Sequence[Pod]) -> Pod:
    """The first pod, with each pod's own volumes, and with claims that belong to no pod yet."""
    first, entries = pods[0], tuple(pod.volumes for pod in pods if pod.volumes)
    volumes = PerPodVolumes(entries).in_place_of(()) if entries else ()
    devices = tuple(replace(use, claim="", pod_uid="") if use.template else use for use in first.devices if use.name)
    return Pod(first.shape, first.namespace, first.labels, False, volumes, devices)
