"""A thread that plays every node's kubelet on a control plane.

with Kubelets(plane) as kubelets:
    ...  # bound pods become Running and Ready, and deleted ones go away
    kubelets.finish("default", "train-0", "Failed")
"""

import http.client
import threading
import time

from bayplan.live.clock import now
from bayplan.sandbox.pods import in_phase
from tests.support.controlplane import ApiError, ControlPlane, wait_until

_ENDED = ("Succeeded", "Failed")


class Kubelets:
    def __init__(self, plane: ControlPlane, termination_delay: float = 0.0) -> None:
        self.termination_delay = termination_delay  # seconds that a deleted pod takes to stop
        self.down: set[str] = set()  # nodes whose kubelet does nothing
        self.admits = lambda pod: True  # whether a bound pod may start now
        self._plane = plane
        self._holding = False
        self._terminating_since: dict[str, float] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kubelets", daemon=True)
        self._failure: Exception | None = None

    def __enter__(self) -> "Kubelets":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def hold(self) -> None:
        """Keep deleted pods terminating until `release`."""
        self._holding = True

    def release(self) -> None:
        self._holding = False

    def finish(self, namespace: str, name: str, phase: str = "Succeeded") -> None:
        """End a pod, once it is bound."""

        def finished():
            pod = self._plane.api("GET", f"/api/v1/namespaces/{namespace}/pods/{name}")
            return pod["spec"].get("nodeName") and self._report(pod, phase)

        wait_until(finished, f"pod {namespace}/{name} to be bound, so that it can finish")

    def _run(self) -> None:
        while not self._stopping.wait(0.1):
            try:
                for pod in self._plane.api("GET", "/api/v1/pods?fieldSelector=spec.nodeName!%3D")["items"]:
                    if pod["spec"]["nodeName"] not in self.down:
                        self._sync(pod)
            except (OSError, http.client.HTTPException):
                continue  # the API server is restarting
            except Exception as error:
                if not (isinstance(error, ApiError) and (error.status == 429 or error.status >= 500)):
                    self._failure = error
                    return

    def _sync(self, pod: dict) -> None:
        meta, phase = pod["metadata"], pod["status"]["phase"]
        if "deletionTimestamp" not in meta:
            if phase == "Pending" and self.admits(pod):
                self._report(pod, "Running")
            return
        since = self._terminating_since.setdefault(meta["uid"], time.monotonic())
        if self._holding or time.monotonic() - since < self.termination_delay:
            return
        # A kubelet gives a pod its last phase before it removes it.
        if (phase in _ENDED or self._report(pod, "Failed")) and meta.get("deletionGracePeriodSeconds"):
            self._write("DELETE", pod, "", {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})

    def _report(self, pod: dict, phase: str) -> bool:
        status = in_phase(pod, phase, now())
        unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        return self._write("PATCH", pod, "/status", {"metadata": unchanged, "status": status})

    def _write(self, method: str, pod: dict, subresource: str, body: dict) -> bool:
        """False if the pod changed or went away since it was read."""
        meta = pod["metadata"]
        try:
            self._plane.api(method, f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}{subresource}", body)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True
