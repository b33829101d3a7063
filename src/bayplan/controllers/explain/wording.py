"""Refusals, their remedies and forecasts, as the sentences that users read."""

from collections.abc import Sequence

from bayplan.controllers.explain.smaller_gangs import some_at_a_time
from bayplan.frontends.kueue.racks import wording as racks
from bayplan.jobs.hold import HOLD
from bayplan.model.clock import SECOND, Millis
from bayplan.model.refusals import EMPTY_POOL, ESTIMATED, Code, Refusal
from bayplan.model.workload import Cause, Workload
from bayplan.objects.pod_admission import wording as pod_admission
from bayplan.objects.times import LAST_TIME, spell_duration, spell_time
from bayplan.objects.words import amount_of, gang_digest, listed, nodes, pods, quantity, roughly
from bayplan.plugins.registry import PLUGINS
from bayplan.scheduler.view import Forecast

_OF_PLUGINS = {code: wording for plugin in PLUGINS for code, wording in plugin.wording.items()}
_LONGEST_SUMMARY = 900  # an Event's message is cut at 1,024 bytes
_NODE_TROUBLE = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


def sentence(refusal: Refusal) -> str:
    text = refusal.recorded or _core(refusal)
    if refusal.after:
        text = f"with {pods(refusal.after)} placed, {text}"
    return f"flavor {refusal.flavor}: {text}" if refusal.flavor else text


def _core(r: Refusal) -> str:
    needed, available = r.amounts
    needs, has = amount_of(r.subject, needed), quantity(r.subject, max(0, available))
    match r.code:
        case Code.INVALID:
            return r.subject
        case Code.INACTIVE:
            return f"its Workload is deactivated{r.subject and f' ({r.subject})'}"
        case Code.GATED:
            return f"it is gated by {r.subject}"
        case Code.JOB_HELD:
            return f"{r.subject} is held by the annotation {HOLD}"
        case Code.OTHER_SCHEDULER:
            return f"its pods name the scheduler {r.subject}, so {r.where} could not bind them"
        case Code.MISSING:
            return f"{r.subject} does not exist"
        case Code.QUEUE_INACTIVE:
            return f"{r.where} is inactive: {r.subject}"
        case Code.NAMESPACE:
            return f"the namespaceSelector of ClusterQueue {r.where} does not select the namespace {r.subject}"
        case Code.MAX_TIME:
            most = spell_duration(r.available)
            return f"its time limit is {spell_duration(r.needed)}; ClusterQueue {r.where} allows at most {most}"
        case Code.BEHIND:
            return f"{r.subject} is ahead of it in the StrictFIFO queue {r.where}, and cannot start yet"
        case Code.STARTING:
            return f"admission waits for the pods of {r.count} admitted before it to be ready, such as {r.subject}"
        case Code.BACKOFF:
            tries = f" on {r.count} {'try' if r.count == 1 else 'tries'}" if r.count else ""  # a Retry is not counted
            return f"it could not start{tries}, and backs off until {r.subject}{r.where and f' ({r.where})'}"
        case Code.WRITE_REFUSED:
            return f"the API server refused a write: {r.subject}"
        case Code.SET_ASIDE:
            return f"it is set aside after a fault in bayplan while {r.cause} ({r.subject}), and will be tried again"
        case Code.NOT_ADMITTED:
            return f"its job {r.subject} is not admitted"
        case Code.GANG_INCOMPLETE:
            return f"{r.subject} starts whole, and {r.available} of its {pods(r.needed)} can be bound so far"
        case Code.MIN_RESOURCES:
            free = " free" * r.preemptible
            return f"its PodGroup's minResources ask for {needs}; all nodes together have {has}{free}"
        case Code.NO_ALLOCATION:
            return f"{r.subject} is admitted for {pods(r.needed)}, has nodes for {r.available}, and none is spare"
        case Code.NOT_COVERED:
            return f"needs {needs}, and ClusterQueue {r.where} has no quota for {r.subject}"
        case Code.FLAVOR_TAINT:
            return f"it does not tolerate the flavor's taint {r.subject}"
        case Code.FLAVOR_SELECTOR:
            return f"its node selector or affinity rules out the flavor's labels {r.subject}"
        case Code.FLAVOR_CONFLICT:
            return f"no node can be of flavor {r.where} too, as they differ on the label {r.subject}"
        case Code.QUOTA:
            return f"needs {needs} of quota; ClusterQueue {r.where} has {has} free"
        case Code.QUOTA_LIMIT:
            return f"needs {needs} of quota; ClusterQueue {r.where} can get {has} at most"
        case Code.MAXIMUM if r.preemptible:
            return f"needs {needs}; queue {r.where} has {has} left under its maximum"
        case Code.MAXIMUM:
            return f"needs {needs}; the maximum of queue {r.where} is {has}"
        case Code.CAP if r.preemptible:
            return f"needs {needs}; {r.cause} has {has} left under the limit in queue {r.where}"
        case Code.CAP:
            return f"needs {needs}; the limit for {r.cause} in queue {r.where} is {has}"
        case Code.APPLICATIONS:
            who = f"{r.cause} in queue {r.where}" if r.cause else f"queue {r.where}"
            return f"{who} runs {r.needed:,} of at most {r.available:,} applications"
        case Code.REJECTED:
            return f"its application {r.subject} is rejected: {r.where}"
        case Code.TIMED_OUT:
            within = spell_duration(r.needed)
            return f"its application {r.subject} has failed: its Hard gang did not fit within {within}"
        case Code.PREEMPTING:
            return f"capacity is kept for it until its victims have stopped ({r.count} left: {r.subject})"
        case Code.PREEMPTION_GATED:
            victims = f"{r.count:,} {'job' if r.count == 1 else 'jobs'}"
            return f"it could start by preempting {victims}, but its preemption gate {r.subject} is closed"
        case Code.HELD:
            ours = "has no time limit" if r.needed < 0 else f"may run for {spell_duration(r.needed)}"
            if r.cause == ESTIMATED:
                ours += ", and is estimated to run for longer" * (r.needed < 0)
                start = f"is estimated to start in {roughly(r.available)}"
                return f"capacity is reserved for {r.subject}, which {start}; this one {ours}"
            return f"capacity is reserved for {r.subject}, which starts within {roughly(r.available)}; this one {ours}"
        case Code.BOOKED:
            purpose = f"queue {r.where}" if r.where else "maintenance"
            text = f"{nodes(r.count, 'is', 'are')} reserved for {purpose} by Reservation {r.subject}"
            if not r.available:
                return f"{text}, until {r.cause}"
            ours = "has no time limit" if r.needed < 0 else f"may run for {spell_duration(r.needed)}"
            return f"{text}, which starts in {roughly(r.available)} and ends at {r.cause}; this one {ours}"
        case Code.FRAGMENTED:
            return f"free capacity is scattered; it would fit if {r.count} more could be moved, such as {r.subject}"
        case Code.NO_QUEUE:
            return "it has no queue, so its priority cannot evict work that is within its queue's nominal quota"
        case Code.NO_NODES:
            return "the cluster has 0 nodes"
        case Code.CORDONED:
            return nodes(r.count, "is cordoned", "are cordoned")
        case Code.TAINT:
            return f"{nodes(r.count, 'has', 'have')} the taint {r.subject}"
        case Code.NODE_SELECTOR if r.cause == EMPTY_POOL:
            fixed = "" if r.moot else ", and no autoscaler is expected to add one"
            return f"0 nodes have the flavor's labels {r.subject}{fixed}"
        case Code.NODE_SELECTOR:
            return f"{nodes(r.count, 'does', 'do')} not match {r.subject}"
        case Code.RESOURCES:
            return f"needs {needs} on one node; the most free is {has}, on {r.where}"
        case Code.NODE_SIZE if r.available <= 0:
            return f"needs {needs} on one node; {nodes(r.count, 'has', 'have')} no {r.subject}"
        case Code.NODE_SIZE:
            return f"needs {needs} on one node; {nodes(r.count, 'is', 'are')} too small, with {has} at most ({r.where})"
        case Code.HOST_PORT:
            return f"{nodes(r.count, 'has', 'have')} the host port {r.subject} in use"
        case Code.POD_AFFINITY:
            return f"{nodes(r.count, 'shares', 'share')} no {r.subject} with a pod that its affinity needs"
        case Code.POD_ANTI_AFFINITY:
            return f"{nodes(r.count, 'shares', 'share')} a {r.subject} with a pod that anti-affinity keeps apart"
        case Code.SPREAD:
            return f"{nodes(r.count, 'lacks', 'lack')} the label {r.subject} or would skew its spread past {r.needed}"
        case Code.RESOURCE_QUOTA | Code.LIMIT_RANGE:
            return pod_admission.sentence(r)
        case Code.TOPOLOGY | Code.FLAVOR_TOPOLOGY:
            return racks.sentence(r)
        case Code.EXCLUSIVE:
            domains = f"{r.needed:,} domain{'s' * (r.needed != 1)} of {r.subject} to itself"
            return f"needs {domains}, each with capacity for {pods(r.count)}; {r.available:,} would do"
        case Code.GANG:
            of_set = r.subject and f" of {r.subject}"
            return f"needs nodes for {pods(r.needed)}{of_set} at once; {r.available} would fit"
        case Code.NOT_GROWING:
            return f"it counts as a fixed pool until {spell_time(r.available // SECOND * SECOND)}: {r.subject}"
        case Code.SEARCH_LIMIT:
            sought = f"the search for {r.subject} for its {pods(r.needed)} reached its limit"
            return f"{sought}, so it is unsure whether it {'fits now' if r.preemptible else 'could ever fit'}"
        case _:
            return _OF_PLUGINS[r.code].sentence(r)


def remedy(r: Refusal, kind: str = "") -> str | None:
    """What would lift this refusal, for a job of that kind."""
    if r.moot:
        return None
    needed, available = r.amounts
    more = amount_of(r.subject, needed - max(0, available))
    match r.code:
        case Code.INACTIVE:
            return "set spec.active to true on its Workload"
        case Code.SET_ASIDE:
            return "report the fault, whose traceback is in the log of bayplan run"
        case Code.GATED:
            return "have whoever set the gate remove it"
        case Code.PREEMPTION_GATED:
            return "wait for the gate's controller to open it; MultiKueue lets one worker preempt at a time"
        case Code.JOB_HELD:
            return f"run bayplan release {r.subject} -n {r.where}"
        case Code.OTHER_SCHEDULER:
            return f"submit it with schedulerName: {r.where or 'bayplan'}"
        case Code.MISSING:
            return f"create {r.subject}"
        case Code.QUEUE_INACTIVE:
            return f"make {r.where} active, or use another queue"
        case Code.NAMESPACE:
            return f"widen that namespaceSelector ({{}} selects all), or label the namespace {r.subject}"
        case Code.MAX_TIME:
            return f"give it a time limit of {spell_duration(r.available)} or less, or use another queue"
        case Code.BEHIND:
            return f"wait for {r.subject} to start, delete it, or give this one a higher priority"
        case Code.GANG_INCOMPLETE:
            return f"create another {pods(r.needed - r.available)} for it, or release any that are gated or held"
        case Code.MIN_RESOURCES:
            return f"{'free' if r.preemptible else 'add nodes with'} another {more}, or lower minResources"
        case Code.NOT_COVERED:
            return f"add {r.subject} to a resource group of ClusterQueue {r.where}"
        case Code.TAINT if r.subject.startswith(_NODE_TROUBLE):
            return f"repair the node, which Kubernetes has tainted with {r.subject}"
        case Code.TAINT:
            return f"tolerate {r.subject}, or take that taint off the nodes"
        case Code.NODE_SELECTOR if r.cause == EMPTY_POOL:
            marked = f'annotate ResourceFlavor {r.flavor} with bayplan.dev/autoscaled: "true"'
            return f"add or label nodes with {r.subject}; if an autoscaler can add them, {marked}"
        case Code.FLAVOR_TAINT:
            return f"tolerate {r.subject}"
        case Code.FLAVOR_SELECTOR | Code.NODE_SELECTOR:
            return "loosen its node selector or affinity"
        case Code.QUOTA:
            return f"free or add quota for {more} in flavor {r.flavor}"
        case Code.QUOTA_LIMIT:
            return f"let ClusterQueue {r.where} have or borrow another {more} of flavor {r.flavor}, or ask for less"
        case Code.MAXIMUM:
            return f"{'free' if r.preemptible else 'allow'} another {more} in queue {r.where}"
        case Code.CAP:
            return f"{'free' if r.preemptible else 'allow'} another {more} for {r.cause} in queue {r.where}"
        case Code.APPLICATIONS:
            return f"end one of them, or raise maxapplications in queue {r.where}"
        case Code.REJECTED:
            return "change the configuration, or submit it anew"
        case Code.TIMED_OUT:
            return "delete the application's pods, and submit it anew"
        case Code.HELD:
            return f"give it a time limit of {spell_duration(r.available)} or less"
        case Code.BOOKED if r.available >= SECOND:
            return f"give it a time limit of {spell_duration(r.available // SECOND * SECOND)} or less"
        case Code.BOOKED:
            return f"wait until {r.cause}, or have an admin change Reservation {r.subject}"
        case Code.FRAGMENTED:
            return f'have {r.subject} annotated with bayplan.dev/movable: "true"'
        case Code.NO_QUEUE:
            return f"submit it to a queue, or list {r.subject} under preemption.trustedNamespaces in the settings"
        case Code.NO_NODES:
            return "add a node"
        case Code.CORDONED:
            return "uncordon a node"
        case Code.RESOURCES if r.preemptible and not r.after:
            return f"free another {more} on {r.where}"
        case Code.NODE_SIZE if r.available <= 0:
            return f"add a node that has {r.subject}, or do not ask for it"
        case Code.NODE_SIZE:
            return f"add a node with {amount_of(r.subject, r.needed)}, or ask for less per pod"
        case Code.HOST_PORT if not r.preemptible:
            return f"drop the host port {r.subject}, which allows one of its pods on a node"
        case Code.HOST_PORT:
            return f"end a pod that uses the host port {r.subject}, or use another port"
        case Code.POD_AFFINITY:
            return "start a pod that its affinity selects"
        case Code.POD_ANTI_AFFINITY if not r.preemptible:
            return f"make its anti-affinity a preferred one, or add a node with a new {r.subject}"
        case Code.POD_ANTI_AFFINITY:
            return f"end a pod that it must keep apart from, or add a node with a new {r.subject}"
        case Code.SPREAD if not r.preemptible:
            return f"label the nodes with {r.subject}, or spread it by another label"
        case Code.SPREAD:
            return f"raise maxSkew, or free capacity in the {r.subject} that has the fewest of its pods"
        case Code.EXCLUSIVE if r.preemptible:
            return f"free capacity for {pods(r.count)} in a {r.subject} that no other exclusive job is in"
        case Code.EXCLUSIVE:
            return f"add a {r.subject} with capacity for {pods(r.count)}, run fewer replicas, or let them share one"
        case Code.GANG if r.preemptible:
            return f"free capacity for another {pods(r.needed - r.available)}"
        case Code.GANG:
            fewer = some_at_a_time(r, kind) if r.count else "run fewer"
            return f"add nodes for another {pods(r.needed - r.available)}, or {fewer}"
        case Code.NOT_GROWING:
            return f"have the autoscaler allow more nodes of flavor {r.flavor} that suit its pods, or add them yourself"
        case Code.SEARCH_LIMIT if not r.preemptible:
            return "add nodes, or give it fewer pods or fewer sorts of pod"
        case Code.RESOURCE_QUOTA | Code.LIMIT_RANGE:
            return pod_admission.remedy(r)
        case Code.TOPOLOGY | Code.FLAVOR_TOPOLOGY:
            return racks.remedy(r)
        case _:
            return _OF_PLUGINS[r.code].remedy(r) if r.code in _OF_PLUGINS else None


def evicted_for(preemptor: Workload, cause: Cause, who: str) -> str:
    """What a pod is told. `who` describes the preemptor as far as the pod's namespace may know it."""
    if preemptor.local_queue is not None and cause is Cause.POD_PRIORITY:
        return f"preempted for {who}, whose pods' priority is {preemptor.pod_priority}"
    if not preemptor.application:
        return f"preempted for {who}, whose priority is {preemptor.priority}"
    gang = "" if preemptor.single or preemptor.name in who else f" (gang {gang_digest(preemptor.name)})"
    if cause is Cause.OWN_QUEUE:
        return f"preempted for {who}{gang}, whose priority is {preemptor.pod_priority}"
    return f"preempted for {who}{gang}, as queue {preemptor.local_queue} is under its guarantee"


def summary(refusals: Sequence[Refusal], outlook: str = "", kind: str = "") -> str:
    """For a condition or an Event. It starts with the first refusal's code, which `code_of` finds again."""
    text = f"{refusals[0].code}: {'; '.join(map(sentence, refusals))}"
    # Under Kueue such a job would have run, so its user is told how to have it run here.
    fewer = some_at_a_time(first, kind) if (first := refusals[0]).code is Code.GANG and first.count else ""
    advice = f". To run it on these nodes, {fewer}" if fewer else ""
    if len(text) + len(advice) > _LONGEST_SUMMARY:
        text = text[: _LONGEST_SUMMARY - len(advice) - 3] + "..."
    text += advice
    return f"{text}. {outlook}" if outlook else text


def code_of(message: str) -> str:
    return message.partition(":")[0]


def has_outlook(message: str) -> bool:
    """Whether a summary has a forecast in it."""
    return any(f". {words}" in message for words in ("It can ", "It should start ", "Its start is "))


def outlook(forecast: Forecast, now: Millis) -> str:
    """For a status, which may be read much later, so it names a date."""
    when = _dated(forecast.start or 0, "at about")
    if forecast.range:
        earliest, latest = forecast.range
        first = "now" if earliest < now + SECOND else _dated(earliest, "").strip()
        when += f" (between {first} and {_dated(latest, '').strip()})"
    return _outlook(forecast, now, when)


def outlook_from_now(forecast: Forecast, now: Millis, *, dated: bool) -> str:
    start = forecast.start or now
    date = f" ({_dated(start, 'at')})" if dated else ""
    when = f"in about {roughly(max(SECOND, start - now))}{date}"
    if forecast.range:
        first, last = ("now" if each < now + SECOND else roughly(each - now) for each in forecast.range)
        when += f", between {first} and {last} from now"
    return _outlook(forecast, now, when)


def _dated(moment: Millis, at: str) -> str:
    return "after the year 9999" if moment > LAST_TIME else f"{at} {spell_time(moment // SECOND * SECOND)}"


def _outlook(forecast: Forecast, now: Millis, when: str) -> str:
    names = listed(forecast.behind) if forecast.behind else ""
    if forecast.never:
        return "It can never start as things are set up."
    if forecast.unsure:
        return "Its start is unknown, because the search for its nodes gave up. It has no reservation."
    if forecast.start is None:
        verb = "has" if len(forecast.behind) == 1 else "have"
        return f"Its start is unknown, because {names} {verb} no time limit." if names else "Its start is unknown."
    evicts = f", by {'moving' if forecast.moves else 'evicting'} {listed(forecast.evicts)}" if forecast.evicts else ""
    if forecast.range:
        return f"Its start is estimated {when}{names and f', behind {names}'}{evicts}."
    if forecast.start <= now and names:
        return f"It should start any moment, behind {names}, whose time is up{evicts}."
    if forecast.start <= now:
        return f"It can start now{evicts}."
    return f"It should start {when}{names and f', behind {names}'}{evicts}."
