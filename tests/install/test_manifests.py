"""What `bayplan manifests` prints."""

import json

import pytest
from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.configuration import settings_from
from bayplan.install.parts import API_EXTENSIONS, INSTALLED, PROCESSES, SUPPORTING_KINDS
from bayplan.objects.documents import parse_documents
from bayplan.objects.errors import InputError
from tests.support.jobs import kueue_configuration, settings

EVERYTHING = (
    kueue_configuration(
        internalCertManagement={"enable": False},
        manageJobsWithoutQueueName=True,
        managedJobsNamespaceSelector={"matchLabels": {"batch": "yes"}},
        resources={"excludeResourcePrefixes": ["{{ .Chart.Name }}"]},
    ),
    settings(schedulerNames=["bayplan", "yunikorn"], yunikornAddress=":9080"),
)


def objects_in(text):
    bodies = (each.body for each in parse_documents(text.encode(), "output"))
    return {(body["kind"], body["metadata"].get("namespace"), body["metadata"]["name"]): body for body in bodies}


def manifests(*arguments, configuration=(), folder=None):
    if configuration:
        (folder / "given.yaml").write_text("\n---\n".join(map(json.dumps, configuration)))
        arguments = (*arguments, "--config", folder / "given.yaml")
    result = CliRunner().invoke(app, ["manifests", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_removal_knows_every_kind_that_is_installed(tmp_path):
    printed = objects_in(manifests("--visibility", configuration=EVERYTHING, folder=tmp_path))
    marked = {key for key, body in printed.items() if INSTALLED in body["metadata"].get("labels", {})}
    assert {key[0] for key in marked} == {kind.name for kind in (*PROCESSES, *API_EXTENSIONS, *SUPPORTING_KINDS)}
    for kind, _, name in printed.keys() - marked:
        assert kind in ("CustomResourceDefinition", "Namespace") or (kind, name[:6]) == ("ClusterRole", "kueue-")


def test_replacing_kueue_leaves_out_its_crds_and_roles_and_nothing_else():
    everything, printed = objects_in(manifests()), objects_in(manifests("--replace-kueue"))
    assert printed.items() <= everything.items()
    left_out = {name for _, _, name in everything.keys() - printed.keys()}
    assert {name for name in left_out if not name.endswith(".kueue.x-k8s.io")} == {
        "kueue-batch-admin-role",
        "kueue-batch-user-role",
    }
    assert not [name for _, _, name in printed if name.endswith(".kueue.x-k8s.io")]
    assert ("CustomResourceDefinition", None, "reservations.bayplan.dev") in printed


def test_a_new_configuration_replaces_the_pods_and_keeps_kueues_lease(tmp_path):
    def template_and_settings(**fields):
        printed = objects_in(manifests("-n", "batch", configuration=[kueue_configuration(**fields)], folder=tmp_path))
        text = printed["ConfigMap", "batch", "bayplan"]["data"]["config.yaml"]
        found, _ = settings_from(parse_documents(text.encode(), "config"))
        return printed["Deployment", "batch", "bayplan"]["spec"]["template"], found

    (before, usual), (after, moved) = template_and_settings(), template_and_settings(namespace="queues")
    assert before != after
    assert (usual.namespace, usual.election.namespace) == ("batch", "kueue-system")
    assert (moved.namespace, moved.election.namespace) == ("batch", "queues")


def test_the_agents_container_with_the_token_has_nothing_of_the_node():
    spec = objects_in(manifests())["DaemonSet", "bayplan-system", "bayplan-agent"]["spec"]["template"]["spec"]
    volumes = {volume.pop("name"): volume for volume in spec["volumes"]}
    reporter, reader = (
        [mount | volumes[mount["name"]] for mount in container["volumeMounts"]] for container in spec["containers"]
    )
    assert spec["automountServiceAccountToken"] is False
    assert not spec.keys() & {"hostPID", "hostIPC", "hostNetwork", "shareProcessNamespace", "initContainers"}
    assert [("emptyDir" in each, "projected" in each, each["readOnly"]) for each in reporter] == [
        (True, False, True),
        (False, True, True),
    ]
    assert all("emptyDir" in each or ("hostPath" in each and each["readOnly"]) for each in reader)
    above_volumes = [each for each in reader if each.get("hostPath", {}).get("path", "").startswith("/var/lib")]
    assert {each["mountPropagation"] for each in above_volumes} == {"HostToContainer"}


def test_an_external_install_runs_nothing_and_calls_nothing():
    kinds = {key[0] for key in objects_in(manifests("--external"))}
    assert {"ServiceAccount", "ValidatingAdmissionPolicy"} <= kinds
    assert not kinds & {kind.name for kind in (*PROCESSES, *API_EXTENSIONS)}


MISTAKES = {
    "an image with a space": (["--image", "a b"], {}, "--image: 'a b'"),
    "a namespace in capitals": (["-n", "Batch"], {}, "--namespace: 'Batch'"),
    "a relative path": (["--kubelet-dir", "kubelet"], {}, "--kubelet-dir: 'kubelet'"),
    "an image for no pod": (["--external", "--image", "a"], {}, "do not go with"),
    "a chart over other files": (["--chart", "/"], {}, "is not empty"),
    "beside Kueue and in its place": (["--replace-kueue", "--beside-kueue"], {}, "does not go with --beside-kueue"),
    "a chart in Kueue's place": (["--replace-kueue", "--chart", "/"], {}, "crds=false"),
    "two leaders": ([], {"leaderElection": {"leaderElect": False}}, "leaderElect: must be true"),
    "webhooks on loopback": ([], {"webhook": {"host": "127.0.0.1"}}, "webhook.host: a pod cannot be reached"),
    "one port twice": ([], {"metrics": {"bindAddress": ":9443"}}, "webhooks and metrics listeners both have port"),
}


@pytest.mark.parametrize(("arguments", "fields", "said"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes_are_named(arguments, fields, said, tmp_path):
    with pytest.raises(InputError, match=said):
        manifests(*arguments, configuration=[kueue_configuration(**fields)], folder=tmp_path)
