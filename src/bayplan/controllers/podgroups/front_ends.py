"""Coscheduling and Kubernetes' own PodGroups as front ends. Their controllers are imported once they are needed."""

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.controller import FrontEndController
from bayplan.controllers.frontends.interface import FrontEnd
from bayplan.frontends.podgroups import coscheduling, kubernetes
from bayplan.objects.meta import Json, Meta
from bayplan.objects.pod_group_names import COSCHEDULING_LABEL


class Coscheduling(FrontEnd):
    name = coscheduling.SCHEDULER_NAME
    on_demand = True
    readers = {coscheduling.POD_GROUP: coscheduling.read_pod_group}
    writes = ((coscheduling.POD_GROUP, "status", ("patch",)),)

    def claims(self, pod: Meta) -> bool:
        return COSCHEDULING_LABEL in pod.labels

    def controller(self, context: Context) -> FrontEndController:
        from bayplan.controllers.podgroups.coscheduling import CoschedulingGroups

        return CoschedulingGroups(context)


class KubernetesGroups(FrontEnd):
    name = "kubernetes-pod-groups"
    on_demand = True
    readers = {kubernetes.WORKLOAD: kubernetes.read_workload} | dict.fromkeys(
        kubernetes.POD_GROUPS, kubernetes.read_pod_group
    )
    writes = ((kubernetes.POD_GROUPS[0], "status", ("patch",)),)

    def claims(self, pod: Meta) -> bool:
        return False  # a pod names its group in its spec

    def controller(self, context: Context) -> FrontEndController:
        from bayplan.controllers.podgroups.kubernetes import KubernetesPodGroups

        return KubernetesPodGroups(context)

    def reads(self, body: Json) -> bool:
        """From 1.36 on a Workload holds only the templates that controllers copy into PodGroups."""
        return body["kind"] != kubernetes.WORKLOAD.name or str(body["apiVersion"]) == kubernetes.WORKLOAD.api_version
