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
    - pods/binding
    - events
    verbs:
    - create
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
    - kueue.x-k8s.io
    resources:
    - workloads
    - workloads/status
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
    - cluster-autoscaler-status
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
    - kueue.x-k8s.io
    resources:
    - admissionchecks/status
    resourceNames:
    - bayplan
    verbs:
    - patch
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
  kind: Role
  metadata:
    name: bayplan-beside-kueue
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    resourceNames:
    - bayplan-beside-kueue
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
    - pods
    verbs:
    - patch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: bayplan-beside-kueue
    namespace: bayplan-system
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: bayplan-beside-kueue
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
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: AdmissionCheck
  metadata:
    name: bayplan
    labels:
      bayplan.dev/installed: "true"
  spec:
    controllerName: bayplan.dev/placement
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
withHami:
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
      message: bayplan may change only hami.io/mutex.lock
      reason: Forbidden
    - expression: dyn(object).metadata.?labels == dyn(oldObject).metadata.?labels
      message: bayplan may change only hami.io/mutex.lock
      reason: Forbidden
    - expression: dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers
      message: bayplan may change only hami.io/mutex.lock
      reason: Forbidden
    - expression: dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences
      message: bayplan may change only hami.io/mutex.lock
      reason: Forbidden
    - expression: object.metadata.?annotations.orValue({}).all(key, key in ['hami.io/mutex.lock'] || object.metadata.?annotations[?key]
        == oldObject.metadata.?annotations[?key])
      message: bayplan may change only hami.io/mutex.lock
      reason: Forbidden
    - expression: oldObject.metadata.?annotations.orValue({}).all(key, key in ['hami.io/mutex.lock'] || oldObject.metadata.?annotations[?key]
        == object.metadata.?annotations[?key])
      message: bayplan may change only hami.io/mutex.lock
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
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: bayplan-hami
    labels:
      bayplan.dev/installed: "true"
  rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - patch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: bayplan-hami
    labels:
      bayplan.dev/installed: "true"
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: bayplan-hami
  subjects:
  - kind: ServiceAccount
    name: bayplan
    namespace: bayplan-system
