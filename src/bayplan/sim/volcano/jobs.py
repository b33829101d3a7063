"""Plays Volcano's job controller: it makes a Job's PodGroup, and then its pods, and obeys its policies."""

from collections import Counter, defaultdict
from collections.abc import Container
from functools import partial

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.frontends.volcano import keys
from bayplan.frontends.volcano.jobs import Task, VolcanoJob, read_job
from bayplan.frontends.volcano.pod_groups import Phase
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, at, controller_of, key_of, manifest, reference_to
from bayplan.objects.defaulting import Defaults
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import parse_go_duration, parse_time, timing_of
from bayplan.plugins.volumes.objects.catalog import CLAIM
from bayplan.sim.admission import admit_pod
from bayplan.sim.kubelets import is_live, is_running
from bayplan.sim.store import Store
from bayplan.sim.volcano.policies import ENDS, RESTARTS

_INDEX = f"{keys.DOMAIN}task-index"


class _Progress:
    def __init__(self) -> None:
        self.pods: defaultdict[str, dict[str, None]] = defaultdict(dict)  # the keys of each task's
        self.events: list[tuple[str, str, str]] = []  # that no policy has seen yet, each with its task and pod
        self.clocked = False  # the end of this run is on the agenda


class VolcanoJobs:
    def __init__(self, store: Store, defaults: Defaults, notes: list[str], real: Container[str]) -> None:
        self._store = store
        self._defaults = defaults
        self._notes = notes
        self._real = real
        self._progress: defaultdict[str, _Progress] = defaultdict(_Progress)
        store.listen(self._observe, keys.JOB, keys.POD_GROUP, kinds.POD)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        body = new or old or {}
        if kind is keys.JOB:
            if not old:
                if (end_at := timing_of(body["metadata"].get("annotations", {})).end_at) is not None:
                    key = key_of(body)
                    self._store.agenda.set(("end", kind, key), self._store.epoch + end_at, self._time_is_up, key)
                self._wake(key_of(body))
        elif (owner := controller_of(body)).get("apiVersion") == keys.JOB.api_version:
            key = key_of(body, owner.get("name", ""))
            if kind is kinds.POD:
                self._note_pod(key, old, new)
            elif at(new, "status", "phase") == Phase.UNKNOWN != at(old, "status", "phase"):
                self._progress[key].events.append(("Unknown", "", ""))
            self._wake(key)

    def _note_pod(self, key: str, old: Json | None, new: Json | None) -> None:
        progress, pod, task = self._progress[key], key_of(new or old or {}), annotation(new or old, keys.TASK)
        phase, event = at(new, "status", "phase"), ""
        if not new:
            event = "PodEvicted" if pod in progress.pods[task] else ""  # `_delete` has forgotten its own
            progress.pods[task].pop(pod, None)
        elif phase != at(old, "status", "phase"):
            progress.pods[task][pod] = None
            event = {"Failed": "PodFailed", "Succeeded": "TaskCompleted", "Pending": "PodPending"}.get(phase, "")
            if phase == "Running":
                self._store.agenda.cancel(("policy", key, pod))
        if event:
            progress.events.append((event, task, pod))

    def _wake(self, key: str) -> None:
        self._store.soon(self._sync, key)

    def _read(self, key: str) -> VolcanoJob | None:
        """None if it is over, or was never accepted."""
        body = self._store.objects[keys.JOB].get(key)
        job = read_job(msgspec.json.encode(body)) if body else None
        return job if job and job.phase not in keys.ENDED and not job.problem else None

    def _sync(self, key: str) -> None:
        store, progress = self._store, self._progress[key]
        if (job := self._read(key)) and not job.phase:
            job = self._accept(key, job)
        events, progress.events = progress.events, []
        if not job or any(self._obey(job, *event) for event in events):
            return
        if not (group := store.objects[keys.POD_GROUP].get(_group_key(job))):
            if job.metadata.uid not in self._real:
                store.create(keys.POD_GROUP, _pod_group(store.objects[keys.JOB][key], job))
        elif at(group, "status", "phase") not in (None, Phase.PENDING):
            for task in job.spec.tasks:
                if len(progress.pods[task.name]) < task.replicas and self._is_due(job, task):
                    self._make_pods(job, task)
            self._report(job)
        self._keep_time(job)

    def _accept(self, key: str, job: VolcanoJob) -> VolcanoJob | None:
        """The webhook names the scheduler, and the controller makes the claims that the Job describes."""
        store, meta = self._store, job.metadata
        if labels.QUEUE in meta.labels:
            self._notes.append(f"Job {key}: the label {labels.QUEUE} has no effect, since spec.queue names its queue")
        volumes = list(store.objects[keys.JOB][key]["spec"].get("volumes", ()))
        for index, volume in enumerate(job.spec.volumes):
            if not volume.volume_claim_name and volume.volume_claim:
                name = f"{meta.name}-pvc-{index}"
                store.create(CLAIM, manifest(CLAIM, name, meta.namespace, spec=volume.volume_claim))
                volumes[index] = volumes[index] | {"volumeClaimName": name}
        spec = {"schedulerName": job.spec.scheduler_name or keys.VOLCANO, "volumes": volumes or None}
        store.patch(keys.JOB, key, {"spec": spec, "status": {"state": {"phase": "Pending"}}})
        return self._read(key)

    # Pods

    def _pods(self, job: VolcanoJob, task: str | None = None) -> list[Json]:
        stored, known = self._store.objects[kinds.POD], self._progress[job.metadata.key].pods
        return [stored[pod] for name, pods in known.items() if task in (None, name) for pod in pods]

    def _phases(self, job: VolcanoJob, task: str | None = None) -> Counter[str]:
        return Counter(pod["status"]["phase"] for pod in self._pods(job, task))

    def _is_due(self, job: VolcanoJob, task: Task) -> bool:
        def is_ready(name: str) -> bool:
            phases, other = self._phases(job, name), next(each for each in job.spec.tasks if each.name == name)
            return phases["Running"] + phases["Succeeded"] >= other.minimum

        return task.depends_on.is_met(is_ready)

    def _make_pods(self, job: VolcanoJob, task: Task) -> None:
        store, meta, template = self._store, job.metadata, job.pod_template(task)
        own = {name: template["metadata"][name] for name in ("labels", "annotations")}
        own |= {"namespace": meta.namespace, "ownerReferences": [reference_to(store.objects[keys.JOB][meta.key])]}
        model = admit_pod(
            {"apiVersion": "v1", "kind": "Pod", "metadata": own, "spec": template["spec"]}, self._defaults
        )
        for index in range(task.replicas):
            marks = {"name": f"{meta.name}-{task.name}-{index}", "labels": {_INDEX: str(index)}}
            pod = merged(model, {"metadata": marks})
            if key_of(pod) not in store.objects[kinds.POD] and not store.submit_pod(pod, partial(self._wake, meta.key)):
                return

    def _delete(self, job: VolcanoJob, pods: list[Json]) -> None:
        """The PodGroup goes too, whichever pods do."""
        for pod in pods:
            del self._progress[job.metadata.key].pods[annotation(pod, keys.TASK)][key_of(pod)]
            self._store.agenda.cancel(("policy", job.metadata.key, key_of(pod)))
            self._store.delete(kinds.POD, key_of(pod))
        if _group_key(job) in self._store.objects[keys.POD_GROUP]:
            self._store.delete(keys.POD_GROUP, _group_key(job))

    # Policies

    def _obey(self, job: VolcanoJob, event: str, task_name: str, pod: str) -> bool:
        """Whether a policy has acted, which makes the Job's other events stale."""
        task = next((each for each in job.spec.tasks if each.name == task_name), Task())
        if event == "TaskCompleted" and self._phases(job, task_name)["Succeeded"] < task.replicas:
            return False
        key = job.metadata.key
        for policy in (*task.policies, *job.spec.policies):
            if policy.all_events & {event, "*"} and (policy.timeout or event != "PodPending"):
                if not (delay := parse_go_duration(policy.timeout or "0")):
                    return self._act(key, policy.action, task_name, pod)
                if not is_running(self._store.objects[kinds.POD].get(pod)):
                    moment = self._store.now + delay
                    self._store.agenda.set(("policy", key, pod), moment, self._act, key, policy.action, task_name, pod)
                break
        return False

    def _act(self, key: str, action: str, task: str, pod: str) -> bool:
        if not (job := self._read(key)) or action not in (*ENDS, *RESTARTS):
            return False
        retries = (at(self._store.objects[keys.JOB][key], "status", "retryCount") or 0) + 1
        if action in ENDS:
            self._end(job, ENDS[action])
        elif retries >= job.spec.max_retry:
            self._notes.append(f"Job {key} has failed: its policies used up its maxRetry of {job.spec.max_retry}")
            self._end(job, "Failed")
        else:
            pods = self._pods(job, None if action == "RestartJob" else task)
            self._delete(job, [each for each in pods if action != "RestartPod" or key_of(each) == pod])
            self._store.patch(keys.JOB, key, {"status": {"retryCount": retries, "state": {"phase": "Pending"}}})
            self._keep_time(job)
            self._wake(key)
        return True

    # Its phase, and its end

    def _report(self, job: VolcanoJob) -> None:
        spec, phases = job.spec, self._phases(job)
        succeeded, over = phases["Succeeded"], phases["Succeeded"] + phases["Failed"]
        if spec.min_success and succeeded >= spec.min_success:
            self._end(job, "Completed")
        elif over and over == sum(task.replicas for task in spec.tasks):
            counted = spec.tasks if spec.min_available >= sum(task.minimum for task in spec.tasks) else ()
            short = any(self._phases(job, task.name)["Succeeded"] < task.minimum for task in counted)
            self._end(job, "Failed" if short or spec.min_success or succeeded < spec.min_available else "Completed")
        else:
            self._set_phase(job, "Running" if phases["Running"] + over >= spec.min_available else "Pending")

    def _set_phase(self, job: VolcanoJob, phase: str) -> None:
        old, phases = self._store.objects[keys.JOB][job.metadata.key]["status"], self._phases(job)
        counts = {name.lower(): phases[name] or None for name in ("Pending", "Running", "Succeeded", "Failed")}
        if merged(old, status := counts | {"state": {"phase": phase}}) != old:
            self._store.patch(keys.JOB, job.metadata.key, {"status": status})

    def _keep_time(self, job: VolcanoJob) -> None:
        """A Job's own run time counts from its first pod's start, and anew once all its pods have been deleted."""
        key, now = job.metadata.key, self._store.now
        progress, started = self._progress[key], [pod for pod in self._pods(job) if pod["status"]["phase"] != "Pending"]
        if not started:
            progress.clocked = False
            self._store.agenda.cancel(("run", keys.JOB, key))
        elif not progress.clocked:
            progress.clocked = True
            starts = filter(None, (pod["status"].get("startTime") for pod in started))
            if (run_for := timing_of(job.metadata.annotations).run_for) is not None:
                end = min(map(parse_time, starts), default=now) + run_for
                self._store.agenda.set(("run", keys.JOB, key), end, self._time_is_up, key)

    def _time_is_up(self, key: str) -> None:
        if job := self._read(key):
            running = list(filter(is_running, self._pods(job)))
            for pod in running:
                self._store.patch(kinds.POD, key_of(pod), {"status": {"phase": "Succeeded"}})
            self._end(job, "Completed" if running else "Terminated")

    def _end(self, job: VolcanoJob, phase: str) -> None:
        for step in ("run", "end"):
            self._store.agenda.cancel((step, keys.JOB, job.metadata.key))
        self._delete(job, list(filter(is_live, self._pods(job))))
        self._set_phase(job, phase)


def _group_key(job: VolcanoJob) -> str:
    return f"{job.metadata.namespace}/{job.group_name}"


def _pod_group(body: Json, job: VolcanoJob) -> Json:
    """Without `minResources`, which the scheduler does not read where it has the Job."""
    spec = {
        "queue": job.spec.queue,
        "minMember": job.spec.min_available,
        "minTaskMember": {task.name: task.minimum for task in job.spec.tasks},
        "priorityClassName": job.spec.priority_class_name or None,
    }
    group = manifest(keys.POD_GROUP, job.group_name, job.metadata.namespace)
    made: Json = merged(group, {"metadata": {"ownerReferences": [reference_to(body)]}, "spec": spec})
    return made
