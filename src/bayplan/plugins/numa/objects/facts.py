"""What the agent's reader tells its reporter about a node. Nothing in it is a credential."""

from collections.abc import Mapping

from msgspec import Struct

from bayplan.model.numa import Machine, Report
from bayplan.objects.documents import printable
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Json
from bayplan.plugins.numa.objects.config import setup_of
from bayplan.plugins.numa.objects.kubelet_state import Allocatable, KubeletState, report_of
from bayplan.plugins.numa.objects.layers import k3s_flags, with_flags


class UnknownConfigError(InputError):
    """The configuration that the kubelet runs cannot be learned, so no report of its node can be trusted."""


class Facts(Struct, frozen=True, tag=True):
    machine: Machine
    config: Json  # only the fields that bear on admission
    k3s: bool  # if so, `config` still lacks the flags
    state: KubeletState
    allocatable: Allocatable
    kept: tuple[str, ...]  # the pods in the checkpoints that the kubelet keeps a folder for

    def report(self, node: str, annotations: Mapping[str, str], admitted: Mapping[str, str] | None) -> Report:
        """`admitted` names the live pods by uid; with None, they are those that are kept. Raises UnknownConfigError."""
        # A static pod's uid is a hash, with no dashes. The API server may never hear of it.
        live = {uid: "" for uid in self.kept if admitted is None or "-" not in uid} | dict(admitted or {})
        try:
            config = with_flags(self.config, k3s_flags(annotations)) if self.k3s else self.config
            policies = setup_of(config, self.machine).policies
            return report_of(node, self.machine, policies, self.state, self.allocatable, live)
        except FieldError as error:
            raise UnknownConfigError(printable(str(error))) from None
