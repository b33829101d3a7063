# Prometheus alerting rules for bayplan. Under the Prometheus Operator, `groups` goes in a PrometheusRule's spec.
groups:
- name: bayplan
  rules:
  - alert: BayplanHasNoLeader
    expr: absent(bayplan_leader == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of bayplan is scheduling, or none can be scraped.
      description: No queued job is admitted and no pod is bound. See the replicas' logs and their Lease.
  - alert: BayplanCyclesAreSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(bayplan_cycle_duration_seconds_bucket[10m]))) > 2
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: One in a hundred slices of scheduling takes over {{ $value | humanizeDuration }}.
      description: Bindings wait behind each slice. See whether the leader's CPU is throttled.
  - alert: BayplanBindsSlowly
    expr: histogram_quantile(0.5, sum by (le) (rate(bayplan_time_to_bind_seconds_bucket[10m]))) > 30
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Half of the pods take over {{ $value | humanizeDuration }} to be bound.
      description: The API server is slow, volumes or devices are not ready, or pods with no queue wait for capacity.
  - alert: BayplanKubeletsRejectPods
    expr: sum by (reason) (increase(bayplan_kubelet_rejections_total[15m])) > 2
    labels: {severity: warning}
    annotations:
      summary: Kubelets are rejecting bound pods with {{ $labels.reason }}.
      description: A node's report is missing or stale, or another scheduler binds to the same nodes.
  - alert: BayplanHasFaults
    expr: sum by (stage) (increase(bayplan_faults_total[15m])) > 0 or bayplan_set_aside > 0
    labels: {severity: warning}
    annotations:
      summary: bayplan has contained an exception of its own.
      description: Its log has the traceback, and a SetAside Event marks each object that it has set aside.
  - alert: BayplanHoldsMuchRoom
    expr: bayplan_held_resources / bayplan_allocatable_resources > 0.25
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the cluster's {{ $labels.resource }} is idle, reserved for waiting jobs."
      description: Give short jobs time limits so that they can use it, or lower holding.cap.
  - alert: BayplanQueueIsInactive
    expr: kueue_cluster_queue_status{status="pending"} == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The ClusterQueue {{ $labels.cluster_queue }} admits nothing.
      description: It is stopped, or it names a flavor or a check that does not exist. `bayplan queues` says which.
  - alert: BayplanJobWaitsLong
    expr: bayplan_longest_wait_seconds > 86400
    for: 15m
    labels: {severity: info}
    annotations:
      summary: A job has waited {{ $value | humanizeDuration }} in {{ $labels.cluster_queue }}.
      description: It may never fit. `bayplan explain` gives the reason and what would change it.
