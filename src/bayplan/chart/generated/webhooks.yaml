# Written by scripts/update-chart from src/bayplan/install/. Do not edit.
queued:
- /v1/pods
- apps/v1/deployments
- apps/v1/statefulsets
- batch/v1/jobs
- jobset.x-k8s.io/v1alpha2/jobsets
- kubeflow.org/v1/jaxjobs
- kubeflow.org/v1/mpijobs
- kubeflow.org/v1/paddlejobs
- kubeflow.org/v1/pytorchjobs
- kubeflow.org/v1/tfjobs
- kubeflow.org/v1/xgboostjobs
- kubeflow.org/v2beta1/mpijobs
- leaderworkerset.x-k8s.io/v1/leaderworkersets
- ray.io/v1/rayclusters
- ray.io/v1/rayjobs
- ray.io/v1/rayservices
- sparkoperator.k8s.io/v1beta2/sparkapplications
- trainer.kubeflow.org/v1alpha1/trainjobs
- workload.codeflare.dev/v1beta2/appwrappers
frameworks:
  batch/job:
  - batch/v1/jobs
  deployment:
  - /v1/pods
  - apps/v1/deployments
  jobset.x-k8s.io/jobset:
  - jobset.x-k8s.io/v1alpha2/jobsets
  kubeflow.org/jaxjob:
  - kubeflow.org/v1/jaxjobs
  kubeflow.org/mpijob:
  - kubeflow.org/v1/mpijobs
  - kubeflow.org/v2beta1/mpijobs
  kubeflow.org/paddlejob:
  - kubeflow.org/v1/paddlejobs
  kubeflow.org/pytorchjob:
  - kubeflow.org/v1/pytorchjobs
  kubeflow.org/tfjob:
  - kubeflow.org/v1/tfjobs
  kubeflow.org/xgboostjob:
  - kubeflow.org/v1/xgboostjobs
  leaderworkerset.x-k8s.io/leaderworkerset:
  - /v1/pods
  - leaderworkerset.x-k8s.io/v1/leaderworkersets
  pod:
  - /v1/pods
  ray.io/raycluster:
  - ray.io/v1/rayclusters
  ray.io/rayjob:
  - ray.io/v1/rayjobs
  ray.io/rayservice:
  - ray.io/v1/rayservices
  sparkoperator.k8s.io/sparkapplication:
  - sparkoperator.k8s.io/v1beta2/sparkapplications
  statefulset:
  - /v1/pods
  - apps/v1/statefulsets
  trainer.kubeflow.org/trainjob:
  - trainer.kubeflow.org/v1alpha1/trainjobs
  workload.codeflare.dev/appwrapper:
  - workload.codeflare.dev/v1beta2/appwrappers
items:
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata:
    name: bayplan
    labels:
      bayplan.dev/installed: "true"
  webhooks:
  - name: queued.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - CREATE
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - jobs
      operations:
      - CREATE
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
      operations:
      - CREATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      operations:
      - CREATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      resources:
      - mpijobs
      operations:
      - CREATE
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      resources:
      - leaderworkersets
      operations:
      - CREATE
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      operations:
      - CREATE
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      resources:
      - trainjobs
      operations:
      - CREATE
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - v1beta2
      resources:
      - appwrappers
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /mutate
  - name: queued-parents.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - UPDATE
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      resources:
      - leaderworkersets
      operations:
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (object.?spec != oldObject.?spec || object.metadata.?labels[?''kueue.x-k8s.io/queue-name'']
        != oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''] || object.metadata.?labels[?''kueue.x-k8s.io/priority-class'']
        != oldObject.metadata.?labels[?''kueue.x-k8s.io/priority-class''])'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /mutate
  - name: other-jobs.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - CREATE
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - jobs
      operations:
      - CREATE
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
      operations:
      - CREATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      operations:
      - CREATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      resources:
      - mpijobs
      operations:
      - CREATE
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      resources:
      - leaderworkersets
      operations:
      - CREATE
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      operations:
      - CREATE
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      resources:
      - trainjobs
      operations:
      - CREATE
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - v1beta2
      resources:
      - appwrappers
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
        - kueue-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: DoesNotExist
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /mutate
  - name: other-pods.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
        - kueue-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: DoesNotExist
    matchConditions:
    - name: matters
      expression: object.spec.?nodeName.orValue('') == '' && !(object.spec.?schedulerName.orValue('') in ["yunikorn"] && object.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.kind == 'Job'))
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /mutate
  - name: yunikorn-pods.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - yunikorn
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (oldObject == null || object.?metadata.?annotations[?''yunikorn.apache.org/user.info'']
        != oldObject.?metadata.?annotations[?''yunikorn.apache.org/user.info''] || has(oldObject.spec.nodeName) && (object.metadata.?labels[?''yunikorn.apache.org/app-id'']
        != oldObject.metadata.?labels[?''yunikorn.apache.org/app-id''] || object.metadata.?labels[?''applicationId''] != oldObject.metadata.?labels[?''applicationId'']
        || object.metadata.?labels[?''spark-app-selector''] != oldObject.metadata.?labels[?''spark-app-selector''] || object.metadata.?labels[?''yunikorn.apache.org/queue'']
        != oldObject.metadata.?labels[?''yunikorn.apache.org/queue''] || object.metadata.?labels[?''queue''] != oldObject.metadata.?labels[?''queue'']
        || object.metadata.?annotations[?''yunikorn.apache.org/app-id''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/app-id'']
        || object.metadata.?annotations[?''yunikorn.apache.org/queue''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/queue'']
        || object.metadata.?annotations[?''bayplan.dev/application-queue''] != oldObject.metadata.?annotations[?''bayplan.dev/application-queue'']
        || object.metadata.?annotations[?''yunikorn.apache.org/task-group-name''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/task-group-name'']
        || object.metadata.?annotations[?''yunikorn.apache.org/task-groups''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/task-groups'']
        || object.metadata.?annotations[?''yunikorn.apache.org/schedulingPolicyParameters''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/schedulingPolicyParameters'']
        || object.metadata.?annotations[?''bayplan.dev/gang-seat''] != oldObject.metadata.?annotations[?''bayplan.dev/gang-seat'']
        || object.metadata.?annotations[?''yunikorn.apache.internal/placeholder''] != oldObject.metadata.?annotations[?''yunikorn.apache.internal/placeholder'']
        || object.metadata.?annotations[?''yunikorn.apache.org/placeholder''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/placeholder'']))
        && object.?spec.?schedulerName.orValue('''') == ''yunikorn'''
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /yunikorn
  - name: yunikorn-other-pods.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - yunikorn
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (oldObject == null || object.?metadata.?annotations[?''yunikorn.apache.org/user.info'']
        != oldObject.?metadata.?annotations[?''yunikorn.apache.org/user.info'']) && !(object.?spec.?schedulerName.orValue('''')
        == ''yunikorn'')'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /yunikorn
  - name: yunikorn-templates.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - daemonsets
      - deployments
      - replicasets
      - statefulsets
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - jobs
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - replicationcontrollers
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - yunikorn
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (oldObject == null || object.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']
        != oldObject.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']) && object.?spec.?template.?spec.?schedulerName.orValue('''')
        == ''yunikorn'''
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /yunikorn
  - name: yunikorn-other-templates.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - daemonsets
      - deployments
      - replicasets
      - statefulsets
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - jobs
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - replicationcontrollers
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - yunikorn
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (oldObject == null || object.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']
        != oldObject.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']) && !(object.?spec.?template.?spec.?schedulerName.orValue('''')
        == ''yunikorn'')'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /yunikorn
  - name: yunikorn-schedules.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - cronjobs
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - yunikorn
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (oldObject == null || object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']
        != oldObject.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']) && object.?spec.?jobTemplate.?spec.?template.?spec.?schedulerName.orValue('''')
        == ''yunikorn'''
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /yunikorn
  - name: yunikorn-other-schedules.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - cronjobs
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - yunikorn
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (oldObject == null || object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']
        != oldObject.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''yunikorn.apache.org/user.info'']) && !(object.?spec.?jobTemplate.?spec.?template.?spec.?schedulerName.orValue('''')
        == ''yunikorn'')'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /yunikorn
  - name: yunikorn-queues.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - configmaps
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
        - yunikorn
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && request.name in ["yunikorn-defaults", "yunikorn-configs"]'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /yunikorn
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata:
    name: bayplan
    labels:
      bayplan.dev/installed: "true"
  webhooks:
  - name: queued-jobs.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - jobs
      operations:
      - UPDATE
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
      operations:
      - UPDATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      operations:
      - UPDATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      resources:
      - mpijobs
      operations:
      - UPDATE
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      operations:
      - UPDATE
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - UPDATE
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      resources:
      - trainjobs
      operations:
      - UPDATE
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - v1beta2
      resources:
      - appwrappers
      operations:
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && request.userInfo.username != "system:serviceaccount:bayplan-system:bayplan"
        && (oldObject.?spec.?rayClusterConfig.?suspend.orValue(false) && !object.?spec.?rayClusterConfig.?suspend.orValue(false)
        || oldObject.?spec.?runPolicy.?suspend.orValue(false) && !object.?spec.?runPolicy.?suspend.orValue(false) || oldObject.?spec.?suspend.orValue(false)
        && !object.?spec.?suspend.orValue(false) || object.metadata.?annotations[?''yunikorn.apache.org/user.info''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/user.info'']
        || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name'']
        || object.metadata.?labels[?''kueue.x-k8s.io/max-exec-time-seconds''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/max-exec-time-seconds'']
        || object.metadata.?labels[?''kueue.x-k8s.io/prebuilt-workload-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/prebuilt-workload-name'']
        || object.metadata.?labels[?''kueue.x-k8s.io/priority-class''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/priority-class'']
        || object.metadata.?labels[?''kueue.x-k8s.io/pod-group-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/pod-group-name'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/prebuilt-workload-name''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/prebuilt-workload-name'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/elastic-job''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/elastic-job'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/admission-gated-by''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/admission-gated-by'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''])'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /validate
  - name: other-jobs.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - batch
      apiVersions:
      - v1
      resources:
      - jobs
      operations:
      - UPDATE
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - v1alpha2
      resources:
      - jobsets
      operations:
      - UPDATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v1
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      operations:
      - UPDATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - v2beta1
      resources:
      - mpijobs
      operations:
      - UPDATE
    - apiGroups:
      - ray.io
      apiVersions:
      - v1
      resources:
      - rayclusters
      - rayjobs
      - rayservices
      operations:
      - UPDATE
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - UPDATE
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - v1alpha1
      resources:
      - trainjobs
      operations:
      - UPDATE
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - v1beta2
      resources:
      - appwrappers
      operations:
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
        - kueue-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: DoesNotExist
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && request.userInfo.username != "system:serviceaccount:bayplan-system:bayplan"
        && (oldObject.?spec.?rayClusterConfig.?suspend.orValue(false) && !object.?spec.?rayClusterConfig.?suspend.orValue(false)
        || oldObject.?spec.?runPolicy.?suspend.orValue(false) && !object.?spec.?runPolicy.?suspend.orValue(false) || oldObject.?spec.?suspend.orValue(false)
        && !object.?spec.?suspend.orValue(false) || object.metadata.?annotations[?''yunikorn.apache.org/user.info''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/user.info'']
        || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name'']
        || object.metadata.?labels[?''kueue.x-k8s.io/max-exec-time-seconds''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/max-exec-time-seconds'']
        || object.metadata.?labels[?''kueue.x-k8s.io/prebuilt-workload-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/prebuilt-workload-name'']
        || object.metadata.?labels[?''kueue.x-k8s.io/priority-class''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/priority-class'']
        || object.metadata.?labels[?''kueue.x-k8s.io/pod-group-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/pod-group-name'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/prebuilt-workload-name''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/prebuilt-workload-name'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/elastic-job''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/elastic-job'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/admission-gated-by''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/admission-gated-by'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''])'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /validate
  - name: queued-pods.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && request.userInfo.username != "system:serviceaccount:bayplan-system:bayplan"
        && (object.metadata.?annotations[?''yunikorn.apache.org/user.info''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/user.info'']
        || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name'']
        || object.metadata.?labels[?''kueue.x-k8s.io/max-exec-time-seconds''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/max-exec-time-seconds'']
        || object.metadata.?labels[?''kueue.x-k8s.io/prebuilt-workload-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/prebuilt-workload-name'']
        || object.metadata.?labels[?''kueue.x-k8s.io/priority-class''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/priority-class'']
        || object.metadata.?labels[?''kueue.x-k8s.io/pod-group-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/pod-group-name'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/prebuilt-workload-name''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/prebuilt-workload-name'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/elastic-job''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/elastic-job'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/admission-gated-by''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/admission-gated-by'']
        || object.metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''] != oldObject.metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''])'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /validate
  - name: queued-parents.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - UPDATE
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - v1
      resources:
      - leaderworkersets
      operations:
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && request.userInfo.username != "system:serviceaccount:bayplan-system:bayplan"
        && (object.metadata.?annotations[?''yunikorn.apache.org/user.info''] != oldObject.metadata.?annotations[?''yunikorn.apache.org/user.info'']
        || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] != oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''])'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /validate
  - name: queues.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - kueue.x-k8s.io
      apiVersions:
      - v1beta2
      resources:
      - clusterqueues
      - cohorts
      - localqueues
      - resourceflavors
      - topologies
      operations:
      - CREATE
      - UPDATE
    namespaceSelector: {}
    objectSelector: {}
    matchConditions:
    - name: matters
      expression: '!has(object.metadata.deletionTimestamp) && (oldObject == null || object.?spec != oldObject.?spec || object.metadata.?annotations[?''bayplan.dev/limits'']
        != oldObject.metadata.?annotations[?''bayplan.dev/limits''])'
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /validate
besideKueue:
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata:
    name: bayplan
    labels:
      bayplan.dev/installed: "true"
  webhooks:
  - name: checked-pods.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
    objectSelector:
      matchExpressions:
      - key: bayplan.dev/routed
        operator: Exists
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /mutate
  - name: queued-pods.bayplan.dev
    admissionReviewVersions:
    - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - bayplan-system
        - kube-system
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
      - key: kueue.x-k8s.io/podset
        operator: DoesNotExist
    clientConfig:
      service:
        namespace: bayplan-system
        name: bayplan-webhook-service
        path: /mutate
