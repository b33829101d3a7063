"""What `bayplan record` reads, and the read-only role for it."""

from bayplan.controllers.frontends.registry import FRONT_ENDS
from bayplan.frontends.volcano import keys as volcano
from bayplan.install.parts import NAME
from bayplan.install.rights import FOLLOW, rule_for_names, rules_for
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json
from bayplan.plugins.dra.objects import catalog

RECORDER = f"{NAME}-recorder"

CLUSTER_KINDS = (
    kinds.NAMESPACE,
    kinds.NODE,
    kinds.RESOURCE_FLAVOR,
    kinds.TOPOLOGY,
    kinds.ADMISSION_CHECK,
    kinds.COHORT,
    kinds.CLUSTER_QUEUE,
    kinds.LOCAL_QUEUE,
)
"""The nodes and quotas, of which every version is kept."""

DEVICE_KINDS = (catalog.DEVICE_CLASS, catalog.SLICE, catalog.TEMPLATE, catalog.CLAIM)
"""What says how much of a card a claim takes. Nothing of them is kept."""

CONFIG_MAPS = [name for each in FRONT_ENDS for name in each.config_maps]


def recorder_role() -> Json:
    """It is applied before any install, and is part of none: Helm would refuse to take it over."""
    read = (kinds.WORKLOAD, kinds.POD, *CLUSTER_KINDS, *DEVICE_KINDS, *JOB_KINDS, volcano.POD_GROUP)
    rules = rules_for((kind, "", FOLLOW) for kind in read)
    return manifest(
        kinds.CLUSTER_ROLE, RECORDER, rules=[*rules, rule_for_names(kinds.CONFIG_MAP, CONFIG_MAPS, *FOLLOW)]
    )
