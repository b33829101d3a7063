"""The Helm chart: real Helm makes of it what `bayplan manifests` prints, and its other values do what they say."""

import json

import pytest

import bayplan
from bayplan.configuration import settings_from
from bayplan.install.chart_data import generated_files
from bayplan.install.helm import CHART
from bayplan.objects.bodies import maps_at
from bayplan.objects.documents import parse_documents
from tests.install.test_manifests import EVERYTHING, manifests, objects_in
from tests.support.helm import helm
from tests.support.jobs import kueue_configuration, settings

HOME = "bayplan-system"
DIGEST = "bayplan.dev/configuration"


def template(values, *flags, chart=CHART):
    return helm("template", "bayplan", chart, f"--namespace={HOME}", "--values=-", *flags, stdin=json.dumps(values))


def rendered(values, *flags, chart=CHART):
    made = template(values, *flags, chart=chart)
    assert made.returncode == 0, made.stderr
    return objects_in(made.stdout)


def comparable(objects):
    """Without what only one of the two has, and with no order where it means nothing."""
    for (kind, _, _), body in objects.items():
        meta = body["metadata"]
        if kind == "CustomResourceDefinition" or "aggregationRule" in body:
            meta.setdefault("annotations", {}).pop("helm.sh/resource-policy", None)
        if kind == "ConfigMap":
            body["data"] = [each.body for each in parse_documents(body["data"]["config.yaml"].encode(), "config")]
        if kind == "Deployment":  # the two spell the same configuration differently
            del body["spec"]["template"]["metadata"]["annotations"][DIGEST]
        if kind == "ClusterRole" and "rules" in body:
            body["rules"] = sorted(json.dumps(rule, sort_keys=True) for rule in body["rules"])
        for selector in maps_at(body, "webhooks.namespaceSelector"):
            found = selector.get("matchExpressions", ())
            selector["matchExpressions"] = {(e["key"], e["operator"], frozenset(e.get("values", ()))) for e in found}
    return {key: body for key, body in objects.items() if key[0] != "Namespace"}


def assert_same(made, printed):
    made, printed = comparable(made), comparable(printed)
    assert made.keys() == printed.keys()
    for key, body in printed.items():
        assert made[key] == body, f"{key}: run scripts/update-chart, or mend {CHART}/templates"


def test_the_generated_files_are_current():
    stale = [path for path, text in generated_files().items() if (CHART / path).read_text() != text]
    assert not stale, "run scripts/update-chart, and commit what it writes"


def test_it_passes_lint_and_has_the_packages_version():
    linted = helm("lint", "--strict", CHART)
    assert linted.returncode == 0, linted.stdout
    assert f"version: {bayplan.__version__}\nappVersion: {bayplan.__version__}\n" in (CHART / "Chart.yaml").read_text()


def spared(*names):
    return {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": list(names)}


# A setting that shapes the install needs a case here, and its branch in the templates.
CONFIGURATIONS = {
    "as it comes": (HOME, ()),
    "in a namespace that YAML would take for a boolean": ("false", ()),
    "with everything": ("batch", EVERYTHING),
    "in Kueue's place, with few kinds": (
        "kueue-system",
        [
            kueue_configuration(
                namespace="queues",
                leaderElection={"resourceName": "lead"},
                integrations={"frameworks": ["batch/job", "ray.io/rayjob", "ray.io/rayservice"]},
                internalCertManagement={"webhookServiceName": "hooks", "webhookSecretName": "keys"},
                objectRetentionPolicies={"workloads": {"afterDeactivatedByKueue": "0s"}},
                managedJobsNamespaceSelector={"matchExpressions": [spared("kube-system", "queues", "web")]},
                manageJobsWithoutQueueName=True,
                webhook={"port": 10250},
                visibilityServer={"bindAddress": "::", "bindPort": 9000},
            ),
            settings(
                schedulerNames=["default-scheduler", "gpus", "yunikorn", "volcano"], yunikornNamespace="bayplan-system"
            ),
        ],
    ),
    "for serving, in namespaces that opt in": (
        HOME,
        [
            kueue_configuration(
                integrations={"frameworks": ["deployment"]},
                managedJobsNamespaceSelector={"matchExpressions": [{"key": "batch", "operator": "Exists"}]},
                internalCertManagement={"enable": False},
                webhook={"certDir": "/certs"},
                metrics={"bindAddress": "[::]:9090"},
            )
        ],
    ),
    "beside Kueue, with its configuration": (
        "batch",
        [
            kueue_configuration(
                leaderElection={"resourceName": "lead"},
                integrations={"frameworks": ["batch/job"]},
                internalCertManagement={"webhookServiceName": "hooks", "webhookSecretName": "keys"},
                objectRetentionPolicies={"workloads": {"afterDeactivatedByKueue": "1h"}},
            ),
            settings(besideKueue=True, hami=True),
        ],
    ),
    "with no listener that can be turned off": (
        HOME,
        [
            kueue_configuration(
                webhook={"port": -1}, health={"healthProbeBindAddress": "0"}, metrics={"bindAddress": "127.0.0.1:80"}
            ),
            settings(dashboardAddress="0"),
        ],
    ),
}


@pytest.mark.parametrize(("namespace", "configuration"), CONFIGURATIONS.values(), ids=CONFIGURATIONS)
def test_a_configuration_gives_what_is_printed(namespace, configuration, tmp_path):
    made = rendered({each["kind"].lower(): each for each in configuration}, f"--namespace={namespace}")
    assert_same(made, objects_in(manifests("-n", namespace, configuration=configuration, folder=tmp_path)))


def test_each_flag_is_a_value_and_a_default_of_the_copied_chart(tmp_path):
    image, given = "example.com/bayplan@sha256:0a", {"configuration": EVERYTHING, "folder": tmp_path}
    flags = ["--visibility", f"--image={image}", "--kubelet-dir=/data/kubelet"]
    values = {"visibility": True, "image": image, "agent": {"kubeletDir": "/data/kubelet"}}
    assert_same(rendered(values), objects_in(manifests(*flags)))

    flags.append("--kubelet-config=/etc/k8s/k.json")
    manifests("--chart", tmp_path / "chart", *flags, **given)
    assert_same(rendered({}, chart=tmp_path / "chart"), objects_in(manifests(*flags, **given)))
    assert "# For each of its two containers." in (tmp_path / "chart/values.yaml").read_text()


def pod_of(objects, kind, name):
    return objects[kind, HOME, name]["spec"]["template"]


def test_its_pods_go_where_the_values_say_and_everything_is_labelled():
    def placed(pool):
        term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        return {
            "nodeSelector": {"kubernetes.io/os": "linux", "pool": pool},
            "tolerations": [{"key": pool, "operator": "Exists"}],
            "affinity": {"nodeAffinity": required},
            "priorityClassName": pool,
        }

    def own(pool):
        resources = {"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}
        labels = {"pool": pool, "app.kubernetes.io/name": "would break the selector"}
        return placed(pool) | {"resources": resources, "podLabels": labels, "podAnnotations": {"of": pool}}

    spread = {"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    objects = rendered(
        own("system")
        | {"agent": own("gpus"), "replicas": 3, "topologySpreadConstraints": [spread]}
        | {"imagePullSecrets": [{"name": "login"}], "imagePullPolicy": "Always"}
        | {"extraArgs": ["--validate"], "extraEnv": [{"name": "NO_PROXY", "value": "*"}]}
        | {"commonLabels": {"team": "platform"}, "commonAnnotations": {"owner": "{{ us }}: #1"}}
        | {"serviceAnnotations": {"for": "Service"}, "serviceAccountAnnotations": {"for": "ServiceAccount"}}
    )
    for kind, name, pool in ("Deployment", "bayplan", "system"), ("DaemonSet", "bayplan-agent", "gpus"):
        pod = pod_of(objects, kind, name)
        assert pod["spec"].items() >= (placed(pool) | {"imagePullSecrets": [{"name": "login"}]}).items()
        assert pod["metadata"]["labels"] == {"app.kubernetes.io/name": name, "pool": pool, "team": "platform"}
        assert pod["metadata"]["annotations"]["of"] == pool
        for container in pod["spec"]["containers"]:
            assert (container["resources"], container["imagePullPolicy"]) == (own(pool)["resources"], "Always")
    deployment = objects["Deployment", HOME, "bayplan"]["spec"]
    spec = deployment["template"]["spec"]
    assert deployment["replicas"] == 3
    assert spec["topologySpreadConstraints"] == [spread | {"labelSelector": deployment["selector"]}]
    assert (spec["containers"][0]["args"][-1], spec["containers"][0]["env"][-1]["name"]) == ("--validate", "NO_PROXY")
    for (kind, _, _), body in objects.items():
        meta = body["metadata"]
        if kind == "CustomResourceDefinition" or "aggregationRule" in body:
            assert meta["annotations"]["helm.sh/resource-policy"] == "keep"
        if "aggregationRule" not in body:
            assert (meta["labels"]["team"], meta["annotations"]["owner"]) == ("platform", "{{ us }}: #1")
            assert meta["annotations"].get("for") == (kind if kind in ("Service", "ServiceAccount") else None)


def test_parts_can_be_left_out_and_a_new_configuration_replaces_the_pods():
    few = {"crds": False, "agent": {"enabled": False}}
    before, after = rendered(few), rendered(few | {"settings": {"placement": "Spread"}})
    optional = [name for kind, _, name in before if kind in ("CustomResourceDefinition", "DaemonSet")]
    assert optional == [f"{plural}.bayplan.dev" for plural in ("reservations", "queuereports", "nodereports")]
    assert pod_of(before, "Deployment", "bayplan") != pod_of(after, "Deployment", "bayplan")


INTEGRATIONS = {
    "certManager": {"enabled": True},
    "serviceMonitor": {"enabled": True, "interval": "30s", "serviceAccount": {"name": "prometheus", "namespace": "m"}},
    "ingress": {"enabled": True, "host": "queues.example.com", "className": "nginx", "tlsSecretName": "queues"},
}


def test_cert_manager_prometheus_and_the_ingress_find_what_they_name():
    objects = rendered(INTEGRATIONS)
    text = objects["ConfigMap", HOME, "bayplan"]["data"]["config.yaml"]
    expected = settings_from(parse_documents(text.encode(), "config"))[0].certificates
    pod, certificate = pod_of(objects, "Deployment", "bayplan")["spec"], objects["Certificate", HOME, expected.secret]
    assert pod["volumes"][-1]["secret"]["secretName"] == certificate["spec"]["secretName"]
    assert pod["containers"][0]["volumeMounts"][-1]["mountPath"] == expected.folder
    issuer = objects["Issuer", HOME, certificate["spec"]["issuerRef"]["name"]]
    assert issuer["spec"]["ca"]["secretName"] == objects["Certificate", HOME, "bayplan-ca"]["spec"]["secretName"]
    services = {name: body for (kind, _, name), body in objects.items() if kind == "Service"}
    assert {f"{name}.{HOME}.svc" for name in services} <= set(certificate["spec"]["dnsNames"])
    callers = [body for body in objects.values() if "webhooks" in body or "conversion" in body.get("spec", ())]
    injected = {body["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] for body in callers}
    assert injected == {f"{HOME}/{expected.secret}"}

    monitor, metrics = objects["ServiceMonitor", HOME, "bayplan"]["spec"], services["bayplan-metrics"]
    (endpoint,) = monitor["endpoints"]
    assert monitor["selector"]["matchLabels"].items() <= metrics["metadata"]["labels"].items()
    assert (endpoint["port"], endpoint["interval"]) == (metrics["spec"]["ports"][0]["name"], "30s")
    assert endpoint["tlsConfig"]["serverName"] in certificate["spec"]["dnsNames"]
    assert objects["ClusterRoleBinding", None, "bayplan-metrics-reader"]["subjects"][0]["name"] == "prometheus"

    (backend,) = maps_at(objects["Ingress", HOME, "bayplan-dashboard"], "spec.rules.http.paths.backend.service")
    assert services[backend["name"]]["spec"]["ports"][0]["name"] == backend["port"]["name"]


MISTAKES = {
    "an unknown value": ({"replicaCount": 3}, "replicaCount"),
    "a misspelt setting": ({"settings": {"holding": {"afer": "1m"}}}, "afer"),
    "a duration with no unit": ({"configuration": {"waitForPodsReady": {"timeout": "10"}}}, "waitForPodsReady/timeout"),
    "an unknown framework": ({"configuration": {"integrations": {"frameworks": ["job"]}}}, '"job" is not one of'),
    "two leaders": ({"configuration": {"leaderElection": {"leaderElect": False}}}, "leaderElect: must be true"),
    "webhooks on loopback": ({"configuration": {"webhook": {"host": "127.0.0.1"}}}, "cannot be reached"),
    "one port twice": ({"settings": {"dashboardAddress": ":8443"}}, "both have port 8443"),
    "an Ingress with no host": ({"ingress": {"enabled": True}}, "ingress.host: is required"),
    "an Ingress to nothing": (INTEGRATIONS | {"settings": {"dashboardAddress": "0"}}, "dashboardAddress must be"),
}


@pytest.mark.parametrize(("values", "said"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes_are_named(values, said):
    assert said in template(values).stderr
