"""What Cluster Autoscaler and Karpenter keep in a cluster."""


def status(scale_up="NoActivity"):
    text = f"autoscalerStatus: Running\nclusterWide:\n  scaleUp:\n    status: {scale_up}\n"
    meta = {"name": "cluster-autoscaler-status", "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"status": text}}


def node_pool(name="general", labels=None, requirements=(), **spec):
    template = {"metadata": {"labels": labels or {}}, "spec": {"requirements": list(requirements)}}
    spec = {"template": template, **spec}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}


def answer(pod, reason="NotTriggerScaleUp", source="cluster-autoscaler", message="max node group size reached"):
    about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{about['name']}.{reason.lower()}", "namespace": about["namespace"]},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
        "reason": reason,
        "message": message,
        "source": {"component": source},
    }


def unschedulable(pods):
    """Those that both autoscalers add nodes for."""
    return [
        pod
        for pod in pods
        if not pod["spec"].get("nodeName")
        and any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))
    ]
