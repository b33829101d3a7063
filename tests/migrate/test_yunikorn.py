"""One cluster goes from YuniKorn to bayplan and back."""

from tests.frontends.yunikorn.test_cluster import pod
from tests.live.conftest import site_without_crds  # noqa: F401
from tests.migrate.test_kueue import findings, migrate
from tests.support import jobs
from tests.support.yunikorn import DOMAIN, config, leaf

DEPLOYMENT = "/apis/apps/v1/namespaces/yunikorn/deployments"
MAPS = "/api/v1/namespaces/yunikorn/configmaps"
HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def test_a_survey_changes_nothing_and_a_takeover_can_be_undone(site_without_crds):  # noqa: F811
    site, api = site_without_crds, site_without_crds.plane.api
    site.clear = lambda: None  # the cluster ends with the test
    assert "no Deployment yunikorn-scheduler" in migrate(site, "--from", "yunikorn", status=1)
    api("POST", "/api/v1/namespaces", {"metadata": {"name": "yunikorn"}})
    labels = {"app": "yunikorn"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    api("POST", DEPLOYMENT, {"metadata": {"name": "yunikorn-scheduler"}, "spec": spec})
    api("POST", HOOKS, {"metadata": {"name": "yunikorn-admission-controller-mutations"}})
    api("POST", MAPS, config(leaf("a", guaranteed=3, most=2)))
    runs, holder = pod("runs"), pod("holder")
    runs["spec"]["nodeName"] = "n1"
    holder["metadata"]["annotations"][f"{DOMAIN}placeholder"] = "true"
    site.create(jobs.nodes(1), runs, holder, pod("next"), pod("lost", "nowhere"))
    assert "root.a" in migrate(site, "--from", "yunikorn", "--apply", status=1)

    api("PUT", f"{MAPS}/yunikorn-configs", config(leaf("a", most=2)))
    found = findings(site, "--from", "yunikorn")
    assert "Pod next" in found["WouldAdmit"]
    assert "root.nowhere" in found["NeverStarts"]["Pod lost"]
    assert api("GET", f"{DEPLOYMENT}/yunikorn-scheduler")["spec"]["replicas"] == 2

    for _ in range(2):
        migrate(site, "--from", "yunikorn", "--apply")
    assert api("GET", f"{DEPLOYMENT}/yunikorn-scheduler")["spec"]["replicas"] == 0
    assert not api("GET", HOOKS)["items"]
    assert {each["metadata"]["name"] for each in site.all("Pod")} == {"runs", "next", "lost"}
    migrate(site, "--from", "yunikorn", "--revert")
    assert api("GET", f"{DEPLOYMENT}/yunikorn-scheduler")["spec"]["replicas"] == 2
