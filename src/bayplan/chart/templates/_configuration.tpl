{{/*
What the values `configuration` and `settings` come to, as install/whole.py has it. Most of these give JSON.
*/}}

{{/* Kueue's Configuration, with the listeners and leader election that a Deployment needs on by default. */}}
{{- define "bayplan.configuration" -}}
{{- if not (hasKey .Values "certManager") -}}
  {{- fail "these values are an older chart's: give --reset-then-reuse-values in place of --reuse-values" -}}
{{- end -}}
{{- $config := .Values.configuration | default dict | deepCopy -}}
{{- $_ := set $config "apiVersion" ($config.apiVersion | default "config.kueue.x-k8s.io/v1beta2") -}}
{{- $_ := set $config "kind" "Configuration" -}}
{{- range list "webhook" "leaderElection" "health" "metrics" "visibilityServer" -}}
  {{- $_ := set $config . (get $config . | default dict) -}}
{{- end -}}
{{- if not (dig "leaderElect" true $config.leaderElection) -}}
  {{- fail "configuration.leaderElection.leaderElect: must be true in a Deployment, whose replicas overlap" -}}
{{- end -}}
{{- /* The lease stays where Kueue would look for it, wherever bayplan itself goes. */ -}}
{{- $leaseNamespace := coalesce $config.leaderElection.resourceNamespace $config.namespace "kueue-system" -}}
{{- $_ := set $config.leaderElection "resourceNamespace" $leaseNamespace -}}
{{- $_ := set $config "namespace" .Release.Namespace -}}
{{- if hasKey $config "managedJobsNamespaceSelector" -}}
  {{- $selector := $config.managedJobsNamespaceSelector -}}
  {{- $notOwn := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list .Release.Namespace) -}}
  {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $notOwn) -}}
{{- end -}}
{{- if .Values.certManager.enabled -}}
  {{- /* Not the Secret of bayplan's own certificate, which the old pods keep up during an upgrade. */ -}}
  {{- $given := $config.internalCertManagement | default dict -}}
  {{- $_ := set $given "enable" false -}}
  {{- $_ := set $given "webhookSecretName" ($given.webhookSecretName | default "bayplan-serving-cert") -}}
  {{- $_ := set $config "internalCertManagement" $given -}}
{{- end -}}
{{- toJson $config -}}
{{- end -}}

{{/* bayplan's Settings, with the dashboard on by default. */}}
{{- define "bayplan.settings" -}}
{{- $usual := dict "apiVersion" "bayplan.dev/v1alpha1" "kind" "Settings" "dashboardAddress" ":8444" -}}
{{- mergeOverwrite $usual (.Values.settings | default dict | deepCopy) | toJson -}}
{{- end -}}

{{/* Not empty where Kueue stays in charge, and bayplan is one of its admission checks. */}}
{{- define "bayplan.besideKueue" -}}
{{- if (.Values.settings | default dict).besideKueue -}}
  {{- if .Values.visibility -}}
    {{- fail "visibility: beside Kueue, the visibility API is Kueue's" -}}
  {{- else if has "yunikorn" (.Values.settings.schedulerNames | default list) -}}
    {{- fail "settings.besideKueue: does not go with yunikorn among the schedulerNames" -}}
  {{- end -}}
  true
{{- end -}}
{{- end -}}

{{/* The text of the scheduler's configuration file. */}}
{{- define "bayplan.configFile" -}}
{{ include "bayplan.configuration" . | fromJson | toYaml }}
---
{{ include "bayplan.settings" . | fromJson | toYaml }}
{{ end -}}

{{/* The listeners that are on, by name: each has a port, and is `reachable` if it is on every interface. */}}
{{- define "bayplan.listeners" -}}
{{- $config := include "bayplan.configuration" . | fromJson -}}
{{- $settings := include "bayplan.settings" . | fromJson -}}
{{- $webhookPort := $config.webhook.port | default 9443 | int -}}
{{- $visibility := $config.visibilityServer -}}
{{- $addresses := dict
  "webhooks" (eq $webhookPort -1 | ternary "0" (printf "%s:%d" ($config.webhook.host | default "") $webhookPort))
  "health" ($config.health.healthProbeBindAddress | default ":8081")
  "metrics" ($config.metrics.bindAddress | default ":8443")
  "dashboard" $settings.dashboardAddress
  "visibility" (printf "%s:%d" ($visibility.bindAddress | default "") ($visibility.bindPort | default 8082 | int))
  "yunikorn" ($settings.yunikornAddress | default "0")
-}}
{{- $listeners := dict -}}
{{- $owners := dict -}}
{{- range $name, $address := $addresses -}}
  {{- if ne $address "0" -}}
    {{- $port := regexFind ":[0-9]{1,5}$" $address | trimPrefix ":" | atoi -}}
    {{- $host := regexReplaceAll ":[0-9]+$" $address "" | trimAll "[]" -}}
    {{- $reachable := has $host (list "" "0.0.0.0" "::") -}}
    {{- if or (eq $port 0) (gt $port 65535) -}}
      {{- fail (printf "the %s listener's address must be HOST:PORT or :PORT, or \"0\" for none, not %q" $name $address) -}}
    {{- else if and (not $reachable) (has $name (list "webhooks" "health" "visibility")) -}}
      {{- fail (printf "the %s listener of a pod cannot be reached at %s; leave the host out" $name $host) -}}
    {{- else if hasKey $owners (toString $port) -}}
      {{- fail (printf "the %s and %s listeners both have port %d" (get $owners (toString $port)) $name $port) -}}
    {{- end -}}
    {{- $_ := set $owners (toString $port) $name -}}
    {{- $_ := set $listeners $name (dict "port" $port "reachable" $reachable) -}}
  {{- end -}}
{{- end -}}
{{- toJson $listeners -}}
{{- end -}}

{{/* The webhooks' Service and Secret, and the folder where that is mounted unless bayplan makes the certificate. */}}
{{- define "bayplan.certificate" -}}
{{- $config := include "bayplan.configuration" . | fromJson -}}
{{- $given := $config.internalCertManagement | default dict -}}
{{- $folder := $config.webhook.certDir | default "/tmp/k8s-webhook-server/serving-certs" -}}
{{- dict
  "service" ($given.webhookServiceName | default "bayplan-webhook-service")
  "secret" ($given.webhookSecretName | default "bayplan-webhook-server-cert")
  "folder" (dig "enable" true $given | ternary "" $folder)
| toJson -}}
{{- end -}}

{{/* The annotation by which cert-manager fills in a caBundle, where the certificate is mounted. */}}
{{- define "bayplan.caInjection" -}}
{{- $certificate := include "bayplan.certificate" . | fromJson -}}
{{- $annotation := dict "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $certificate.secret) -}}
{{- empty $certificate.folder | ternary (dict) $annotation | toJson -}}
{{- end -}}

{{/* The scheduler names, and YuniKorn's namespace if it is among them. */}}
{{- define "bayplan.schedulers" -}}
{{- $settings := include "bayplan.settings" . | fromJson -}}
{{- $names := $settings.schedulerNames | default (list "bayplan") | uniq -}}
{{- $namespace := has "yunikorn" $names | ternary ($settings.yunikornNamespace | default "yunikorn") "" -}}
{{- if and (not $namespace) (ne ($settings.yunikornAddress | default "0") "0") -}}
  {{- fail "settings.yunikornAddress: needs yunikorn among the schedulerNames" -}}
{{- end -}}
{{- dict "names" $names "yunikornNamespace" $namespace | toJson -}}
{{- end -}}

{{/* The selector of the namespaces whose jobs are queued. No label can opt in kube-system or bayplan's own. */}}
{{- define "bayplan.managedNamespaces" -}}
{{- $config := include "bayplan.configuration" . | fromJson -}}
{{- $name := "kubernetes.io/metadata.name" -}}
{{- $usual := list (dict "key" $name "operator" "NotIn" "values" (list "bayplan-system" "kube-system" "kueue-system")) -}}
{{- $selector := $config.managedJobsNamespaceSelector | default (dict "matchExpressions" $usual) -}}
{{- $spared := list "kube-system" .Release.Namespace -}}
{{- $expressions := list -}}
{{- range $key, $value := $selector.matchLabels -}}
  {{- $expressions = append $expressions (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- range $selector.matchExpressions -}}
  {{- if and (eq .key $name) (eq .operator "NotIn") -}}
    {{- $spared = concat $spared .values -}}
  {{- else -}}
    {{- $expressions = append $expressions . -}}
  {{- end -}}
{{- end -}}
{{- $expressions = append $expressions (dict "key" $name "operator" "NotIn" "values" ($spared | uniq | sortAlpha)) -}}
{{- dict "matchExpressions" $expressions | toJson -}}
{{- end -}}
