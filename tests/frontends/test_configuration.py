import re
import textwrap
from fractions import Fraction
from pathlib import Path

import pytest

from bayplan.configuration import read_configuration
from bayplan.model.clock import HOUR, MINUTE, SECOND
from bayplan.model.selectors import Operator, Requirement
from bayplan.model.settings import (
    INCREMENTAL,
    NAMESPACE_NAME,
    Certificates,
    Election,
    MultiKueue,
    PastUsage,
    PodsReady,
    Settings,
    ShareRule,
    Strategy,
    Transformation,
)
from bayplan.objects.errors import InputError

KUEUE = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
OLD_KUEUE = KUEUE.replace("v1beta2", "v1beta1")
OWN = "apiVersion: bayplan.dev/v1alpha1\nkind: Settings\n"
FAIR = "fairSharing: {preemptionStrategies: [LessThanInitialShare]}\n"


def config_map(text, key="controller_manager_config.yaml"):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata:\n  {key}: |\n{textwrap.indent(text, '    ')}"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "config.yaml").write_text(text)
        return read_configuration(tmp_path / "config.yaml")

    return read


HONOURED = {
    "nothing set": (f"{KUEUE}---\n{OWN}", Settings()),
    "fair sharing": (KUEUE + FAIR, Settings(share_rules=(ShareRule.BELOW_INITIAL,))),
    "in Kueue's ConfigMap": (config_map(KUEUE + FAIR), Settings(share_rules=(ShareRule.BELOW_INITIAL,))),
    "v1beta1 fair sharing, not enabled": (OLD_KUEUE + FAIR, Settings(pods_ready=None)),
    "v1beta1 fair sharing, enabled": (
        OLD_KUEUE + "fairSharing: {enable: true}",
        Settings(share_rules=(ShareRule.AT_MOST_FINAL, ShareRule.BELOW_INITIAL), pods_ready=None),
    ),
    "past usage": (
        KUEUE + "admissionFairSharing: {usageHalfLifeTime: 168h, resourceWeights: {cpu: 2}}",
        Settings(past_usage=PastUsage(168 * HOUR, 5 * MINUTE, {"cpu": 2})),
    ),
    "a rate": (KUEUE + "clientConnection: {qps: 50}", Settings(requests_per_second=50, request_burst=500)),
    "no rate": (KUEUE + "clientConnection: {qps: -1, burst: 0}", Settings()),
    "things switched off": (
        OLD_KUEUE + "waitForPodsReady: {timeout: 5m}\nleaderElection: {leaderElect: false}\n"
        "integrations: {frameworks: [batch/job]}\nmetrics: {bindAddress: '0'}\nmanageJobsWithoutQueueName: false\n"
        "controller: {groupKindConcurrency: {Job.batch: 5}}\nwebhook: {port: -1}",
        Settings(frameworks=frozenset({"batch/job"}), pods_ready=None),
    ),
    "a Deployment is queued as pods": (
        KUEUE + "integrations: {frameworks: [deployment], externalFrameworks: [Foo.v1.a.io], labelKeysToCopy: [team]}",
        Settings(
            frameworks=frozenset({"deployment", "pod"}),
            external_kinds=frozenset({("a.io/v1", "Foo")}),
            copied_labels=("team",),
        ),
    ),
    "namespaces that opt in, which ours never can": (
        KUEUE + "manageJobsWithoutQueueName: true\nmanagedJobsNamespaceSelector: {matchLabels: {batch: 'yes'}}",
        Settings(
            manage_unlabelled=True,
            managed_namespaces=(
                Requirement("batch", Operator.IN, ("yes",)),
                Requirement(NAMESPACE_NAME, Operator.NOT_IN, ("bayplan-system", "kube-system")),
            ),
        ),
    ),
    "a pods-ready timeout is also the recovery timeout": (
        KUEUE + "waitForPodsReady: {timeout: 5m}",
        Settings(pods_ready=PodsReady(5 * MINUTE, 5 * MINUTE)),
    ),
    "v1beta1 waits less, and blocks": (
        OLD_KUEUE + "waitForPodsReady: {enable: true}",
        Settings(pods_ready=PodsReady(5 * MINUTE, 5 * MINUTE, block_admission=True)),
    ),
    "requeuing": (
        KUEUE + "waitForPodsReady: {recoveryTimeout: 0s, requeuingStrategy: "
        "{timestamp: Creation, backoffLimitCount: 0, backoffBaseSeconds: 0, backoffMaxSeconds: 9}}",
        Settings(pods_ready=PodsReady(30 * MINUTE, None, False, False, 0, 9 * SECOND, 0)),
    ),
    "no pods-ready timeout": (KUEUE + "featureGates: {DisableWaitForPodsReady: true}", Settings(pods_ready=None)),
    "Spark needs no gate": (
        KUEUE + "featureGates: {SparkApplicationIntegration: true, DisableWaitForPodsReady: true}",
        Settings(pods_ready=None),
    ),
    "resources": (
        KUEUE + "resources: {excludeResourcePrefixes: [a.io], transformations: "
        "[{input: a, strategy: Replace, outputs: {b: 0.1, c: 1Ki}}]}",
        Settings(
            uncharged_prefixes=("a.io",),
            transformations=(Transformation("a", {"b": Fraction(1, 10), "c": 1024}, replaces=True),),
        ),
    ),
    "retention": (
        KUEUE + "objectRetentionPolicies: {workloads: {afterFinished: 0s, afterDeactivatedByKueue: 1h}}",
        Settings(keep_finished=0, keep_deactivated=HOUR),
    ),
    "MultiKueue": (
        KUEUE + f"multiKueue: {{origin: hq, gcInterval: 0s, dispatcherName: {INCREMENTAL}}}",
        Settings(multi_kueue=MultiKueue("hq", 0, dispatcher=INCREMENTAL)),
    ),
    "empty sections turn things on": (
        KUEUE + "webhook: {}\nleaderElection: {}\nmetrics: {}\nhealth: {}\nvisibilityServer: {}",
        Settings(
            webhook=("", 9443),
            routes_pods=True,
            election=Election("c1f6bfd2.kueue.x-k8s.io", "kueue-system", 15 * SECOND, 10 * SECOND, 2 * SECOND),
            metrics_address=("", 8443),
            health_address=("", 8081),
            visibility_address=("", 8082),
        ),
    ),
    "an IPv6 listener": (KUEUE + "metrics: {bindAddress: '[::1]:80'}", Settings(metrics_address=("::1", 80))),
    "cert-manager": (
        KUEUE + "webhook: {port: 443, certDir: /certs}\ninternalCertManagement: {enable: false}",
        Settings(webhook=("", 443), routes_pods=True, certificates=Certificates("/certs")),
    ),
    "our own": (
        OWN + "schedulerNames: [a, b]\nplacement: Spread\nrepairTimeout: 30s\npodsTimeout: 1h\n"
        "preemption: {minRunTime: 1m, evictForeignPods: yes}\nholding: {after: 0, cap: 0.25}",
        Settings(
            scheduler_names=("a", "b"),
            strategy=Strategy.SPREAD,
            repair_timeout=30 * SECOND,
            pods_timeout=HOUR,
            min_run_time=MINUTE,
            evict_foreign_pods=True,
            hold_after=0,
            hold_cap=0.25,
        ),
    ),
    "both": (
        f"{OWN}holding: {{enabled: false}}\n---\n{KUEUE}{FAIR}",
        Settings(hold_after=None, share_rules=(ShareRule.BELOW_INITIAL,)),
    ),
}


@pytest.mark.parametrize(("text", "settings"), HONOURED.values(), ids=HONOURED)
def test_honoured(read, text, settings):
    assert read(text) == (settings, [])


def test_no_file_means_the_defaults():
    assert read_configuration(None) == (Settings(), [])


def test_the_example_in_the_docs_shows_the_defaults(read):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    (example,) = (block for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if "kind: Settings" in block)
    assert read(example) == (Settings(), [])


WARNED = {
    "multiKueue.clusterProfile": "multiKueue: {clusterProfile: {accessProviders: []}}",
    "featureGates.PartialAdmission": "featureGates: {PartialAdmission: false}",
    "internalCertManagement": "internalCertManagement: {enable: true}",
    "clientConnection.burst": "clientConnection: {burst: 5}",
    "waitForPodsReady.unscheduledTimeout": "waitForPodsReady: {timeout: 30m, unscheduledTimeout: 5m}",
    "waitForPodsReady.maxTimeoutOnWorkload": "waitForPodsReady: {timeout: 30m, maxTimeoutOnWorkload: 2h}",
}


@pytest.mark.parametrize("field", WARNED)
def test_what_is_not_honoured_is_named(read, field):
    _, (warning,) = read(KUEUE + WARNED[field])
    assert f"config.yaml:1: Configuration: {field}: not honoured" in warning


REFUSED = {
    "a misspelt section": (KUEUE + "fairsharing: {}", "fairsharing: unknown field; did you mean fairSharing?"),
    "a misspelling deep down": (
        KUEUE + "resources: {transformations: [{input: a, output: {}}]}",
        "resources.transformations[0].output: unknown field; did you mean outputs?",
    ),
    "a misspelling in a ConfigMap": (config_map(KUEUE + "helth: {}"), "config.yaml]:1: Configuration: helth"),
    "a v1beta1 field": (KUEUE + "fairSharing: {enable: true}", "fairSharing.enable: this is a v1beta1 spelling"),
    "a v1beta2 field": (OLD_KUEUE + "visibilityServer: {}", "visibilityServer: this is a v1beta2 spelling"),
    "no strategies": (KUEUE + "fairSharing: {}", "fairSharing.preemptionStrategies: must list"),
    "strategies reversed": (KUEUE + FAIR.replace("]", ", LessThanOrEqualToFinalShare]"), "in that order"),
    "days": (KUEUE + "admissionFairSharing: {usageHalfLifeTime: 7d}", "usageHalfLifeTime: must be a duration"),
    "a negative weight": (KUEUE + "admissionFairSharing: {resourceWeights: {cpu: -1}}", "resourceWeights"),
    "a rate of nothing": (KUEUE + "clientConnection: {qps: 0}", "clientConnection.qps"),
    "a misspelt framework": (KUEUE + "integrations: {frameworks: [batch/jobs]}", "did you mean batch/job?"),
    "a framework twice": (KUEUE + "integrations: {frameworks: [pod, pod]}", "frameworks[1]: 'pod' is listed twice"),
    "an outside kind with no version": (KUEUE + "integrations: {externalFrameworks: [Foo]}", "Kind.version.group"),
    "every namespace": (KUEUE + "managedJobsNamespaceSelector: {}", "must not match the namespace kube-system"),
    "a negative backoff": (KUEUE + "waitForPodsReady: {requeuingStrategy: {backoffBaseSeconds: -1}}", "backoffBase"),
    "pods as an input": (KUEUE + "resources: {transformations: [{input: pods}]}", "input: must not name pods"),
    "pods as an output": (KUEUE + "resources: {transformations: [{input: a, outputs: {pods: 1}}]}", "not name pods"),
    "pods as a factor": (KUEUE + "resources: {transformations: [{input: a, multiplyBy: pods}]}", "not name pods"),
    "pods as a device's name": (
        KUEUE + "resources: {deviceClassMappings: [{name: pods, deviceClassNames: [a]}]}",
        "deviceClassMappings[0].name: must not name pods",
    ),
    "one input twice": (KUEUE + "resources: {transformations: [{input: a}, {input: a}]}", "transformations[1].input"),
    "an origin that is no label": (KUEUE + "multiKueue: {origin: a b}", "multiKueue.origin: must be a label value"),
    "a port alone": (KUEUE + "metrics: {bindAddress: '8080'}", "metrics.bindAddress: must be HOST:PORT"),
    "a lease that ends too soon": (KUEUE + "leaderElection: {leaseDuration: 5s}", "leaderElection.leaseDuration"),
    "a duration with no unit": (OWN + "repairTimeout: 30", "repairTimeout: must be a duration"),
    "a negative duration": (OWN + "holding: {after: -1m}", "holding.after: must be a duration"),
    "no time for pods": (OWN + "podsTimeout: 0s", "podsTimeout: must be more than 0"),
    "a cap in percent": (OWN + "holding: {cap: 50}", "holding.cap: must be a share"),
    "an unknown placement": (OWN + "placement: pack", "must be one of Pack, Spread"),
    "no scheduler name": (OWN + "schedulerNames: []", "schedulerNames"),
    "two of a kind": (f"{OWN}---\n{OWN}", "config.yaml:4: Settings: only one may be given"),
    "a kubeconfig": ("apiVersion: v1\nkind: Config", "kind: must be Configuration, Settings"),
    "an unknown version": (OWN.replace("v1alpha1", "v9"), "apiVersion: must be bayplan.dev/v1alpha1"),
    "what a failed export leaves": ("", "config.yaml: is empty"),
    "a ConfigMap with only a comment": (config_map("# to do"), "config.yaml: is empty"),
    "another ConfigMap": (config_map("a", key="motd"), "ConfigMap c: data: has no configuration file"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(read, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text)
