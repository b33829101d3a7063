# Written by scripts/update-chart from src/bayplan/install/. Do not edit.
items:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: resourceflavors.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: ResourceFlavor
      listKind: ResourceFlavorList
      plural: resourceflavors
      singular: resourceflavor
      shortNames:
      - flavor
      - flavors
      - rf
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A class of nodes that has quota of its own.
          type: object
          properties:
            spec:
              type: object
              properties:
                nodeLabels:
                  type: object
                  additionalProperties:
                    type: string
                  maxProperties: 8
                  x-kubernetes-map-type: atomic
                nodeTaints:
                  type: array
                  items:
                    type: object
                    properties:
                      value:
                        type: string
                      timeAdded:
                        type: string
                      key:
                        type: string
                      effect:
                        type: string
                        enum:
                        - NoExecute
                        - NoSchedule
                        - PreferNoSchedule
                    required:
                    - key
                    - effect
                  maxItems: 8
                tolerations:
                  type: array
                  items:
                    type: object
                    properties:
                      key:
                        type: string
                      operator:
                        type: string
                      value:
                        type: string
                      effect:
                        type: string
                      tolerationSeconds:
                        type: integer
                  maxItems: 8
                topologyName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
              x-kubernetes-validations:
              - rule: '!has(oldSelf.topologyName) || (has(self.topologyName) ? has(oldSelf.topologyName) && self.topologyName
                  == oldSelf.topologyName : !has(oldSelf.topologyName))'
                message: topologyName cannot be changed once it is set
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          description: A class of nodes that has quota of its own.
          type: object
          properties:
            spec:
              type: object
              properties:
                nodeLabels:
                  type: object
                  additionalProperties:
                    type: string
                  maxProperties: 8
                  x-kubernetes-map-type: atomic
                nodeTaints:
                  type: array
                  items:
                    type: object
                    properties:
                      value:
                        type: string
                      timeAdded:
                        type: string
                      key:
                        type: string
                      effect:
                        type: string
                        enum:
                        - NoExecute
                        - NoSchedule
                        - PreferNoSchedule
                    required:
                    - key
                    - effect
                  maxItems: 8
                tolerations:
                  type: array
                  items:
                    type: object
                    properties:
                      key:
                        type: string
                      operator:
                        type: string
                      value:
                        type: string
                      effect:
                        type: string
                      tolerationSeconds:
                        type: integer
                  maxItems: 8
                topologyName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
              x-kubernetes-validations:
              - rule: '!has(oldSelf.topologyName) || (has(self.topologyName) ? has(oldSelf.topologyName) && self.topologyName
                  == oldSelf.topologyName : !has(oldSelf.topologyName))'
                message: topologyName cannot be changed once it is set
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: cohorts.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: Cohort
      listKind: CohortList
      plural: cohorts
      singular: cohort
      shortNames:
      - co
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A group of ClusterQueues and Cohorts that lend each other unused quota.
          type: object
          properties:
            spec:
              type: object
              properties:
                parentName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                resourceGroups:
                  type: array
                  items:
                    type: object
                    properties:
                      coveredResources:
                        type: array
                        items:
                          type: string
                        minItems: 1
                        maxItems: 64
                      flavors:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                              maxLength: 253
                            resources:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  nominalQuota:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  borrowingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  lendingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                required:
                                - name
                                - nominalQuota
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys:
                              - name
                          required:
                          - name
                          - resources
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                        - name
                    required:
                    - coveredResources
                    - flavors
                  maxItems: 16
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                      default: 1
            status:
              type: object
              properties:
                fairSharing:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
    - name: v1beta1
      served: true
      storage: false
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A group of ClusterQueues and Cohorts that lend each other unused quota.
          type: object
          properties:
            spec:
              type: object
              properties:
                parentName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                resourceGroups:
                  type: array
                  items:
                    type: object
                    properties:
                      coveredResources:
                        type: array
                        items:
                          type: string
                        minItems: 1
                        maxItems: 64
                      flavors:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                              maxLength: 253
                            resources:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  nominalQuota:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  borrowingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  lendingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                required:
                                - name
                                - nominalQuota
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys:
                              - name
                          required:
                          - name
                          - resources
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                        - name
                    required:
                    - coveredResources
                    - flavors
                  maxItems: 16
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                      default: 1
            status:
              type: object
              properties:
                fairSharing:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: clusterqueues.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: ClusterQueue
      listKind: ClusterQueueList
      plural: clusterqueues
      singular: clusterqueue
      shortNames:
      - cq
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Cohort
        jsonPath: .spec.cohortName
        type: string
      - name: Strategy
        jsonPath: .spec.queueingStrategy
        type: string
        priority: 1
      - name: Pending Workloads
        jsonPath: .status.pendingWorkloads
        type: integer
      - name: Admitted Workloads
        jsonPath: .status.admittedWorkloads
        type: integer
        priority: 1
      - name: Active
        jsonPath: .status.conditions[?(@.type=='Active')].status
        type: string
        priority: 1
      - name: Reason
        jsonPath: .status.conditions[?(@.type=='Active')].reason
        type: string
        priority: 1
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: Quota, and the rules by which waiting workloads get it.
          type: object
          properties:
            spec:
              type: object
              properties:
                cohortName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                resourceGroups:
                  type: array
                  items:
                    type: object
                    properties:
                      coveredResources:
                        type: array
                        items:
                          type: string
                        minItems: 1
                        maxItems: 64
                      flavors:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                              maxLength: 253
                            resources:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  nominalQuota:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  borrowingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  lendingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                required:
                                - name
                                - nominalQuota
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys:
                              - name
                          required:
                          - name
                          - resources
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                        - name
                    required:
                    - coveredResources
                    - flavors
                  maxItems: 16
                namespaceSelector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                          values:
                            type: array
                            items:
                              type: string
                        required:
                        - key
                        - operator
                  x-kubernetes-map-type: atomic
                queueingStrategy:
                  type: string
                  enum:
                  - BestEffortFIFO
                  - StrictFIFO
                  default: BestEffortFIFO
                flavorFungibility:
                  type: object
                  properties:
                    whenCanBorrow:
                      type: string
                      enum:
                      - MayStopSearch
                      - TryNextFlavor
                      default: MayStopSearch
                    whenCanPreempt:
                      type: string
                      enum:
                      - MayStopSearch
                      - TryNextFlavor
                      default: TryNextFlavor
                    preference:
                      type: string
                      enum:
                      - BorrowingOverPreemption
                      - PreemptionOverBorrowing
                  default: {}
                preemption:
                  type: object
                  properties:
                    reclaimWithinCohort:
                      type: string
                      enum:
                      - Any
                      - LowerPriority
                      - Never
                      default: Never
                    borrowWithinCohort:
                      type: object
                      properties:
                        policy:
                          type: string
                          enum:
                          - LowerPriority
                          - Never
                          default: Never
                        maxPriorityThreshold:
                          type: integer
                          minimum: -2147483648
                          maximum: 2147483647
                      default: {}
                    withinClusterQueue:
                      type: string
                      enum:
                      - LowerOrNewerEqualPriority
                      - LowerPriority
                      - Never
                      default: Never
                  default: {}
                stopPolicy:
                  type: string
                  enum:
                  - Hold
                  - HoldAndDrain
                  - None
                  default: None
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                      default: 1
                admissionChecksStrategy:
                  type: object
                  properties:
                    admissionChecks:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 316
                          onFlavors:
                            type: array
                            items:
                              type: string
                              pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                              maxLength: 253
                            maxItems: 64
                            x-kubernetes-list-type: set
                        required:
                        - name
                      minItems: 1
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                  required:
                  - admissionChecks
                admissionScope:
                  type: object
                  properties:
                    admissionMode:
                      type: string
                      enum:
                      - NoAdmissionFairSharing
                      - UsageBasedAdmissionFairSharing
                  required:
                  - admissionMode
                concurrentAdmissionPolicy:
                  type: object
                  properties:
                    migration:
                      type: object
                      properties:
                        mode:
                          type: string
                          enum:
                          - RetainFirstAdmission
                          - TryPreferredFlavors
                        constraints:
                          type: object
                          properties:
                            lastAcceptableFlavorName:
                              type: string
                              pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                              maxLength: 253
                      required:
                      - mode
                  required:
                  - migration
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
                pendingWorkloads:
                  type: integer
                reservingWorkloads:
                  type: integer
                admittedWorkloads:
                  type: integer
                flavorsReservation:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                flavorsUsage:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                fairSharing:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
    - name: v1beta1
      served: true
      storage: false
      additionalPrinterColumns:
      - name: Cohort
        jsonPath: .spec.cohort
        type: string
      - name: Strategy
        jsonPath: .spec.queueingStrategy
        type: string
        priority: 1
      - name: Pending Workloads
        jsonPath: .status.pendingWorkloads
        type: integer
      - name: Admitted Workloads
        jsonPath: .status.admittedWorkloads
        type: integer
        priority: 1
      - name: Active
        jsonPath: .status.conditions[?(@.type=='Active')].status
        type: string
        priority: 1
      - name: Reason
        jsonPath: .status.conditions[?(@.type=='Active')].reason
        type: string
        priority: 1
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: Quota, and the rules by which waiting workloads get it.
          type: object
          properties:
            spec:
              type: object
              properties:
                resourceGroups:
                  type: array
                  items:
                    type: object
                    properties:
                      coveredResources:
                        type: array
                        items:
                          type: string
                        minItems: 1
                        maxItems: 64
                      flavors:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                              maxLength: 253
                            resources:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  nominalQuota:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  borrowingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                  lendingLimit:
                                    x-kubernetes-int-or-string: true
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                                required:
                                - name
                                - nominalQuota
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys:
                              - name
                          required:
                          - name
                          - resources
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                        - name
                    required:
                    - coveredResources
                    - flavors
                  maxItems: 16
                namespaceSelector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                          values:
                            type: array
                            items:
                              type: string
                        required:
                        - key
                        - operator
                  x-kubernetes-map-type: atomic
                queueingStrategy:
                  type: string
                  enum:
                  - BestEffortFIFO
                  - StrictFIFO
                  default: BestEffortFIFO
                flavorFungibility:
                  type: object
                  properties:
                    whenCanBorrow:
                      type: string
                      enum:
                      - MayStopSearch
                      - TryNextFlavor
                      - Borrow
                      default: MayStopSearch
                    whenCanPreempt:
                      type: string
                      enum:
                      - MayStopSearch
                      - TryNextFlavor
                      - Preempt
                      default: TryNextFlavor
                    preference:
                      type: string
                      enum:
                      - BorrowingOverPreemption
                      - PreemptionOverBorrowing
                  default: {}
                preemption:
                  type: object
                  properties:
                    reclaimWithinCohort:
                      type: string
                      enum:
                      - Any
                      - LowerPriority
                      - Never
                      default: Never
                    borrowWithinCohort:
                      type: object
                      properties:
                        policy:
                          type: string
                          enum:
                          - LowerPriority
                          - Never
                          default: Never
                        maxPriorityThreshold:
                          type: integer
                          minimum: -2147483648
                          maximum: 2147483647
                      default: {}
                    withinClusterQueue:
                      type: string
                      enum:
                      - LowerOrNewerEqualPriority
                      - LowerPriority
                      - Never
                      default: Never
                  default: {}
                stopPolicy:
                  type: string
                  enum:
                  - Hold
                  - HoldAndDrain
                  - None
                  default: None
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                      default: 1
                admissionChecksStrategy:
                  type: object
                  properties:
                    admissionChecks:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 316
                          onFlavors:
                            type: array
                            items:
                              type: string
                              pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                              maxLength: 253
                            maxItems: 64
                            x-kubernetes-list-type: set
                        required:
                        - name
                      minItems: 1
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                  required:
                  - admissionChecks
                admissionScope:
                  type: object
                  properties:
                    admissionMode:
                      type: string
                      enum:
                      - NoAdmissionFairSharing
                      - UsageBasedAdmissionFairSharing
                  required:
                  - admissionMode
                cohort:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                admissionChecks:
                  type: array
                  items:
                    type: string
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
                pendingWorkloads:
                  type: integer
                reservingWorkloads:
                  type: integer
                admittedWorkloads:
                  type: integer
                flavorsReservation:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                flavorsUsage:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                fairSharing:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
    conversion:
      strategy: Webhook
      webhook:
        conversionReviewVersions:
        - v1
        clientConfig:
          service:
            namespace: bayplan-system
            name: bayplan-webhook-service
            path: /convert
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: localqueues.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: LocalQueue
      listKind: LocalQueueList
      plural: localqueues
      singular: localqueue
      shortNames:
      - queue
      - queues
      - lq
    scope: Namespaced
    versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns:
      - name: ClusterQueue
        jsonPath: .spec.clusterQueue
        type: string
      - name: Pending Workloads
        jsonPath: .status.pendingWorkloads
        type: integer
      - name: Admitted Workloads
        jsonPath: .status.admittedWorkloads
        type: integer
      - name: Active
        jsonPath: .status.conditions[?(@.type=='Active')].status
        type: string
        priority: 1
      - name: Reason
        jsonPath: .status.conditions[?(@.type=='Active')].reason
        type: string
        priority: 1
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A namespace's way into a ClusterQueue.
          type: object
          properties:
            spec:
              type: object
              properties:
                clusterQueue:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                  x-kubernetes-validations:
                  - rule: self == oldSelf
                    message: cannot be changed
                stopPolicy:
                  type: string
                  enum:
                  - Hold
                  - HoldAndDrain
                  - None
                  default: None
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                      default: 1
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
                pendingWorkloads:
                  type: integer
                reservingWorkloads:
                  type: integer
                admittedWorkloads:
                  type: integer
                flavorsReservation:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                flavorsUsage:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                fairSharing:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
    - name: v1beta1
      served: true
      storage: false
      additionalPrinterColumns:
      - name: ClusterQueue
        jsonPath: .spec.clusterQueue
        type: string
      - name: Pending Workloads
        jsonPath: .status.pendingWorkloads
        type: integer
      - name: Admitted Workloads
        jsonPath: .status.admittedWorkloads
        type: integer
      - name: Active
        jsonPath: .status.conditions[?(@.type=='Active')].status
        type: string
        priority: 1
      - name: Reason
        jsonPath: .status.conditions[?(@.type=='Active')].reason
        type: string
        priority: 1
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A namespace's way into a ClusterQueue.
          type: object
          properties:
            spec:
              type: object
              properties:
                clusterQueue:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                  x-kubernetes-validations:
                  - rule: self == oldSelf
                    message: cannot be changed
                stopPolicy:
                  type: string
                  enum:
                  - Hold
                  - HoldAndDrain
                  - None
                  default: None
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                      default: 1
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
                pendingWorkloads:
                  type: integer
                reservingWorkloads:
                  type: integer
                admittedWorkloads:
                  type: integer
                flavorsReservation:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                fairSharing:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                flavorUsage:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
    conversion:
      strategy: Webhook
      webhook:
        conversionReviewVersions:
        - v1
        clientConfig:
          service:
            namespace: bayplan-system
            name: bayplan-webhook-service
            path: /convert
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: workloadpriorityclasses.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: WorkloadPriorityClass
      listKind: WorkloadPriorityClassList
      plural: workloadpriorityclasses
      singular: workloadpriorityclass
      shortNames:
      - wpc
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Value
        jsonPath: .value
        type: integer
      schema:
        openAPIV3Schema:
          description: A priority in the queue that leaves the priority of the pods alone.
          type: object
          properties:
            value:
              type: integer
              minimum: -2147483648
              maximum: 2147483647
            description:
              type: string
              maxLength: 2048
          required:
          - value
    - name: v1beta1
      served: true
      storage: false
      additionalPrinterColumns:
      - name: Value
        jsonPath: .value
        type: integer
      schema:
        openAPIV3Schema:
          description: A priority in the queue that leaves the priority of the pods alone.
          type: object
          properties:
            value:
              type: integer
              minimum: -2147483648
              maximum: 2147483647
            description:
              type: string
              maxLength: 2048
          required:
          - value
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: workloads.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: Workload
      listKind: WorkloadList
      plural: workloads
      singular: workload
      shortNames:
      - kwl
      - kueueworkload
      - kueueworkloads
    scope: Namespaced
    versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Queue
        jsonPath: .spec.queueName
        type: string
      - name: Reserved in
        jsonPath: .status.admission.clusterQueue
        type: string
      - name: Admitted
        jsonPath: .status.conditions[?(@.type=='Admitted')].status
        type: string
      - name: Finished
        jsonPath: .status.conditions[?(@.type=='Finished')].status
        type: string
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
      selectableFields:
      - jsonPath: .status.admission.clusterQueue
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: The pods that a job needs together, and whether they have been admitted.
          type: object
          properties:
            spec:
              type: object
              properties:
                podSets:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        default: main
                      count:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        default: 1
                      minCount:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      template:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-map-type: atomic
                      topologyRequest:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-map-type: atomic
                    required:
                    - template
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                  minItems: 1
                  maxItems: 18
                queueName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                priority:
                  type: integer
                  minimum: -2147483648
                  maximum: 2147483647
                priorityClassRef:
                  type: object
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  required:
                  - group
                  - kind
                  - name
                active:
                  type: boolean
                  default: true
                maximumExecutionTimeSeconds:
                  type: integer
                  minimum: 1
                  maximum: 2147483647
                preemptionGates:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
                admission:
                  type: object
                  properties:
                    clusterQueue:
                      type: string
                    podSetAssignments:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            default: main
                admissionChecks:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                reclaimablePods:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                resourceRequests:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                preemptionGates:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                unhealthyNodes:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                requeueState:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                schedulingStats:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                accumulatedPastExecutionTimeSeconds:
                  type: integer
                clusterName:
                  type: string
                nominatedClusterNames:
                  type: array
                  items:
                    type: string
          x-kubernetes-validations:
          - rule: '!has(self.spec) || !has(oldSelf.spec) || (has(self.spec.queueName) ? has(oldSelf.spec.queueName) && self.spec.queueName
              == oldSelf.spec.queueName : !has(oldSelf.spec.queueName)) || !(has(oldSelf.status) && has(oldSelf.status.conditions)
              && oldSelf.status.conditions.exists(c, c.type == ''QuotaReserved'' && c.status == ''True'')) || !(has(self.status)
              && has(self.status.conditions) && self.status.conditions.exists(c, c.type == ''QuotaReserved'' && c.status ==
              ''True''))'
            message: spec.queueName is immutable while QuotaReserved is true
          - rule: '!has(self.spec) || !has(oldSelf.spec) || (has(self.spec.maximumExecutionTimeSeconds) ? has(oldSelf.spec.maximumExecutionTimeSeconds)
              && self.spec.maximumExecutionTimeSeconds == oldSelf.spec.maximumExecutionTimeSeconds : !has(oldSelf.spec.maximumExecutionTimeSeconds))
              || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type ==
              ''Admitted'' && c.status == ''True'')) || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
              c.type == ''Admitted'' && c.status == ''True''))'
            message: spec.maximumExecutionTimeSeconds is immutable while Admitted is true
    - name: v1beta1
      served: true
      storage: false
      additionalPrinterColumns:
      - name: Queue
        jsonPath: .spec.queueName
        type: string
      - name: Reserved in
        jsonPath: .status.admission.clusterQueue
        type: string
      - name: Admitted
        jsonPath: .status.conditions[?(@.type=='Admitted')].status
        type: string
      - name: Finished
        jsonPath: .status.conditions[?(@.type=='Finished')].status
        type: string
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: The pods that a job needs together, and whether they have been admitted.
          type: object
          properties:
            spec:
              type: object
              properties:
                podSets:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        default: main
                      count:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        default: 1
                      minCount:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      template:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-map-type: atomic
                      topologyRequest:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-map-type: atomic
                    required:
                    - template
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                  minItems: 1
                  maxItems: 18
                queueName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                priority:
                  type: integer
                  minimum: -2147483648
                  maximum: 2147483647
                active:
                  type: boolean
                  default: true
                maximumExecutionTimeSeconds:
                  type: integer
                  minimum: 1
                  maximum: 2147483647
                priorityClassName:
                  type: string
                priorityClassSource:
                  type: string
                  enum:
                  - kueue.x-k8s.io/workloadpriorityclass
                  - scheduling.k8s.io/priorityclass
                  - ""
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
                admission:
                  type: object
                  properties:
                    clusterQueue:
                      type: string
                    podSetAssignments:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            default: main
                admissionChecks:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                reclaimablePods:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                resourceRequests:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                unhealthyNodes:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - name
                requeueState:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                schedulingStats:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                clusterName:
                  type: string
                nominatedClusterNames:
                  type: array
                  items:
                    type: string
                accumulatedPastExexcutionTimeSeconds:
                  type: integer
          x-kubernetes-validations:
          - rule: '!has(self.spec) || !has(oldSelf.spec) || (has(self.spec.queueName) ? has(oldSelf.spec.queueName) && self.spec.queueName
              == oldSelf.spec.queueName : !has(oldSelf.spec.queueName)) || !(has(oldSelf.status) && has(oldSelf.status.conditions)
              && oldSelf.status.conditions.exists(c, c.type == ''QuotaReserved'' && c.status == ''True'')) || !(has(self.status)
              && has(self.status.conditions) && self.status.conditions.exists(c, c.type == ''QuotaReserved'' && c.status ==
              ''True''))'
            message: spec.queueName is immutable while QuotaReserved is true
          - rule: '!has(self.spec) || !has(oldSelf.spec) || (has(self.spec.maximumExecutionTimeSeconds) ? has(oldSelf.spec.maximumExecutionTimeSeconds)
              && self.spec.maximumExecutionTimeSeconds == oldSelf.spec.maximumExecutionTimeSeconds : !has(oldSelf.spec.maximumExecutionTimeSeconds))
              || !(has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type ==
              ''Admitted'' && c.status == ''True'')) || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c,
              c.type == ''Admitted'' && c.status == ''True''))'
            message: spec.maximumExecutionTimeSeconds is immutable while Admitted is true
    conversion:
      strategy: Webhook
      webhook:
        conversionReviewVersions:
        - v1
        clientConfig:
          service:
            namespace: bayplan-system
            name: bayplan-webhook-service
            path: /convert
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: admissionchecks.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: AdmissionCheck
      listKind: AdmissionCheckList
      plural: admissionchecks
      singular: admissioncheck
      shortNames:
      - ac
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A controller's consent, which a workload needs after its quota is reserved.
          type: object
          properties:
            spec:
              type: object
              properties:
                controllerName:
                  type: string
                  minLength: 1
                  maxLength: 253
                  x-kubernetes-validations:
                  - rule: self == oldSelf
                    message: cannot be changed
                parameters:
                  type: object
                  properties:
                    apiGroup:
                      type: string
                      pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                      maxLength: 253
                    kind:
                      type: string
                      pattern: ^[A-Za-z](?:[-A-Za-z0-9]*[A-Za-z0-9])?$
                      maxLength: 63
                    name:
                      type: string
                      pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$
                      maxLength: 63
                  required:
                  - apiGroup
                  - kind
                  - name
              required:
              - controllerName
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
          required:
          - spec
    - name: v1beta1
      served: true
      storage: false
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A controller's consent, which a workload needs after its quota is reserved.
          type: object
          properties:
            spec:
              type: object
              properties:
                controllerName:
                  type: string
                  minLength: 1
                  maxLength: 253
                  x-kubernetes-validations:
                  - rule: self == oldSelf
                    message: cannot be changed
                parameters:
                  type: object
                  properties:
                    apiGroup:
                      type: string
                      pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                      maxLength: 253
                    kind:
                      type: string
                      pattern: ^[A-Za-z](?:[-A-Za-z0-9]*[A-Za-z0-9])?$
                      maxLength: 63
                    name:
                      type: string
                      pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$
                      maxLength: 63
                  required:
                  - apiGroup
                  - kind
                  - name
                retryDelayMinutes:
                  type: integer
              required:
              - controllerName
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
          required:
          - spec
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: provisioningrequestconfigs.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: ProvisioningRequestConfig
      listKind: ProvisioningRequestConfigList
      plural: provisioningrequestconfigs
      singular: provisioningrequestconfig
      shortNames:
      - prc
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: How an admission check asks an autoscaler for nodes.
          type: object
          properties:
            spec:
              type: object
              properties:
                provisioningClassName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                parameters:
                  type: object
                  additionalProperties:
                    type: string
                    maxLength: 255
                  maxProperties: 100
                managedResources:
                  type: array
                  items:
                    type: string
                  maxItems: 100
                  x-kubernetes-list-type: set
                retryStrategy:
                  type: object
                  properties:
                    backoffLimitCount:
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                      default: 3
                    backoffBaseSeconds:
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                      default: 60
                    backoffMaxSeconds:
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                      default: 1800
                  default:
                    backoffLimitCount: 3
                    backoffBaseSeconds: 60
                    backoffMaxSeconds: 1800
                podSetUpdates:
                  type: object
                  properties:
                    nodeSelector:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                          valueFromProvisioningClassDetail:
                            type: string
                            minLength: 1
                            maxLength: 32768
                        required:
                        - key
                        - valueFromProvisioningClassDetail
                      maxItems: 8
                podSetMergePolicy:
                  type: string
                  enum:
                  - IdenticalPodTemplates
                  - IdenticalWorkloadSchedulingRequirements
              required:
              - provisioningClassName
          required:
          - spec
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          description: How an admission check asks an autoscaler for nodes.
          type: object
          properties:
            spec:
              type: object
              properties:
                provisioningClassName:
                  type: string
                  pattern: ^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
                parameters:
                  type: object
                  additionalProperties:
                    type: string
                    maxLength: 255
                  maxProperties: 100
                managedResources:
                  type: array
                  items:
                    type: string
                  maxItems: 100
                  x-kubernetes-list-type: set
                retryStrategy:
                  type: object
                  properties:
                    backoffLimitCount:
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                      default: 3
                    backoffBaseSeconds:
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                      default: 60
                    backoffMaxSeconds:
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                      default: 1800
                  default:
                    backoffLimitCount: 3
                    backoffBaseSeconds: 60
                    backoffMaxSeconds: 1800
                podSetUpdates:
                  type: object
                  properties:
                    nodeSelector:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                          valueFromProvisioningClassDetail:
                            type: string
                            minLength: 1
                            maxLength: 32768
                        required:
                        - key
                        - valueFromProvisioningClassDetail
                      maxItems: 8
                podSetMergePolicy:
                  type: string
                  enum:
                  - IdenticalPodTemplates
                  - IdenticalWorkloadSchedulingRequirements
              required:
              - provisioningClassName
          required:
          - spec
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: multikueueconfigs.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: MultiKueueConfig
      listKind: MultiKueueConfigList
      plural: multikueueconfigs
      singular: multikueueconfig
      shortNames:
      - mkconf
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The worker clusters that an admission check sends jobs to.
          type: object
          properties:
            spec:
              type: object
              properties:
                clusters:
                  type: array
                  items:
                    type: string
                    maxLength: 256
                  minItems: 1
                  maxItems: 20
                  x-kubernetes-validations:
                  - rule: self.all(name, self.exists_one(other, other == name))
                    message: must be unique
                quotaManagement:
                  type: string
                  enum:
                  - Automated
                  - Manual
              required:
              - clusters
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          description: The worker clusters that an admission check sends jobs to.
          type: object
          properties:
            spec:
              type: object
              properties:
                clusters:
                  type: array
                  items:
                    type: string
                    maxLength: 256
                  minItems: 1
                  maxItems: 20
                  x-kubernetes-validations:
                  - rule: self.all(name, self.exists_one(other, other == name))
                    message: must be unique
              required:
              - clusters
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: multikueueclusters.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: MultiKueueCluster
      listKind: MultiKueueClusterList
      plural: multikueueclusters
      singular: multikueuecluster
      shortNames:
      - mkc
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Connected
        jsonPath: .status.conditions[?(@.type=='Active')].status
        type: string
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A worker cluster, and how to reach it.
          type: object
          properties:
            spec:
              type: object
              properties:
                clusterSource:
                  type: object
                  properties:
                    kubeConfig:
                      type: object
                      properties:
                        location:
                          type: string
                          minLength: 1
                          maxLength: 256
                        locationType:
                          type: string
                          enum:
                          - Path
                          - Secret
                          default: Secret
                      required:
                      - location
                    clusterProfileRef:
                      type: object
                      properties:
                        name:
                          type: string
                          minLength: 1
                          maxLength: 256
                      required:
                      - name
                  minProperties: 1
                  maxProperties: 1
              required:
              - clusterSource
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
    - name: v1beta1
      served: true
      storage: false
      additionalPrinterColumns:
      - name: Connected
        jsonPath: .status.conditions[?(@.type=='Active')].status
        type: string
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A worker cluster, and how to reach it.
          type: object
          properties:
            spec:
              type: object
              properties:
                kubeConfig:
                  type: object
                  properties:
                    location:
                      type: string
                      minLength: 1
                      maxLength: 256
                    locationType:
                      type: string
                      enum:
                      - Path
                      - Secret
                      default: Secret
                  required:
                  - location
                clusterProfileRef:
                  type: object
                  properties:
                    name:
                      type: string
                      minLength: 1
                      maxLength: 256
                  required:
                  - name
              minProperties: 1
              maxProperties: 1
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
    conversion:
      strategy: Webhook
      webhook:
        conversionReviewVersions:
        - v1
        clientConfig:
          service:
            namespace: bayplan-system
            name: bayplan-webhook-service
            path: /convert
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: topologies.kueue.x-k8s.io
  spec:
    group: kueue.x-k8s.io
    names:
      kind: Topology
      listKind: TopologyList
      plural: topologies
      singular: topology
      shortNames:
      - topo
    scope: Cluster
    versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The node labels that name a data centre's levels, from the widest to the narrowest.
          type: object
          properties:
            spec:
              type: object
              properties:
                levels:
                  type: array
                  items:
                    type: object
                    properties:
                      nodeLabel:
                        type: string
                        minLength: 1
                        maxLength: 316
                    required:
                    - nodeLabel
                  minItems: 1
                  maxItems: 16
                  x-kubernetes-validations:
                  - rule: self == oldSelf || self[size(self) - 1].nodeLabel == 'kubernetes.io/hostname' && oldSelf[size(oldSelf)
                      - 1].nodeLabel == 'kubernetes.io/hostname'
                    message: can be changed only while the last level is and stays kubernetes.io/hostname
              required:
              - levels
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          description: The node labels that name a data centre's levels, from the widest to the narrowest.
          type: object
          properties:
            spec:
              type: object
              properties:
                levels:
                  type: array
                  items:
                    type: object
                    properties:
                      nodeLabel:
                        type: string
                        minLength: 1
                        maxLength: 316
                    required:
                    - nodeLabel
                  minItems: 1
                  maxItems: 16
                  x-kubernetes-validations:
                  - rule: self == oldSelf || self[size(self) - 1].nodeLabel == 'kubernetes.io/hostname' && oldSelf[size(oldSelf)
                      - 1].nodeLabel == 'kubernetes.io/hostname'
                    message: can be changed only while the last level is and stays kubernetes.io/hostname
              required:
              - levels
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: noderesourcetopologies.topology.node.k8s.io
    annotations:
      api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
  spec:
    group: topology.node.k8s.io
    names:
      kind: NodeResourceTopology
      listKind: NodeResourceTopologyList
      plural: noderesourcetopologies
      singular: noderesourcetopology
      shortNames:
      - node-res-topo
    scope: Cluster
    versions:
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            zones:
              type: array
              items:
                type: object
                properties:
                  name:
                    type: string
                  type:
                    type: string
                  parent:
                    type: string
                  attributes:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                      required:
                      - name
                      - value
                  costs:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        value:
                          type: integer
                          format: int64
                      required:
                      - name
                      - value
                  resources:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        capacity:
                          anyOf:
                          - type: integer
                          - type: string
                          x-kubernetes-int-or-string: true
                        allocatable:
                          anyOf:
                          - type: integer
                          - type: string
                          x-kubernetes-int-or-string: true
                        available:
                          anyOf:
                          - type: integer
                          - type: string
                          x-kubernetes-int-or-string: true
                      required:
                      - allocatable
                      - available
                      - capacity
                      - name
                required:
                - name
                - type
            topologyPolicies:
              type: array
              items:
                type: string
          required:
          - topologyPolicies
          - zones
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            zones:
              type: array
              items:
                type: object
                properties:
                  name:
                    type: string
                  type:
                    type: string
                  parent:
                    type: string
                  attributes:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                      required:
                      - name
                      - value
                  costs:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        value:
                          type: integer
                          format: int64
                      required:
                      - name
                      - value
                  resources:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        capacity:
                          anyOf:
                          - type: integer
                          - type: string
                          x-kubernetes-int-or-string: true
                        allocatable:
                          anyOf:
                          - type: integer
                          - type: string
                          x-kubernetes-int-or-string: true
                        available:
                          anyOf:
                          - type: integer
                          - type: string
                          x-kubernetes-int-or-string: true
                      required:
                      - allocatable
                      - available
                      - capacity
                      - name
                required:
                - name
                - type
            topologyPolicies:
              type: array
              items:
                type: string
            attributes:
              type: array
              items:
                type: object
                properties:
                  name:
                    type: string
                  value:
                    type: string
                required:
                - name
                - value
          required:
          - zones
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: reservations.bayplan.dev
  spec:
    group: bayplan.dev
    names:
      kind: Reservation
      listKind: ReservationList
      plural: reservations
      singular: reservation
      shortNames:
      - rsv
    scope: Cluster
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Phase
        jsonPath: .status.phase
        type: string
      - name: Start
        jsonPath: .spec.start
        type: string
      - name: End
        jsonPath: .spec.end
        type: string
      - name: Nodes
        jsonPath: .status.nodeCount
        type: integer
      - name: Queues
        jsonPath: .spec.clusterQueues
        type: string
      - name: Requeues
        jsonPath: .status.requeueCount
        type: integer
      - name: Ready
        jsonPath: .status.conditions[?(@.type=='Ready')].status
        type: string
      - name: Message
        jsonPath: .status.conditions[?(@.type=='Ready')].message
        type: string
        priority: 1
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: Nodes that are booked from a start to an end, for some queues or for maintenance.
          type: object
          properties:
            spec:
              type: object
              properties:
                start:
                  type: string
                  format: date-time
                end:
                  type: string
                  format: date-time
                nodeSelector:
                  type: object
                  additionalProperties:
                    type: string
                    maxLength: 253
                  maxProperties: 16
                nodes:
                  type: integer
                  minimum: 1
                  maximum: 1000000
                clusterQueues:
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  maxItems: 64
                lead:
                  type: string
                  pattern: ^\+?(?:0|(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[nu\x{00b5}\x{03bc}m]?s|m|h|d))+)$
                  default: 24h
              required:
              - start
              - end
              x-kubernetes-validations:
              - rule: self.end > self.start
                message: must be after the start
                fieldPath: .end
            status:
              type: object
              properties:
                phase:
                  type: string
                nodeCount:
                  type: integer
                nodes:
                  type: array
                  items:
                    type: string
                requeueCount:
                  type: integer
                requeues:
                  type: array
                  items:
                    type: object
                    properties:
                      kind:
                        type: string
                      namespace:
                        type: string
                      name:
                        type: string
                      pods:
                        type: integer
                      queue:
                        type: string
                      deleted:
                        type: boolean
                conflicts:
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                      message:
                        type: string
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                    - type
                    - status
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                  - type
          required:
          - spec
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: queuereports.bayplan.dev
  spec:
    group: bayplan.dev
    names:
      kind: QueueReport
      listKind: QueueReportList
      plural: queuereports
      singular: queuereport
      shortNames: []
    scope: Namespaced
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Changed
        jsonPath: .time
        type: date
      schema:
        openAPIV3Schema:
          description: A namespace's queues, and why its jobs wait, as bayplan's commands read them.
          type: object
          properties:
            time:
              type: string
              format: date-time
            data:
              type: string
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: nodereports.bayplan.dev
  spec:
    group: bayplan.dev
    names:
      kind: NodeReport
      listKind: NodeReportList
      plural: nodereports
      singular: nodereport
      shortNames: []
    scope: Cluster
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Changed
        jsonPath: .time
        type: date
      schema:
        openAPIV3Schema:
          description: Some nodes' free GPUs, and what keeps them out of use, as bayplan nodes reads them.
          type: object
          properties:
            time:
              type: string
              format: date-time
            data:
              type: string
