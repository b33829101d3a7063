"""The pods of a SparkApplication: as Kueue writes them in a Workload, and as Spark and its operator make them."""

import re
from typing import Any

from bayplan.frontends.kueue.workloads import Count
from bayplan.jobs.base import Marks
from bayplan.jobs.made import listed
from bayplan.jobs.spark_resources import DRIVER, EXECUTOR, Properties, Property
from bayplan.objects.bodies import found_at
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Wire

_LOCAL_DIR = "spark-local-dir-"  # Spark mounts these volumes itself
_PER_POD = "OnDemand"  # as a claim's name: the driver makes a claim for each executor
_PORTS = {DRIVER: (7078, 7079, 4040), EXECUTOR: (7079,)}


class _Gpu(Wire, frozen=True):
    name: str = ""
    quantity: int = 0


class _Template(Wire, frozen=True):
    metadata: Marks | None = None
    spec: Json | None = None


class RoleSpec(Wire, frozen=True):
    """`spec.driver` or `spec.executor`."""

    template: _Template = _Template()
    instances: Count | None = None
    cores: Count | None = None
    core_request: str | None = None
    core_limit: str | None = None
    memory: str | None = None
    memory_overhead: str | None = None
    memory_limit: str = ""
    gpu: _Gpu = _Gpu()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[Json, ...] = ()
    affinity: Json | None = None
    sidecars: tuple[Json, ...] = ()
    init_containers: tuple[Json, ...] = ()
    volume_mounts: tuple[Json, ...] = ()
    priority_class_name: str = ""
    scheduler_name: str = ""
    host_network: bool = False


class _Dynamic(Wire, frozen=True):
    enabled: bool = False
    initial_executors: Count | None = None
    min_executors: Count | None = None


class _BatchOptions(Wire, frozen=True):
    queue: str = ""
    priority_class_name: str = ""
    resources: Json = {}


class SparkSpec(Wire, frozen=True):
    driver: RoleSpec
    executor: RoleSpec
    type: str = ""
    mode: str = ""
    spark_conf: dict[str, str] = {}
    memory_overhead_factor: str = ""
    node_selector: dict[str, str] = {}
    volumes: tuple[Json, ...] = ()
    dynamic_allocation: _Dynamic = _Dynamic()
    batch_scheduler: str | None = None
    batch_scheduler_options: _BatchOptions = _BatchOptions()

    def role(self, name: str) -> RoleSpec:
        return self.driver if name == DRIVER else self.executor

    def properties(self) -> Properties:
        """In the order in which the operator hands them to spark-submit, which keeps the last of each."""
        given: list[tuple[str, object, str]] = [
            ("spark.kubernetes.memoryOverheadFactor", self.memory_overhead_factor, "memoryOverheadFactor"),
            *((key, value, f"sparkConf[{key}]") for key, value in self.spark_conf.items()),
            ("spark.executor.instances", self.executor.instances, "executor.instances"),
        ]
        for name in (DRIVER, EXECUTOR):
            role = self.role(name)
            given += [
                (f"spark.{name}.cores", role.cores, f"{name}.cores"),
                (f"spark.kubernetes.{name}.request.cores", role.core_request, f"{name}.coreRequest"),
                (f"spark.kubernetes.{name}.limit.cores", role.core_limit, f"{name}.coreLimit"),
                (f"spark.{name}.memory", role.memory, f"{name}.memory"),
                (f"spark.{name}.memoryOverhead", role.memory_overhead, f"{name}.memoryOverhead"),
            ]
        if (dynamic := self.dynamic_allocation).enabled:
            sizes = {"initialExecutors": dynamic.initial_executors, "minExecutors": dynamic.min_executors}
            given += [(f"spark.dynamicAllocation.{key}", n, "") for key, n in (sizes | {"enabled": True}).items()]
        found = {key: Property(str(value), f"spec.{field}") for key, value, field in given if value is not None}
        return Properties(found, self.type)


def workload_template(spec: SparkSpec, properties: Properties, name: str) -> Json:
    """Kueue compares these containers with its own when it takes a cluster back. Raises FieldError."""
    role = spec.role(name)
    limits = _given(cpu=role.core_limit, memory=_as_quantity(role.memory_limit))
    if role.gpu.name and role.gpu.quantity > 0:
        limits[role.gpu.name] = str(role.gpu.quantity)
    requests = {"cpu": properties.cpu(name), "memory": properties.memory(name)}
    volumes = _mounted(spec, role, local=False)
    mounts = [mount for mount in role.volume_mounts if any(each["name"] == mount.get("name") for each in volumes)]
    main = _given(name=container_name(name), resources=_given(requests=requests, limits=limits), volumeMounts=mounts)
    marks = role.template.metadata or Marks()
    pod = _given(
        containers=[main, *role.sidecars],
        initContainers=role.init_containers,
        volumes=volumes,
        nodeSelector=spec.node_selector | role.node_selector,
        tolerations=role.tolerations,
        affinity=role.affinity,
        priorityClassName=role.priority_class_name,
        schedulerName=_scheduler(spec, properties, name),
    )
    metadata = _given(labels=marks.labels | role.labels, annotations=marks.annotations | role.annotations)
    return _given(metadata=metadata, spec=pod)


def whole_template(spec: SparkSpec, properties: Properties, name: str, template: Json) -> Json:
    """A Workload's template with what Kueue leaves out: the role's pod template, and the rest of `sparkConf`."""
    role, pod = spec.role(name), template.get("spec") or {}
    base, own = role.template.spec or {}, f"spark.kubernetes.{name}."
    main, *sidecars = listed(pod, ("containers",)) or [{}]
    others = list(listed(base, ("containers",)))
    # Spark takes the container of its own name, or else the first.
    index = next((n for n, each in enumerate(others) if found_at(each, ("name",)) == container_name(name)), 0)
    memory = found_at(main, ("resources", "requests", "memory"))
    limits = _given(memory=memory, cpu=properties.quantity(f"{own}limit.cores")) | properties.devices(name)
    main = merged(merged(others.pop(index) if others else {}, {"resources": {"limits": limits}}), main)
    if on_host := role.host_network or bool(base.get("hostNetwork")):
        main["ports"] = [*listed(main, ("ports",)), *({"containerPort": port} for port in _PORTS[name])]
    selector = properties.under("spark.kubernetes.node.selector.") | properties.under(f"{own}node.selector.")
    joined = {
        key: [*listed(base, (key,)), *listed(pod, (key,))] for key in ("initContainers", "tolerations", "volumes")
    }
    joined["volumes"] += _sparks_claims(spec, properties, name)
    selector = merged(merged(base.get("nodeSelector"), selector), pod.get("nodeSelector") or {})
    whole = (
        base | pod | _given(containers=[main, *others, *sidecars], nodeSelector=selector, hostNetwork=on_host, **joined)
    )
    return {
        "metadata": merged({"labels": properties.under(f"{own}label.")}, template.get("metadata") or {}),
        "spec": whole,
    }


def container_name(role: str) -> str:
    return f"spark-kubernetes-{role}"


def _scheduler(spec: SparkSpec, properties: Properties, name: str) -> Any:
    """The operator's webhook has the last word, then Spark's properties, then the pod template."""
    role = spec.role(name)
    return (
        (role.scheduler_name if spec.batch_scheduler is None else spec.batch_scheduler)
        or properties.text(f"spark.kubernetes.{name}.scheduler.name")
        or properties.text("spark.kubernetes.scheduler.name")
        or found_at(role.template.spec, ("schedulerName",))
    )


def _mounted(spec: SparkSpec, role: RoleSpec, *, local: bool) -> list[Json]:
    volumes = {each["name"]: each for each in spec.volumes if isinstance(each.get("name"), str)}
    names = dict.fromkeys(str(mount.get("name")) for mount in role.volume_mounts)
    return [volumes[name] for name in names if name in volumes and name.startswith(_LOCAL_DIR) == local]


def _sparks_claims(spec: SparkSpec, properties: Properties, name: str) -> list[Json]:
    """The volumes that Spark itself mounts from claims that must exist already."""
    options = properties.under(f"spark.kubernetes.{name}.volumes.persistentVolumeClaim.")
    claims = {key.partition(".")[0]: value for key, value in options.items() if key.endswith(".options.claimName")}
    for each in _mounted(spec, spec.role(name), local=True):
        claims[each["name"]] = found_at(each, ("persistentVolumeClaim", "claimName"))
    return [
        {"name": volume, "persistentVolumeClaim": {"claimName": claim}}
        for volume, claim in claims.items()
        if isinstance(claim, str) and claim != _PER_POD and "SPARK_EXECUTOR_ID" not in claim
    ]


def _as_quantity(size: str) -> str:
    """`memoryLimit` may be written as Java or as Kubernetes writes it."""
    return re.sub(r"(?<=[0-9])([kmgtp])b?$", lambda unit: f"{unit[1].upper()}i", size)


def _given(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value}
