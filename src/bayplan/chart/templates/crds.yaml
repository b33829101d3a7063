{{- $webhooks := (include "bayplan.listeners" . | fromJson).webhooks }}
{{- $certificate := include "bayplan.certificate" . | fromJson }}
{{- $beside := include "bayplan.besideKueue" . }}
{{- range (include "bayplan.generated" (dict "root" . "file" "crds") | fromJson).items }}
{{- $wanted := or $.Values.crds (eq .spec.group "bayplan.dev") }}
{{- if $beside }}{{ $wanted = and $.Values.crds (eq .spec.names.kind "NodeResourceTopology") }}{{ end }}
{{- if $wanted }}
  {{- /* Deleting a CRD would delete every queue. */}}
  {{- $annotations := dict "helm.sh/resource-policy" "keep" }}
  {{- if not $webhooks }}
    {{- /* Only the webhooks convert to v1beta1, the second version. */}}
    {{- if eq .spec.group "kueue.x-k8s.io" }}
      {{- $_ := set (unset .spec "conversion") "versions" (slice .spec.versions 0 1) }}
    {{- end }}
  {{- else if .spec.conversion }}
    {{- $_ := set .spec.conversion.webhook.clientConfig.service "name" $certificate.service }}
    {{- $annotations = merge $annotations (include "bayplan.caInjection" $ | fromJson) }}
  {{- end }}
  {{- $_ := set .metadata "annotations" (merge $annotations (.metadata.annotations | default dict)) }}
  {{- include "bayplan.document" (dict "root" $ "object" .) }}
{{- end }}
{{- end }}
