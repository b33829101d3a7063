# A GPU cluster, three teams that share it, and a day of jobs.
#
#   bayplan example > day.yaml      # then edit it
#   bayplan simulate -f day.yaml
#   bayplan explain -f day.yaml --at 11h
#
# Time 0 is midnight. A job arrives at its submit-at and works for its run-for. Its max-exec-time-seconds is the
# limit that its owner promises, which is all that the scheduler knows.

# Six nodes with 8 A100 GPUs each, and two with 4 L4 GPUs.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a100-1, labels: {gpu: a100}}
  status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
- apiVersion: v1
  kind: Node
  metadata: {name: a100-2, labels: {gpu: a100}}
  status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
- apiVersion: v1
  kind: Node
  metadata: {name: a100-3, labels: {gpu: a100}}
  status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
- apiVersion: v1
  kind: Node
  metadata: {name: a100-4, labels: {gpu: a100}}
  status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
- apiVersion: v1
  kind: Node
  metadata: {name: a100-5, labels: {gpu: a100}}
  status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
- apiVersion: v1
  kind: Node
  metadata: {name: a100-6, labels: {gpu: a100}}
  status: {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8, pods: 110}}
- apiVersion: v1
  kind: Node
  metadata: {name: l4-1, labels: {gpu: l4}}
  status: {allocatable: {cpu: 48, memory: 192Gi, nvidia.com/gpu: 4, pods: 110}}
- apiVersion: v1
  kind: Node
  metadata: {name: l4-2, labels: {gpu: l4}}
  status: {allocatable: {cpu: 48, memory: 192Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
spec: {nodeLabels: {gpu: a100}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: l4}
spec: {nodeLabels: {gpu: l4}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: spare-time}
value: -100
---
# Each team may borrow what the others leave idle, and takes its own quota back by preemption.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: language}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu, cpu, memory]
    flavors:
    - name: a100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 24}
      - {name: cpu, nominalQuota: 288}
      - {name: memory, nominalQuota: 2304Gi}
    - name: l4
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 0}
      - {name: cpu, nominalQuota: 0}
      - {name: memory, nominalQuota: 0Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: language}
spec: {clusterQueue: language}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu, cpu, memory]
    flavors:
    - name: a100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 16}
      - {name: cpu, nominalQuota: 192}
      - {name: memory, nominalQuota: 1536Gi}
    - name: l4
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 4}
      - {name: cpu, nominalQuota: 48}
      - {name: memory, nominalQuota: 192Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: vision}
spec: {clusterQueue: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu, cpu, memory]
    flavors:
    - name: a100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 8}
      - {name: cpu, nominalQuota: 96}
      - {name: memory, nominalQuota: 768Gi}
    - name: l4
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 4}
      - {name: cpu, nominalQuota: 48}
      - {name: memory, nominalQuota: 192Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: speech}
spec: {clusterQueue: speech}
---
# At night vision borrows twice its quota.
apiVersion: batch/v1
kind: Job
metadata:
  name: augment-sweep
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "21600"
    kueue.x-k8s.io/priority-class: spare-time
  annotations: {bayplan.dev/submit-at: 0h, bayplan.dev/run-for: 5h}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
# It borrows again, and is preempted when the lenders come back in the morning.
apiVersion: batch/v1
kind: Job
metadata:
  name: render-synthetic
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "43200"
    kueue.x-k8s.io/priority-class: spare-time
  annotations: {bayplan.dev/submit-at: 5h, bayplan.dev/run-for: 3h30m}
spec:
  suspend: true
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe-archive
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "28800"
  annotations: {bayplan.dev/submit-at: 0h, bayplan.dev/run-for: 7h}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 32Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tokenize
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "14400"
  annotations: {bayplan.dev/submit-at: 30m, bayplan.dev/run-for: 3h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 128Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nightly-eval
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "10800"
  annotations: {bayplan.dev/submit-at: 2h, bayplan.dev/run-for: 2h30m}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: align-corpus
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "18000"
  annotations: {bayplan.dev/submit-at: 5h, bayplan.dev/run-for: 4h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 128Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: embed-images
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "14400"
  annotations: {bayplan.dev/submit-at: 5h, bayplan.dev/run-for: 3h}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 32Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune-7b
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "21600"
  annotations: {bayplan.dev/submit-at: 7h, bayplan.dev/run-for: 5h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-asr
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "21600"
  annotations: {bayplan.dev/submit-at: 7h30m, bayplan.dev/run-for: 5h30m}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reward-model
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "10800"
  annotations: {bayplan.dev/submit-at: 8h, bayplan.dev/run-for: 2h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 128Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-detector
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "18000"
  annotations: {bayplan.dev/submit-at: 8h15m, bayplan.dev/run-for: 4h30m}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
# This waits for three whole nodes. Room is held for it, and jobs that end in time backfill.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain-13b
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "25200"
  annotations: {bayplan.dev/submit-at: 9h, bayplan.dev/run-for: 6h}
spec:
  suspend: true
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: denoise
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "10800"
  annotations: {bayplan.dev/submit-at: 9h10m, bayplan.dev/run-for: 2h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 2, cpu: 16, memory: 64Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: unit-eval
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "3600"
  annotations: {bayplan.dev/submit-at: 9h30m, bayplan.dev/run-for: 40m}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 2, cpu: 16, memory: 64Gi}}}
---
# This can never run: there is quota for 16 GPUs, but no node has more than 8.
apiVersion: batch/v1
kind: Job
metadata:
  name: one-big-node
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "18000"
  annotations: {bayplan.dev/submit-at: 10h, bayplan.dev/run-for: 4h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 16, cpu: 64, memory: 512Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prompt-sweep
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "3600"
  annotations: {bayplan.dev/submit-at: 10h15m, bayplan.dev/run-for: 50m}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 2, cpu: 16, memory: 64Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: long-ablation
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "21600"
  annotations: {bayplan.dev/submit-at: 10h40m, bayplan.dev/run-for: 4h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 128Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: label-video
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "10800"
  annotations: {bayplan.dev/submit-at: 10h45m, bayplan.dev/run-for: 2h}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 32Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-tts
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "14400"
  annotations: {bayplan.dev/submit-at: 13h10m, bayplan.dev/run-for: 3h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: quantize
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "1800"
  annotations: {bayplan.dev/submit-at: 11h15m, bayplan.dev/run-for: 25m}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 2, cpu: 16, memory: 64Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: segment
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "14400"
  annotations: {bayplan.dev/submit-at: 13h, bayplan.dev/run-for: 3h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 128Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: diarize
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "10800"
  annotations: {bayplan.dev/submit-at: 13h30m, bayplan.dev/run-for: 2h30m}
spec:
  suspend: true
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 32Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distill
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "14400"
  annotations: {bayplan.dev/submit-at: 14h, bayplan.dev/run-for: 3h30m}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wake-word-search
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "18000"
    kueue.x-k8s.io/priority-class: spare-time
  annotations: {bayplan.dev/submit-at: 15h, bayplan.dev/run-for: 4h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 128Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ocr-batch
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "18000"
  annotations: {bayplan.dev/submit-at: 16h, bayplan.dev/run-for: 4h}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 32Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: safety-eval
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "7200"
  annotations: {bayplan.dev/submit-at: 16h30m, bayplan.dev/run-for: 1h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 128Gi}}}
---
# An urgent job goes first in its queue, and may evict from it.
apiVersion: batch/v1
kind: Job
metadata:
  name: release-fix
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "7200"
    kueue.x-k8s.io/priority-class: urgent
  annotations: {bayplan.dev/submit-at: 19h, bayplan.dev/run-for: 1h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune-code
  namespace: language
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "18000"
  annotations: {bayplan.dev/submit-at: 18h, bayplan.dev/run-for: 4h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: subtitle
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "14400"
  annotations: {bayplan.dev/submit-at: 20h, bayplan.dev/run-for: 3h}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 32Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nightly-regression
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/max-exec-time-seconds: "10800"
  annotations: {bayplan.dev/submit-at: 21h, bayplan.dev/run-for: 2h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {gpu: a100}
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 2, cpu: 16, memory: 64Gi}}}
