"""The scheduler's Deployment and the agent's DaemonSet."""

LEADER = "bayplan.dev/leader"
POD_VARIABLE = "BAYPLAN_POD"
