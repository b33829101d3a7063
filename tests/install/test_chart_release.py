"""A release of the chart is installed, upgraded and uninstalled on a real API server."""

import json

from bayplan.install.helm import CHART
from bayplan.objects import kinds
from tests.support import jobs
from tests.support.controlplane import ControlPlane, wait_until
from tests.support.helm import helm

HOME = "batch"


def test_an_upgrade_changes_the_install_and_no_queue_is_ever_lost():
    def run(*arguments, values=None):
        done = helm(*arguments, f"--kubeconfig={plane.kubeconfig}", f"--namespace={HOME}", stdin=json.dumps(values))
        assert done.returncode == 0, done.stderr

    def get(what):
        return json.loads(plane.kubectl("get", what, f"--namespace={HOME}", "-o=json"))

    with ControlPlane() as plane:
        run("install", "bayplan", CHART, "--create-namespace")
        wait_until(lambda: "resourceflavors" in plane.kubectl("api-resources", f"--api-group={kinds.KUEUE_GROUP}"))
        plane.api("POST", kinds.RESOURCE_FLAVOR.path(), jobs.flavor())
        # As the running scheduler does. An upgrade must not take it away.
        trusted = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "b3Vycw=="}]
        plane.api("PATCH", kinds.MUTATING.path(name="bayplan"), trusted, "application/json-patch+json")
        before = get("deployment/bayplan")["spec"]["template"]

        values = {
            "settings": {"placement": "Spread"},
            "commonLabels": {"team": "platform"},
            "agent": {"enabled": False},
            "ingress": {"enabled": True, "host": "queues.example.com"},
        }
        run("upgrade", "bayplan", CHART, "--values=-", values=values)
        assert "placement: Spread" in get("configmap/bayplan")["data"]["config.yaml"]
        assert (
            get("deployment/bayplan")["spec"]["template"]["metadata"]["annotations"]
            != before["metadata"]["annotations"]
        )
        assert get("ingress/bayplan-dashboard")["metadata"]["labels"]["team"] == "platform"
        assert not get("daemonsets")["items"]
        assert get("mutatingwebhookconfiguration/bayplan")["webhooks"][0]["clientConfig"]["caBundle"] == "b3Vycw=="

        run("uninstall", "bayplan")
        assert not get("deployments,mutatingwebhookconfigurations")["items"]
        assert plane.api("GET", kinds.RESOURCE_FLAVOR.path())["items"]
        assert "aggregationRule" in get("clusterrole/kueue-batch-user-role")
