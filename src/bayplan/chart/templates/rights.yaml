{{- /* The accounts, roles and admission policies, with the names that the configuration gives. */}}
{{- $config := include "bayplan.configuration" . | fromJson }}
{{- $certificate := include "bayplan.certificate" . | fromJson }}
{{- $schedulers := include "bayplan.schedulers" . | fromJson }}
{{- $beside := include "bayplan.besideKueue" . }}
{{- $generated := include "bayplan.generated" (dict "root" . "file" (empty $beside | ternary "rights" "rights-beside-kueue")) | fromJson }}
{{- $objects := $generated.always }}
{{- if and (include "bayplan.listeners" . | fromJson).webhooks (not $certificate.folder) }}
  {{- $objects = concat $objects $generated.ownCertificate }}
{{- end }}
{{- if .Values.visibility }}
  {{- $objects = concat $objects $generated.visibility }}
{{- end }}
{{- if and $beside (.Values.settings | default dict).hami }}
  {{- $objects = concat $objects $generated.withHami }}
{{- end }}
{{- $names := dict
  "leases" ($config.leaderElection.resourceName | default "c1f6bfd2.kueue.x-k8s.io")
  "namespaces" $config.leaderElection.resourceNamespace
  "secrets" $certificate.secret
}}
{{- if $beside }}{{ $_ := unset $names "leases" }}{{ end }}
{{- $placeholderScheduler := without $schedulers.names "default-scheduler" | first | default "bayplan" }}
{{- range $object := $objects }}
  {{- $which := printf "%s/%s" .kind .metadata.name }}
  {{- range has "volcano" $schedulers.names | ternary $generated.withVolcano list }}
    {{- if eq $which (printf "%s/%s" .kind .metadata.name) }}{{ $_ := set $object "rules" .rules }}{{ end }}
  {{- end }}
  {{- range $rule := .rules }}
    {{- if .resourceNames }}
      {{- with get $names (first .resources) }}{{ $_ := set $rule "resourceNames" (list .) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- if eq .kind "ServiceAccount" }}
    {{- with $.Values.serviceAccountAnnotations }}{{ $_ := set $object.metadata "annotations" . }}{{ end }}
  {{- else if and (eq $which "ClusterRole/bayplan") (not $beside) }}
    {{- if dig "objectRetentionPolicies" "workloads" "afterDeactivatedByKueue" "" $config }}
      {{- $_ := set . "rules" (concat .rules $generated.rulesToDeleteJobs) }}
    {{- end }}
  {{- else if eq $which "ValidatingAdmissionPolicy/bayplan-placeholders" }}
    {{- range .spec.validations }}
      {{- if contains ".schedulerName ==" .expression }}
        {{- $_ := set . "expression" (printf "dyn(object.spec).schedulerName == '%s'" $placeholderScheduler) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if not .aggregationRule }}
    {{- include "bayplan.document" (dict "root" $ "object" .) }}
  {{- else if not (lookup .apiVersion .kind "" .metadata.name) }}
    {{- /* Helm refuses to install over Kueue's role, and must not delete one that a later Kueue has come to share. */}}
    {{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
---
# Lets the visibility listener read the front proxy's certificate authority.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan-visibility-auth-reader" "namespace" "kube-system") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: {{ include "bayplan.subjects" . }}
{{- with $schedulers.yunikornNamespace }}
{{- $metadata := include "bayplan.metadata" (dict "root" $ "name" "bayplan-yunikorn" "namespace" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bayplan-yunikorn}
subjects: {{ include "bayplan.subjects" $ }}
{{- end }}
