"""The whole sandbox: a control plane, make-believe nodes, queues, and bayplan with its webhooks and dashboard."""

import shlex
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from bayplan.configuration import read_configuration
from bayplan.controllers.routing.lookups import queued_kinds
from bayplan.install.crds import custom_resource_definitions
from bayplan.install.parts import NAME, configuration_map
from bayplan.model.selectors import matches
from bayplan.model.settings import OWN_NAMESPACE
from bayplan.objects import kinds
from bayplan.objects.bodies import maps_at
from bayplan.objects.documents import Document, dump_yaml
from bayplan.sandbox.configuration import sandbox_configuration
from bayplan.sandbox.contents import Contents, first_job
from bayplan.sandbox.controlplane import ApiError, ControlPlane, on_free_ports, write_kubeconfig
from bayplan.sandbox.dump import Dump
from bayplan.sandbox.processes import EndedError, free_port
from bayplan.sandbox.restore import Restore

APISERVER_FLAGS = (
    "--anonymous-auth=false",
    "--enable-admission-plugins=ExtendedResourceToleration",  # as in managed clusters
    # Or it would drop these fields of a dump's devices and claims without a word.
    "--feature-gates=DRAConsumableCapacity=true,DRAPartitionableDevices=true,DRADeviceTaints=true,"
    "DRAExtendedResource=true",
)
# None watches the nodes' heartbeats, so they stay Ready without any.
_CONTROLLERS = (
    "job,cronjob,ttl-after-finished,deployment,replicaset,statefulset,daemonset,disruption,resourcequota,"
    "garbagecollector,podgc,namespace,taint-eviction-controller,clusterrole-aggregation,"
    "persistentvolume-binder,ephemeral-volume,pvc-protection,pv-protection,resourceclaim-controller"
)
_TOKEN_SECONDS = 365 * 24 * 3600


class Sandbox:
    def __init__(self, plane: ControlPlane, commands: Path, configuration: Sequence[Document] = ()) -> None:
        """`commands` is the folder that the package's commands are installed in. `configuration` is the user's."""
        self.environment = plane.dir / "env"
        self.kubectl = plane.dir / "bin" / "kubectl"
        self.first_job, self.busy_day = plane.dir / "hello.yaml", plane.dir / "busy.yaml"
        self.dashboard = ""  # its URL
        self._plane, self._given = plane, configuration
        self._config = plane.dir / "config.yaml"
        self._bayplan = commands / "bayplan"

    def start(self, nodes: int, dashboard_port: int | None, *, taint_gpus: bool) -> None:
        """Returns once a Job can be submitted."""
        plane, contents = self._plane, Contents()
        self._start_parts(dashboard_port)
        for kind, body in contents.objects(nodes, taint_gpus=taint_gpus):
            plane.api("POST", kind.path(body["metadata"].get("namespace", "")), body)
        self.first_job.write_text(dump_yaml([first_job()]))
        self.busy_day.write_text(dump_yaml(contents.busy_day()))
        plane.check()

    def start_from(self, dump: Dump, dashboard_port: int | None) -> Restore:
        """As `start`, with a cluster's objects in place of the example's. bayplan meets them as after a restart."""
        self._plane.install_crds(dump_yaml(custom_resource_definitions()))
        restore = Restore(self._plane, dump)
        restore.stored_objects()
        self._start_parts(dashboard_port)
        restore.new_work()
        self._plane.check()
        return restore

    def _start_parts(self, dashboard_port: int | None) -> None:
        plane = self._plane
        on_free_ports(partial(self._start_bayplan, dashboard_port))
        # After the CRDs, since the garbage collector looks for new kinds only now and then.
        plane.start_component("controller-manager", f"--controllers={_CONTROLLERS}")
        plane.spawn("kubelets", sys.executable, "-m", "bayplan.sandbox.kubelets", plane.kubeconfig)
        stored = configuration_map(OWN_NAMESPACE, self._config.read_text())  # where `bayplan explain` looks for it
        plane.api("POST", kinds.CONFIG_MAP.path(OWN_NAMESPACE), stored)
        self._write_environment()

    def watch(self) -> NoReturn:
        """Raises when a part ends."""
        while True:
            self._plane.check()
            time.sleep(0.2)

    def _start_bayplan(self, dashboard_port: int | None) -> None:
        plane, webhook_port, dashboard = self._plane, free_port(), f"127.0.0.1:{dashboard_port or free_port()}"
        self.dashboard = f"http://{dashboard}/"
        config = self._config
        config.write_text(dump_yaml(sandbox_configuration(self._given, webhook_port, dashboard)))
        url = f"https://127.0.0.1:{webhook_port}"
        printed = plane.run(self._bayplan, "manifests", f"--config={config}", f"--webhook-url={url}")
        if printed.returncode:
            raise EndedError("bayplan manifests", printed.returncode, printed.stderr)
        plane.install_crds(printed.stdout)
        account = f"/api/v1/namespaces/{OWN_NAMESPACE}/serviceaccounts/{NAME}"
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        token = plane.api("POST", f"{account}/token", request)["status"]["token"]
        kubeconfig = write_kubeconfig(plane.dir / "bayplan.kubeconfig", plane.cluster, {"token": token}, plane.context)
        (plane.dir / "bayplan.log").unlink(missing_ok=True)  # of an attempt that lost its port
        plane.spawn("bayplan", self._bayplan, "run", f"--config={config}", f"--kubeconfig={kubeconfig}")
        plane.wait_for(lambda: "serving the dashboard" in plane.log("bayplan"), "bayplan", "etcd", "apiserver")
        plane.wait_for(self._queues_jobs, "bayplan", "etcd", "apiserver")

    def _queues_jobs(self) -> bool:
        """Where the configuration leaves the first job alone, it is enough that the API server trusts the webhooks."""
        api, (settings, _) = self._plane.api, read_configuration(self._config)
        try:
            stored = api("POST", f"{kinds.JOB.path('default')}?dryRun=All", first_job())
            labels = api("GET", kinds.NAMESPACE.path(name="default"))["metadata"]["labels"]
            hooks = maps_at(api("GET", kinds.MUTATING.path(name=NAME)), "webhooks.clientConfig")
        except (ApiError, OSError):
            return False
        if kinds.JOB in queued_kinds(settings) and matches(settings.managed_namespaces, labels):
            return bool(stored["spec"]["suspend"])
        return all("caBundle" in each for each in hooks)

    def _write_environment(self) -> None:
        folder = self.kubectl.parent
        folder.mkdir()
        self.kubectl.symlink_to(self._plane.bin / "kubectl")
        for name in ("bayplan", "kubectl-bayplan", "kubectl_complete-bayplan"):
            (folder / name).symlink_to(self._bayplan.with_name(name))
        self.environment.write_text(
            f"export KUBECONFIG={shlex.quote(str(self._plane.kubeconfig))}\n"
            f"export KUBECACHEDIR={shlex.quote(str(self._plane.dir / 'cache'))}\n"
            f'export PATH={shlex.quote(str(folder))}:"$PATH"\n'
        )
