{{- /* generated/webhooks.yaml has every entry, for every kind. This narrows them as install/webhook_rules.py does. */}}
{{- if (include "bayplan.listeners" . | fromJson).webhooks }}
{{- $config := include "bayplan.configuration" . | fromJson }}
{{- $certificate := include "bayplan.certificate" . | fromJson }}
{{- $schedulers := include "bayplan.schedulers" . | fromJson }}
{{- $generated := include "bayplan.generated" (dict "root" . "file" "webhooks") | fromJson }}

{{- /* The resources that are not queued, as GROUP/VERSION/PLURAL. */}}
{{- $frameworks := dig "integrations" "frameworks" list $config }}
{{- $leftOut := list }}
{{- if $frameworks }}
  {{- $leftOut = $generated.queued }}
  {{- range $frameworks }}
    {{- if not (hasKey $generated.frameworks .) }}
      {{- fail (printf "configuration.integrations.frameworks: %q is not one of Kueue's frameworks" .) }}
    {{- end }}
    {{- range get $generated.frameworks . }}{{ $leftOut = without $leftOut . }}{{ end }}
  {{- end }}
{{- end }}
{{- $queuesPods := not (has "/v1/pods" $leftOut) }}

{{- /* Work with no queue label fails closed only where the admin asked for it to be queued. */}}
{{- $unlabelled := $config.manageJobsWithoutQueueName }}
{{- $managed := include "bayplan.managedNamespaces" . | fromJson }}
{{- $optedIn := false }}
{{- range $managed.matchExpressions }}{{ $optedIn = or $optedIn (has .operator (list "In" "Exists")) }}{{ end }}
{{- $closed := dict "failurePolicy" "Fail" "timeoutSeconds" 10 }}
{{- $open := dict "failurePolicy" "Ignore" "timeoutSeconds" 3 }}

{{- $beside := include "bayplan.besideKueue" . }}
{{- range $object := empty $beside | ternary $generated.items $generated.besideKueue }}
  {{- $entries := list }}
  {{- range $entry := .webhooks }}
    {{- $name := trimSuffix ".bayplan.dev" .name }}
    {{- $_ := set .clientConfig.service "name" $certificate.service }}
    {{- $wanted := true }}
    {{- if $beside }}
      {{- /* These two take pods by their labels alone. */}}
    {{- else if hasPrefix "yunikorn-" $name }}
      {{- $wanted = $schedulers.yunikornNamespace }}
      {{- $_ := set (last .namespaceSelector.matchExpressions) "values" (list $schedulers.yunikornNamespace) }}
    {{- else if eq $name "other-pods" }}
      {{- /* Pods are routed whether or not lone pods are queued. */}}
      {{- $_ := mergeOverwrite . (and $optedIn $unlabelled $queuesPods | empty | ternary $open $closed) }}
      {{- $_ := set . "namespaceSelector" $managed }}
      {{- if not $queuesPods }}{{ $_ := set . "objectSelector" dict }}{{ end }}
      {{- $condition := first .matchConditions }}
      {{- $routed := printf "in [\"%s\"]" (join "\", \"" $schedulers.names) }}
      {{- $_ := set $condition "expression" (replace "in [\"yunikorn\"]" $routed $condition.expression) }}
    {{- else }}
      {{- if eq $name "other-jobs" }}
        {{- $wanted = or $unlabelled (eq $object.kind "MutatingWebhookConfiguration") }}
        {{- $_ := mergeOverwrite . (or $optedIn $unlabelled | empty | ternary $open $closed) }}
        {{- $_ := set . "namespaceSelector" $managed }}
      {{- end }}
      {{- $rules := list }}
      {{- range $rule := .rules }}
        {{- range .resources }}
          {{- if has (printf "%s/%s/%s" (first $rule.apiGroups) (first $rule.apiVersions) .) $leftOut }}
            {{- $_ := set $rule "resources" (without $rule.resources .) }}
          {{- end }}
        {{- end }}
        {{- if .resources }}{{ $rules = append $rules . }}{{ end }}
      {{- end }}
      {{- $_ := set . "rules" $rules }}
    {{- end }}
    {{- if and $wanted .rules }}{{ $entries = append $entries . }}{{ end }}
  {{- end }}
  {{- $_ := set . "webhooks" $entries }}
  {{- with include "bayplan.caInjection" $ | fromJson }}{{ $_ := set $object.metadata "annotations" . }}{{ end }}
  {{- include "bayplan.document" (dict "root" $ "object" .) }}
{{- end }}
{{- end }}
