"""The stand-ins that other tests rely on do what they say."""

from tests.support.controlplane import wait_until
from tests.support.kubelets import Kubelets
from tests.support.proxy import Proxy

PODS = "/api/v1/namespaces/default/pods"


def test_kubelets_start_finish_and_remove_pods(control_plane):
    def phases():
        pods = control_plane.api("GET", f"{PODS}?labelSelector=played")["items"]
        return {pod["metadata"]["name"]: pod["status"]["phase"] for pod in pods}

    with Kubelets(control_plane) as kubelets:
        for name in ("done", "deleted"):
            spec = {"nodeName": "n1", "containers": [{"name": "main", "image": "job"}]}
            control_plane.api("POST", PODS, {"metadata": {"name": name, "labels": {"played": ""}}, "spec": spec})
        wait_until(lambda: phases() == {"done": "Running", "deleted": "Running"})
        kubelets.hold()
        control_plane.api("DELETE", f"{PODS}/deleted")
        kubelets.finish("default", "done")
        assert phases() == {"done": "Succeeded", "deleted": "Running"}
        kubelets.release()
        control_plane.api("DELETE", f"{PODS}/done")
        wait_until(lambda: not phases())


def test_kubectl_works_through_the_proxy_and_its_writes_are_recorded(control_plane):
    with Proxy(control_plane) as proxy:
        through = f"--kubeconfig={proxy.kubeconfig}"
        proxy.answer(429, when=lambda request: request.is_write, retry_after=0)
        control_plane.kubectl(through, "create", "configmap", "proxied")
        control_plane.kubectl(through, "delete", "configmap", "proxied")
    assert [(write.method, write.status) for write in proxy.writes] == [("POST", None), ("POST", 201), ("DELETE", 200)]
