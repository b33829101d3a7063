# Written by scripts/update-chart from src/bayplan/install/. Do not edit.
always:
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    name: bayplan
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - namespaces
    - limitranges
    - resourcequotas
    - nodes
    - persistentvolumes
    - persistentvolumeclaims
    - pods
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.sh
    resources:
    - nodepools
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - podgroups
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - workloads
    - podgroups
    - priorityclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csidrivers
    - csinodes
    - csistoragecapacities
    - volumeattachments
    verbs:
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - deviceclasses
    - devicetaintrules
    - resourceslices
    - resourceclaimtemplates
    - resourceclaims
    verbs:
    - list
    - watch
  - apiGroups:
    - topology.node.k8s.io
    resources:
    - noderesourcetopologies
    verbs:
    - list
    - watch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - topologies
    - resourceflavors
    - cohorts
    - admissionchecks
    - clusterqueues
    - localqueues
    - workloadpriorityclasses
    - workloads
    - provisioningrequestconfigs
    - multikueueconfigs
    - multikueueclusters
    verbs:
    - list
    - watch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - clustertrainingruntimes
    - trainingruntimes
    - trainjobs
    verbs:
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - list
    - watch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - list
    - watch
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - list
    - watch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - list
    - watch
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - list
    - watch
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    - statefulsets
    verbs:
    - list
    - watch
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets
    verbs:
    - list
    - watch
  - apiGroups:
    - bayplan.dev
    resources:
    - reservations
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - persistentvolumes
    - persistentvolumeclaims
    - pods/status
    verbs:
    - patch
  - apiGroups:
    - resource.k8s.io
    resources:
    - resourceclaims
    verbs:
    - create
    - patch
  - apiGroups:
    - resource.k8s.io
    resources:
    - resourceclaims/status
    - resourceclaims/binding
    verbs:
    - patch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - patch
    - delete
  - apiGroups:
    - ""
    resources:
    - pods/binding
    - events
    verbs:
    - create
  - apiGroups:
    - topology.node.k8s.io
    resources:
    - noderesourcetopologies
    verbs:
    - delete
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - batch
    resources:
    - jobs
    - jobs/status
    verbs:
    - patch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - patch
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - patch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - patch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - patch
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - patch
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - patch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads
    verbs:
    - create
    - patch
    - delete
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads/status
    - clusterqueues/status
    - localqueues/status
    - cohorts/status
    verbs:
    - update
    - patch
  - apiGroups:
    - bayplan.dev
    resources:
    - reservations/status
    verbs:
    - update
    - patch
  - apiGroups:
    - bayplan.dev
    resources:
    - queuereports
    - nodereports
    verbs:
    - list
    - create
    - patch
    - delete
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - podgroups/status
    verbs:
    - patch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - podgroups/status
    verbs:
    - patch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - hami-scheduler-device
    verbs:
    - list
    - watch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    resourceNames:
    - c1f6bfd2.kueue.x-k8s.io
    verbs:
    - list
    - watch
    - patch
  - apiGroups:
    - batch.volcano.sh
    resources:
    - jobs
    verbs:
    - list
    - watch
  - apiGroups:
    - argoproj.io
    resources:
    - workflows
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - elasticquotas
    verbs:
    - list
    - watch
  - apiGroups:
    - appgroup.diktyo.x-k8s.io
    resources:
    - appgroups
    verbs:
    - list
    - watch
  - apiGroups:
    - networktopology.diktyo.x-k8s.io
    resources:
    - networktopologies
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.sigs.k8s.io
    resources:
    - podgroups
    verbs:
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: bayplan
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: bayplan
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-election
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    resourceNames:
    - c1f6bfd2.kueue.x-k8s.io
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
  - apiGroups:
    - ""
    resources:
    - namespaces
    resourceNames:
    - kueue-system
    verbs:
    - create
    - patch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: bayplan-election
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: bayplan-election
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-checks
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - admissionchecks/status
    - multikueueclusters/status
    verbs:
    - patch
  - apiGroups:
    - batch
    resources:
    - jobs/status
    verbs:
    - patch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets/status
    verbs:
    - patch
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs/status
    - pytorchjobs/status
    - tfjobs/status
    - xgboostjobs/status
    - paddlejobs/status
    - jaxjobs/status
    verbs:
    - patch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs/status
    verbs:
    - patch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs/status
    - rayclusters/status
    - rayservices/status
    verbs:
    - patch
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers/status
    verbs:
    - patch
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - get
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - get
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - get
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - get
  - apiGroups:
    - autoscaling.x-k8s.io
    resources:
    - provisioningrequests
    verbs:
    - list
    - watch
    - create
    - delete
  - apiGroups:
    - ""
    resources:
    - podtemplates
    verbs:
    - list
    - watch
    - create
    - patch
    - delete
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: bayplan-checks
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: bayplan-checks
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: bayplan-checks
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - secrets
    verbs:
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: bayplan-checks
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: bayplan-checks
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    name: bayplan-agent
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-agent
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    - pods
    verbs:
    - list
    - watch
  - apiGroups:
    - topology.node.k8s.io
    resources:
    - noderesourcetopologies
    verbs:
    - list
    - watch
    - create
    - patch
    - delete
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: bayplan-agent
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: bayplan-agent
  subjects:
  - kind: ServiceAccount
    name: bayplan-agent
    namespace: bayplan-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: bayplan-run-times
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - bayplan-run-times
    verbs:
    - list
    - watch
    - create
    - patch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: bayplan-run-times
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: bayplan-run-times
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: bayplan-placeholders
    labels:
      bayplan.dev/installed: "true"
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        resources:
        - pods
        operations:
        - CREATE
        - UPDATE
      namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: bayplan-system
    matchConditions:
    - name: scheduler
      expression: request.userInfo.username == 'system:serviceaccount:bayplan-system:bayplan'
    - name: placeholder
      expression: oldObject == null || object.metadata.name.startsWith('placeholder-')
    validations:
    - expression: object.metadata.name.startsWith('placeholder-') && 'bayplan.dev/placeholder' in object.metadata.?labels.orValue({})
      message: bayplan may create only placeholder pods
      reason: Forbidden
    - expression: dyn(object.spec).all(key, key in ['containers', 'schedulerName', 'automountServiceAccountToken', 'nodeSelector',
        'affinity', 'tolerations', 'dnsPolicy', 'enableServiceLinks', 'restartPolicy', 'terminationGracePeriodSeconds', 'securityContext',
        'priority', 'priorityClassName', 'preemptionPolicy', 'serviceAccount', 'serviceAccountName', 'imagePullSecrets'])
        && size(dyn(object.spec).securityContext) == 0
      message: bayplan may create only placeholder pods
      reason: Forbidden
    - expression: dyn(object.spec).schedulerName == 'bayplan'
      message: bayplan may create only placeholder pods
      reason: Forbidden
    - expression: dyn(object.spec).?automountServiceAccountToken.orValue(true) == false
      message: bayplan may create only placeholder pods
      reason: Forbidden
    - expression: dyn(object.spec).?serviceAccountName.orValue('default') == 'default'
      message: bayplan may create only placeholder pods
      reason: Forbidden
    - expression: dyn(object.spec).containers.all(each, each.image == 'bayplan.invalid/placeholder' && each.all(key, key in
        ['name', 'image', 'resources', 'securityContext', 'imagePullPolicy', 'terminationMessagePath', 'terminationMessagePolicy']))
      message: bayplan may create only placeholder pods
      reason: Forbidden
    - expression: dyn(object.spec).containers.all(each, each.?securityContext.?allowPrivilegeEscalation.orValue(true) == false)
      message: bayplan may create only placeholder pods
      reason: Forbidden
    - expression: dyn(object.spec).containers.all(each, !each.?securityContext.?capabilities.?add.hasValue())
      message: bayplan may create only placeholder pods
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: bayplan-placeholders
    labels:
      bayplan.dev/installed: "true"
  spec:
    policyName: bayplan-placeholders
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: bayplan-nodes
    labels:
      bayplan.dev/installed: "true"
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        resources:
        - nodes
        operations:
        - UPDATE
    matchConditions:
    - name: scheduler
      expression: request.userInfo.username == 'system:serviceaccount:bayplan-system:bayplan'
    validations:
    - expression: dyn(object).?spec == dyn(oldObject).?spec
      message: bayplan may change only bayplan.dev/kept, cluster-autoscaler.kubernetes.io/scale-down-disabled, karpenter.sh/do-not-disrupt,
        hami.io/mutex.lock
      reason: Forbidden
    - expression: dyn(object).metadata.?labels == dyn(oldObject).metadata.?labels
      message: bayplan may change only bayplan.dev/kept, cluster-autoscaler.kubernetes.io/scale-down-disabled, karpenter.sh/do-not-disrupt,
        hami.io/mutex.lock
      reason: Forbidden
    - expression: dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers
      message: bayplan may change only bayplan.dev/kept, cluster-autoscaler.kubernetes.io/scale-down-disabled, karpenter.sh/do-not-disrupt,
        hami.io/mutex.lock
      reason: Forbidden
    - expression: dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences
      message: bayplan may change only bayplan.dev/kept, cluster-autoscaler.kubernetes.io/scale-down-disabled, karpenter.sh/do-not-disrupt,
        hami.io/mutex.lock
      reason: Forbidden
    - expression: object.metadata.?annotations.orValue({}).all(key, key in ['bayplan.dev/kept', 'cluster-autoscaler.kubernetes.io/scale-down-disabled',
        'karpenter.sh/do-not-disrupt', 'hami.io/mutex.lock'] || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
      message: bayplan may change only bayplan.dev/kept, cluster-autoscaler.kubernetes.io/scale-down-disabled, karpenter.sh/do-not-disrupt,
        hami.io/mutex.lock
      reason: Forbidden
    - expression: oldObject.metadata.?annotations.orValue({}).all(key, key in ['bayplan.dev/kept', 'cluster-autoscaler.kubernetes.io/scale-down-disabled',
        'karpenter.sh/do-not-disrupt', 'hami.io/mutex.lock'] || oldObject.metadata.?annotations[?key] == object.metadata.?annotations[?key])
      message: bayplan may change only bayplan.dev/kept, cluster-autoscaler.kubernetes.io/scale-down-disabled, karpenter.sh/do-not-disrupt,
        hami.io/mutex.lock
      reason: Forbidden
    - expression: oldObject.metadata.?annotations[?'hami.io/node-nvidia-register'].hasValue() || oldObject.metadata.?annotations[?'hami.io/mutex.lock']
        == object.metadata.?annotations[?'hami.io/mutex.lock']
      message: bayplan may change hami.io/mutex.lock only on a node that has hami.io/node-nvidia-register
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: bayplan-nodes
    labels:
      bayplan.dev/installed: "true"
  spec:
    policyName: bayplan-nodes
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: bayplan-flavors
    labels:
      bayplan.dev/installed: "true"
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - kueue.x-k8s.io
        apiVersions:
        - '*'
        resources:
        - resourceflavors
        operations:
        - UPDATE
    matchConditions:
    - name: scheduler
      expression: request.userInfo.username == 'system:serviceaccount:bayplan-system:bayplan'
    validations:
    - expression: dyn(object).?spec == dyn(oldObject).?spec
      message: bayplan may change only bayplan.dev/not-grown
      reason: Forbidden
    - expression: dyn(object).metadata.?labels == dyn(oldObject).metadata.?labels
      message: bayplan may change only bayplan.dev/not-grown
      reason: Forbidden
    - expression: dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers
      message: bayplan may change only bayplan.dev/not-grown
      reason: Forbidden
    - expression: dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences
      message: bayplan may change only bayplan.dev/not-grown
      reason: Forbidden
    - expression: object.metadata.?annotations.orValue({}).all(key, key in ['bayplan.dev/not-grown'] || object.metadata.?annotations[?key]
        == oldObject.metadata.?annotations[?key])
      message: bayplan may change only bayplan.dev/not-grown
      reason: Forbidden
    - expression: oldObject.metadata.?annotations.orValue({}).all(key, key in ['bayplan.dev/not-grown'] || oldObject.metadata.?annotations[?key]
        == object.metadata.?annotations[?key])
      message: bayplan may change only bayplan.dev/not-grown
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: bayplan-flavors
    labels:
      bayplan.dev/installed: "true"
  spec:
    policyName: bayplan-flavors
    validationActions:
    - Deny
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-autoscaling
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - cluster-autoscaler-status
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - patch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - resourceflavors
    verbs:
    - patch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: bayplan-autoscaling
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: bayplan-autoscaling
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: bayplan-autoscaling
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - create
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: bayplan-autoscaling
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: bayplan-autoscaling
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: bayplan-hami-cards
    labels:
      bayplan.dev/installed: "true"
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - ""
        apiVersions:
        - '*'
        resources:
        - pods
        operations:
        - UPDATE
      objectSelector:
        matchExpressions:
        - key: hami.io/vgpu-node
          operator: Exists
    matchConditions:
    - name: changed
      expression: has(oldObject.spec.nodeName) && oldObject.metadata.?annotations[?'hami.io/vgpu-devices-allocated'].hasValue()
        && !(oldObject.metadata.?annotations[?'hami.io/vgpu-devices-allocated'] == object.metadata.?annotations[?'hami.io/vgpu-devices-allocated']
        && oldObject.metadata.?annotations[?'hami.io/vgpu-node'] == object.metadata.?annotations[?'hami.io/vgpu-node'] &&
        (!oldObject.metadata.?labels[?'hami.io/vgpu-node'].hasValue() || object.metadata.?labels[?'hami.io/vgpu-node'].hasValue()))
    validations:
    - expression: authorizer.group('').resource('nodes').check('patch').allowed()
      message: hami.io/vgpu-devices-allocated and hami.io/vgpu-node record the cards of a bound pod; only those who may patch
        nodes can change them
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: bayplan-hami-cards
    labels:
      bayplan.dev/installed: "true"
  spec:
    policyName: bayplan-hami-cards
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: bayplan-agent
    labels:
      bayplan.dev/installed: "true"
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - topology.node.k8s.io
        apiVersions:
        - '*'
        resources:
        - noderesourcetopologies
        operations:
        - CREATE
        - UPDATE
        - DELETE
    matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:bayplan-system:bayplan-agent'
    validations:
    - expression: 'request.userInfo.?extra[?''authentication.kubernetes.io/node-name''].orValue([]) == [(object == null ?
        oldObject : object).metadata.name]'
      message: an agent may write only the report of the node that its token is bound to
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: bayplan-agent
    labels:
      bayplan.dev/installed: "true"
  spec:
    policyName: bayplan-agent
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: bayplan-workloads
    labels:
      bayplan.dev/installed: "true"
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiGroups:
        - kueue.x-k8s.io
        apiVersions:
        - v1beta2
        resources:
        - workloads
        - workloads/status
        operations:
        - CREATE
        - UPDATE
    matchConditions:
    - name: matters
      expression: request.userInfo.username != 'system:serviceaccount:bayplan-system:bayplan' && !has(object.metadata.deletionTimestamp)
    variables:
    - name: byScheduler
      expression: has(object.metadata.ownerReferences) && !request.?options.?fieldManager.orValue('').startsWith('kubectl')
        && authorizer.group('').resource('pods').subresource('binding').namespace(request.namespace).check('create').allowed()
    - name: reserved
      expression: (has(object.status) && has(object.status.conditions) && object.status.conditions.exists(c, c.type == 'QuotaReserved'
        && c.status == 'True'))
    - name: wasReserved
      expression: oldObject != null && (has(oldObject.status) && has(oldObject.status.conditions) && oldObject.status.conditions.exists(c,
        c.type == 'QuotaReserved' && c.status == 'True'))
    - name: podSets
      expression: object.?spec.?podSets.orValue([])
    - name: changedPodSets
      expression: '(oldObject != null && object.?spec.?podSets == oldObject.?spec.?podSets) ? [] : variables.podSets'
    - name: resources
      expression: variables.changedPodSets.map(s, s.template.?spec.orValue({})).map(pod, ([pod] + pod.?containers.orValue([])
        + pod.?initContainers.orValue([])).map(c, c.?resources.orValue({})))
    - name: elastic
      expression: object.metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') == 'true'
    - name: assignments
      expression: object.?status.?admission.?podSetAssignments.orValue([])
    - name: changedAssignments
      expression: '(oldObject != null && object.?status.?admission == oldObject.?status.?admission) ? [] : variables.assignments'
    - name: checks
      expression: object.?status.?admissionChecks.orValue([])
    - name: changedChecks
      expression: '(oldObject != null && object.?status.?admissionChecks == oldObject.?status.?admissionChecks) ? [] : variables.checks'
    - name: reclaimable
      expression: object.?status.?reclaimablePods.orValue([])
    validations:
    - expression: '!variables.wasReserved || (oldObject != null && object.?spec.?priorityClassRef == oldObject.?spec.?priorityClassRef)
        || [object, oldObject].all(w, w.?spec.?priorityClassRef.?kind.orValue('''') == ''WorkloadPriorityClass'')'
      message: 'spec.priorityClassRef: is immutable while quota is reserved, but for the name of a WorkloadPriorityClass'
      reason: Forbidden
    - expression: (oldObject != null && object.?spec == oldObject.?spec) || !object.?spec.?priorityClassRef.hasValue() ||
        has(object.spec.priority) && [object.spec.priorityClassRef].all(r, r.name.matches("^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$")
        && r.group + '/' + r.kind in ['scheduling.k8s.io/PriorityClass', 'kueue.x-k8s.io/WorkloadPriorityClass'])
      message: 'spec.priorityClassRef: must name a scheduling.k8s.io/PriorityClass or a kueue.x-k8s.io/WorkloadPriorityClass,
        and needs spec.priority'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.changedPodSets.all(s, s.name.matches("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")))
      message: 'spec.podSets.name: must be at most 63 lower-case letters, digits and ''-'''
      reason: Forbidden
    - expression: variables.byScheduler || (variables.changedPodSets.all(s, s.?minCount.orValue(0) <= s.count))
      message: 'spec.podSets.minCount: must not be above the count'
      reason: Forbidden
    - expression: 'variables.byScheduler || (size(variables.changedPodSets.filter(s, has(s.minCount))) <= (variables.elastic
        ? 0 : 1))'
      message: 'spec.podSets.minCount: at most one pod set can have it, and none of an elastic job'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.resources.all(pod, pod.all(r, [r.?requests.orValue({}), r.?limits.orValue({})].all(amounts,
        amounts.all(name, isQuantity(string(amounts[name])) && !quantity(string(amounts[name])).isLessThan(quantity('0')))))))
      message: 'spec.podSets.template: requests and limits must be quantities, and not negative'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.resources.all(pod, pod.all(r, [r.?requests.orValue({}), r.?limits.orValue({})].all(amounts,
        amounts.all(name, name != 'pods')))))
      message: 'spec.podSets.template: the resource ''pods'' is reserved for quota'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.changedPodSets.all(s, s.template.?metadata.?labels.orValue({}).all(k,
        k.matches("^([a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")
        && s.template.?metadata.?labels.value()[k].matches("^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$")) && s.template.?metadata.?annotations.orValue({}).all(k,
        k.lowerAscii().matches("^([a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"))))
      message: 'spec.podSets.template.metadata: has an invalid label or annotation'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.changedPodSets.map(s, s.?topologyRequest.orValue({})).all(t, has(t.podSetSliceRequiredTopology)
        == has(t.podSetSliceSize) && t.?podSetSliceSize.orValue(1) > 0 && t.?podsetSliceRequiredTopologyConstraints.orValue([]).all(layer,
        layer.size > 0)))
      message: 'spec.podSets.topologyRequest: a slice needs both a topology and a size above 0'
      reason: Forbidden
    - expression: variables.byScheduler || (!variables.wasReserved || (oldObject != null && object.?spec.?podSets == oldObject.?spec.?podSets)
        || variables.podSets.map(s, s.name) == oldObject.spec.podSets.map(s, s.name) && variables.podSets.all(s, oldObject.spec.podSets.exists(old,
        old.name == s.name && s.count <= old.count && s.template == old.template && s.?minCount == old.?minCount && s.?topologyRequest
        == old.?topologyRequest)))
      message: 'spec.podSets: is immutable while quota is reserved, but for a lower count'
      reason: Forbidden
    - expression: variables.byScheduler || (oldObject == null || object.metadata.?annotations[?'kueue.x-k8s.io/admission-gated-by'].orValue('').split(',').map(gate,
        gate.trim()).filter(gate, gate != '').all(kept, kept in oldObject.metadata.?annotations[?'kueue.x-k8s.io/admission-gated-by'].orValue('').split(',').map(gate,
        gate.trim()).filter(gate, gate != '')))
      message: 'metadata.annotations[kueue.x-k8s.io/admission-gated-by]: gates can only be removed after creation'
      reason: Forbidden
    - expression: variables.byScheduler || (!variables.reserved || has(object.status.admission) || variables.wasReserved &&
        !has(oldObject.status.admission))
      message: 'status.admission: must be set while QuotaReserved is true'
      reason: Forbidden
    - expression: variables.byScheduler || (!variables.reserved || !has(object.status.admission) || (oldObject != null &&
        object.?status.?admission == oldObject.?status.?admission) || object.status.admission.?clusterQueue.orValue('').matches("^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$")
        && size(variables.assignments) == size(variables.podSets) && variables.podSets.all(s, variables.assignments.exists(a,
        a.name == s.name)))
      message: 'status.admission: must name a ClusterQueue, and have one assignment for each pod set'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.changedAssignments.all(a, a.?delayedTopologyRequest.orValue('Ready')
        in ['Pending', 'Ready']))
      message: 'status.admission.podSetAssignments.delayedTopologyRequest: must be Pending or Ready'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.changedAssignments.all(a, a.?topologyAssignment.?slices.orValue([]).all(s,
        size(s.valuesPerLevel) == size(a.topologyAssignment.levels) && (!has(s.podCounts.individual) || size(s.podCounts.individual)
        == s.domainCount) && s.valuesPerLevel.all(v, has(v.universal) != has(v.individual) && (has(v.universal) || size(v.individual.roots)
        == s.domainCount)))))
      message: 'status.admission.podSetAssignments.topologyAssignment: a slice needs a value for each level and domain'
      reason: Forbidden
    - expression: variables.byScheduler || (oldObject == null || (oldObject != null && object.?status.?admission == oldObject.?status.?admission)
        || [object, oldObject].exists(w, !w.?status.?admission.hasValue()) || (oldObject != null && object.?status.?admission.?clusterQueue
        == oldObject.?status.?admission.?clusterQueue) && variables.assignments.all(a, oldObject.status.admission.?podSetAssignments.orValue([]).exists(old,
        old.name == a.name && old.?count == a.?count && old.?flavors == a.?flavors && old.?resourceUsage == a.?resourceUsage)))
      message: 'status.admission: is immutable once set, but for its topology'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.changedChecks.all(c, c.?podSetUpdates.orValue([]).all(u, variables.podSets.exists(s,
        s.name == u.name))))
      message: 'status.admissionChecks.podSetUpdates: must name pod sets of the Workload'
      reason: Forbidden
    - expression: 'variables.byScheduler || (variables.changedChecks.all(c, c.?podSetUpdates.orValue([]).all(u, u.?labels.orValue({}).all(k,
        k.matches("^([a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")
        && u.?labels.value()[k].matches("^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$")) && u.?nodeSelector.orValue({}).all(k,
        k.matches("^([a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")
        && u.?nodeSelector.value()[k].matches("^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$")) && u.?annotations.orValue({}).all(k,
        k.lowerAscii().matches("^([a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"))
        && u.?tolerations.orValue([]).all(t, t.?key.orValue('''') == '''' ? t.?operator.orValue('''') == ''Exists'' : t.key.matches("^([a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")))))'
      message: 'status.admissionChecks.podSetUpdates: has an invalid label, annotation, node selector or toleration'
      reason: Forbidden
    - expression: variables.byScheduler || (oldObject == null || variables.changedChecks.all(c, oldObject.?status.?admissionChecks.orValue([]).all(old,
        old.name != c.name || [old, c].exists(each, each.?state.orValue('') != 'Ready') || old.?podSetUpdates.orValue([])
        == c.?podSetUpdates.orValue([]))))
      message: 'status.admissionChecks.podSetUpdates: is immutable while the check is Ready'
      reason: Forbidden
    - expression: variables.byScheduler || (variables.reclaimable.all(r, oldObject != null && r in oldObject.?status.?reclaimablePods.orValue([])
        || variables.podSets.exists(s, s.name == r.name && r.count <= s.count)))
      message: 'status.reclaimablePods: must name pod sets of the Workload, with at most their counts'
      reason: Forbidden
    - expression: variables.byScheduler || (!variables.wasReserved || !variables.reserved || oldObject.status.?reclaimablePods.orValue([]).all(old,
        variables.reclaimable.exists(r, r.name == old.name && r.count >= old.count) || variables.elastic && variables.assignments.exists(a,
        a.name == old.name && variables.podSets.exists(s, s.name == a.name && s.count < a.?count.orValue(0)))))
      message: 'status.reclaimablePods: cannot go down while quota is reserved'
      reason: Forbidden
    - expression: variables.byScheduler || (!object.?status.?clusterName.hasValue() || size(object.status.?nominatedClusterNames.orValue([]))
        == 0 && ((oldObject != null && object.?status.?clusterName == oldObject.?status.?clusterName) || variables.elastic
        || object.status.clusterName in oldObject.?status.?nominatedClusterNames.orValue([])))
      message: 'status.clusterName: must be one of the nominatedClusterNames, which it replaces, and is then immutable'
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: bayplan-workloads
    labels:
      bayplan.dev/installed: "true"
  spec:
    policyName: bayplan-workloads
    validationActions:
    - Deny
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-user
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues
    - workloads
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    - events
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - bayplan.dev
    resources:
    - queuereports
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods/log
    verbs:
    - get
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - localqueues/pendingworkloads
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-node-viewer
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - bayplan.dev
    resources:
    - nodereports
    verbs:
    - get
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-queue-admin
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - resourceflavors
    - topologies
    - cohorts
    - clusterqueues
    - localqueues
    - workloadpriorityclasses
    - admissionchecks
    - provisioningrequestconfigs
    - multikueueconfigs
    - multikueueclusters
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - bayplan.dev
    resources:
    - reservations
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads
    verbs:
    - update
    - patch
    - delete
  - apiGroups:
    - bayplan.dev
    resources:
    - queuereports
    - nodereports
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - namespaces
    - limitranges
    - resourcequotas
    - nodes
    - persistentvolumes
    - persistentvolumeclaims
    - pods
    - events
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - karpenter.sh
    resources:
    - nodepools
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - podgroups
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - workloads
    - podgroups
    - priorityclasses
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csidrivers
    - csinodes
    - csistoragecapacities
    - volumeattachments
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - deviceclasses
    - devicetaintrules
    - resourceslices
    - resourceclaimtemplates
    - resourceclaims
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - topology.node.k8s.io
    resources:
    - noderesourcetopologies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - clustertrainingruntimes
    - trainingruntimes
    - trainjobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    - statefulsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - localqueues/pendingworkloads
    - clusterqueues/pendingworkloads
    verbs:
    - get
  - apiGroups:
    - rbac.authorization.k8s.io
    resources:
    - clusterrolebindings
    resourceNames:
    - bayplan
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - bayplan
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - cluster-autoscaler-status
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - bayplan-run-times
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - hami-scheduler-device
    verbs:
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-metrics-reader
    labels:
      bayplan.dev/installed: "true"
  rules:
  - nonResourceURLs:
    - /metrics
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-dashboard-viewer
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-batch-user
    labels:
      rbac.kueue.x-k8s.io/batch-user: "true"
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues
    - workloads
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs/status
    verbs:
    - get
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets/status
    verbs:
    - get
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs/status
    - pytorchjobs/status
    - tfjobs/status
    - xgboostjobs/status
    - paddlejobs/status
    - jaxjobs/status
    verbs:
    - get
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs/status
    verbs:
    - get
  - apiGroups:
    - ray.io
    resources:
    - rayjobs/status
    - rayclusters/status
    - rayservices/status
    verbs:
    - get
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications/status
    verbs:
    - get
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers/status
    verbs:
    - get
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets/status
    verbs:
    - get
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues/status
    - workloads/status
    verbs:
    - get
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - localqueues/pendingworkloads
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: kueue-batch-user-role
  aggregationRule:
    clusterRoleSelectors:
    - matchLabels:
        rbac.kueue.x-k8s.io/batch-user: "true"
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-batch-admin
    labels:
      rbac.kueue.x-k8s.io/batch-admin: "true"
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues
    - workloads
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs/status
    verbs:
    - get
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets/status
    verbs:
    - get
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs/status
    - pytorchjobs/status
    - tfjobs/status
    - xgboostjobs/status
    - paddlejobs/status
    - jaxjobs/status
    verbs:
    - get
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs/status
    verbs:
    - get
  - apiGroups:
    - ray.io
    resources:
    - rayjobs/status
    - rayclusters/status
    - rayservices/status
    verbs:
    - get
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications/status
    verbs:
    - get
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers/status
    verbs:
    - get
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets/status
    verbs:
    - get
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues/status
    - workloads/status
    - clusterqueues/status
    verbs:
    - get
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - localqueues/pendingworkloads
    - clusterqueues/pendingworkloads
    verbs:
    - get
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues
    - workloads
    - clusterqueues
    - cohorts
    - resourceflavors
    - topologies
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: kueue-batch-admin-role
  aggregationRule:
    clusterRoleSelectors:
    - matchLabels:
        rbac.kueue.x-k8s.io/batch-admin: "true"
ownCertificate:
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-webhooks
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - mutatingwebhookconfigurations
    resourceNames:
    - bayplan
    verbs:
    - list
    - watch
    - patch
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    resourceNames:
    - bayplan
    verbs:
    - list
    - watch
    - patch
  - apiGroups:
    - apiextensions.k8s.io
    resources:
    - customresourcedefinitions
    resourceNames:
    - clusterqueues.kueue.x-k8s.io
    - localqueues.kueue.x-k8s.io
    - workloads.kueue.x-k8s.io
    - multikueueclusters.kueue.x-k8s.io
    verbs:
    - list
    - watch
    - patch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: bayplan-webhooks
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: bayplan-webhooks
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: bayplan-webhooks
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - secrets
    resourceNames:
    - bayplan-webhook-server-cert
    verbs:
    - list
    - watch
    - patch
  - apiGroups:
    - ""
    resources:
    - secrets
    verbs:
    - create
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: bayplan-webhooks
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: bayplan-webhooks
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
withVolcano:
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - namespaces
    - limitranges
    - resourcequotas
    - nodes
    - persistentvolumes
    - persistentvolumeclaims
    - pods
    verbs:
    - list
    - watch
  - apiGroups:
    - karpenter.sh
    resources:
    - nodepools
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.volcano.sh
    resources:
    - queues
    - podgroups
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - podgroups
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - workloads
    - podgroups
    - priorityclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csidrivers
    - csinodes
    - csistoragecapacities
    - volumeattachments
    verbs:
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - deviceclasses
    - devicetaintrules
    - resourceslices
    - resourceclaimtemplates
    - resourceclaims
    verbs:
    - list
    - watch
  - apiGroups:
    - topology.node.k8s.io
    resources:
    - noderesourcetopologies
    verbs:
    - list
    - watch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - topologies
    - resourceflavors
    - cohorts
    - admissionchecks
    - clusterqueues
    - localqueues
    - workloadpriorityclasses
    - workloads
    - provisioningrequestconfigs
    - multikueueconfigs
    - multikueueclusters
    verbs:
    - list
    - watch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - clustertrainingruntimes
    - trainingruntimes
    - trainjobs
    verbs:
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - list
    - watch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - list
    - watch
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - list
    - watch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - list
    - watch
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - list
    - watch
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - list
    - watch
  - apiGroups:
    - batch.volcano.sh
    resources:
    - jobs
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    - statefulsets
    verbs:
    - list
    - watch
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets
    verbs:
    - list
    - watch
  - apiGroups:
    - bayplan.dev
    resources:
    - reservations
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - persistentvolumes
    - persistentvolumeclaims
    - pods/status
    verbs:
    - patch
  - apiGroups:
    - resource.k8s.io
    resources:
    - resourceclaims
    verbs:
    - create
    - patch
  - apiGroups:
    - resource.k8s.io
    resources:
    - resourceclaims/status
    - resourceclaims/binding
    verbs:
    - patch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - patch
    - delete
  - apiGroups:
    - ""
    resources:
    - pods/binding
    - events
    verbs:
    - create
  - apiGroups:
    - topology.node.k8s.io
    resources:
    - noderesourcetopologies
    verbs:
    - delete
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - batch
    resources:
    - jobs
    - jobs/status
    verbs:
    - patch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - patch
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - patch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - patch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - patch
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - patch
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - patch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads
    verbs:
    - create
    - patch
    - delete
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads/status
    - clusterqueues/status
    - localqueues/status
    - cohorts/status
    verbs:
    - update
    - patch
  - apiGroups:
    - bayplan.dev
    resources:
    - reservations/status
    verbs:
    - update
    - patch
  - apiGroups:
    - bayplan.dev
    resources:
    - queuereports
    - nodereports
    verbs:
    - list
    - create
    - patch
    - delete
  - apiGroups:
    - scheduling.volcano.sh
    resources:
    - podgroups
    - queues/status
    verbs:
    - patch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - podgroups/status
    verbs:
    - patch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - podgroups/status
    verbs:
    - patch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - hami-scheduler-device
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - volcano-scheduler-configmap
    verbs:
    - list
    - watch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    resourceNames:
    - c1f6bfd2.kueue.x-k8s.io
    verbs:
    - list
    - watch
    - patch
  - apiGroups:
    - batch.volcano.sh
    resources:
    - jobs
    verbs:
    - list
    - watch
  - apiGroups:
    - argoproj.io
    resources:
    - workflows
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - elasticquotas
    verbs:
    - list
    - watch
  - apiGroups:
    - appgroup.diktyo.x-k8s.io
    resources:
    - appgroups
    verbs:
    - list
    - watch
  - apiGroups:
    - networktopology.diktyo.x-k8s.io
    resources:
    - networktopologies
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.sigs.k8s.io
    resources:
    - podgroups
    verbs:
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-user
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - trainjobs
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - localqueues
    - workloads
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    - events
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - bayplan.dev
    resources:
    - queuereports
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch.volcano.sh
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - scheduling.volcano.sh
    resources:
    - podgroups
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods/log
    verbs:
    - get
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - localqueues/pendingworkloads
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-queue-admin
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - resourceflavors
    - topologies
    - cohorts
    - clusterqueues
    - localqueues
    - workloadpriorityclasses
    - admissionchecks
    - provisioningrequestconfigs
    - multikueueconfigs
    - multikueueclusters
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - bayplan.dev
    resources:
    - reservations
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
    - deletecollection
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads
    verbs:
    - update
    - patch
    - delete
  - apiGroups:
    - bayplan.dev
    resources:
    - queuereports
    - nodereports
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - namespaces
    - limitranges
    - resourcequotas
    - nodes
    - persistentvolumes
    - persistentvolumeclaims
    - pods
    - events
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - karpenter.sh
    resources:
    - nodepools
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - scheduling.volcano.sh
    resources:
    - queues
    - podgroups
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - scheduling.x-k8s.io
    resources:
    - podgroups
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - workloads
    - podgroups
    - priorityclasses
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csidrivers
    - csinodes
    - csistoragecapacities
    - volumeattachments
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - deviceclasses
    - devicetaintrules
    - resourceslices
    - resourceclaimtemplates
    - resourceclaims
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - topology.node.k8s.io
    resources:
    - noderesourcetopologies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - trainer.kubeflow.org
    resources:
    - clustertrainingruntimes
    - trainingruntimes
    - trainjobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - jobset.x-k8s.io
    resources:
    - jobsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - kubeflow.org
    resources:
    - mpijobs
    - pytorchjobs
    - tfjobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ray.io
    resources:
    - rayjobs
    - rayclusters
    - rayservices
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - workload.codeflare.dev
    resources:
    - appwrappers
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch.volcano.sh
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    - statefulsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - leaderworkerset.x-k8s.io
    resources:
    - leaderworkersets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - localqueues/pendingworkloads
    - clusterqueues/pendingworkloads
    verbs:
    - get
  - apiGroups:
    - rbac.authorization.k8s.io
    resources:
    - clusterrolebindings
    resourceNames:
    - bayplan
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - bayplan
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - cluster-autoscaler-status
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - bayplan-run-times
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - hami-scheduler-device
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - volcano-scheduler-configmap
    verbs:
    - list
    - watch
visibility:
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: kueue-pending-workloads-cq-viewer-role
    labels:
      rbac.kueue.x-k8s.io/batch-admin: "true"
  rules:
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - clusterqueues/pendingworkloads
    verbs:
    - get
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: kueue-pending-workloads-lq-viewer-role
    labels:
      rbac.kueue.x-k8s.io/batch-admin: "true"
      rbac.kueue.x-k8s.io/batch-user: "true"
  rules:
  - apiGroups:
    - visibility.kueue.x-k8s.io
    resources:
    - localqueues/pendingworkloads
    verbs:
    - get
    - list
    - watch
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata:
    name: v1beta2.visibility.kueue.x-k8s.io
    labels:
      bayplan.dev/installed: "true"
  spec:
    group: visibility.kueue.x-k8s.io
    version: v1beta2
    groupPriorityMinimum: 100
    versionPriority: 100
    service:
      name: bayplan-visibility-server
      namespace: bayplan-system
    insecureSkipTLSVerify: true
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata:
    name: v1beta1.visibility.kueue.x-k8s.io
    labels:
      bayplan.dev/installed: "true"
  spec:
    group: visibility.kueue.x-k8s.io
    version: v1beta1
    groupPriorityMinimum: 100
    versionPriority: 99
    service:
      name: bayplan-visibility-server
      namespace: bayplan-system
    insecureSkipTLSVerify: true
rulesToDeleteJobs:
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - delete
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - delete
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - paddlejobs
  - jaxjobs
  verbs:
  - delete
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - delete
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  - rayclusters
  - rayservices
  verbs:
  - delete
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - delete
- apiGroups:
  - workload.codeflare.dev
  resources:
  - appwrappers
  verbs:
  - delete
