"""YuniKorn's labels, annotations and ConfigMap names."""

DOMAIN = "yunikorn.apache.org/"

APP_ID = f"{DOMAIN}app-id"
QUEUE = f"{DOMAIN}queue"
OLD_APP_ID = "applicationId"
SPARK_APP_ID = "spark-app-selector"
OLD_QUEUE = "queue"
TASK_GROUP_NAME = f"{DOMAIN}task-group-name"
TASK_GROUPS = f"{DOMAIN}task-groups"
PARAMETERS = f"{DOMAIN}schedulingPolicyParameters"
ALLOW_PREEMPTION = f"{DOMAIN}allow-preemption"
PLACEHOLDER = "yunikorn.apache.internal/placeholder"
OLD_PLACEHOLDER = f"{DOMAIN}placeholder"

# bayplan writes these two as it binds a pod.
ALLOCATION = "bayplan.dev/gang-seat"  # which of its task group's allocations it took, counted from 1
APP_QUEUE = "bayplan.dev/application-queue"  # what its application asked for, where the pod itself says otherwise

# A restart charges a running pod by these, so they are fixed once it is bound.
FIXED = {
    "labels": (APP_ID, OLD_APP_ID, SPARK_APP_ID, QUEUE, OLD_QUEUE),
    "annotations": (
        APP_ID,
        QUEUE,
        APP_QUEUE,
        TASK_GROUP_NAME,
        TASK_GROUPS,
        PARAMETERS,
        ALLOCATION,
        PLACEHOLDER,
        OLD_PLACEHOLDER,
    ),
}

PARENT_QUEUE = f"{DOMAIN}parentqueue"
QUOTA = f"{DOMAIN}namespace.quota"
OLD_MAX = f"{DOMAIN}namespace.max."  # followed by cpu or memory
GUARANTEED = f"{DOMAIN}namespace.guaranteed"
MAX_APPS = f"{DOMAIN}namespace.maxApps"
ENABLE = f"{DOMAIN}namespace.enableYuniKorn"
GENERATE_APP_ID = f"{DOMAIN}namespace.generateAppId"

DEFAULTS_MAP = "yunikorn-defaults"
CONFIGS_MAP = "yunikorn-configs"
QUEUES_YAML = "queues.yaml"
