{{/* The metadata of an object in the release's namespace. Takes root and name, and may take labels and annotations. */}}
{{- define "bayplan.metadata" -}}
{{- $labels := merge (dict "bayplan.dev/installed" "true") (.labels | default dict) .root.Values.commonLabels -}}
{{- $metadata := dict "name" .name "namespace" (.namespace | default .root.Release.Namespace) "labels" $labels -}}
{{- if .clusterWide }}{{ $_ := unset $metadata "namespace" }}{{ end -}}
{{- with merge (dict) (.annotations | default dict) .root.Values.commonAnnotations -}}
  {{- $_ := set $metadata "annotations" . -}}
{{- end -}}
{{- toJson $metadata -}}
{{- end -}}

{{/* A file of generated/, as JSON, moved from the default namespace to the release's. Takes root and file. */}}
{{- define "bayplan.generated" -}}
{{- .root.Files.Get (printf "generated/%s.yaml" .file) | fromYaml | toJson | replace "bayplan-system" .root.Release.Namespace -}}
{{- end -}}

{{/* A generated object as a document, with the common labels and annotations. Takes root and object. */}}
{{- define "bayplan.document" -}}
{{- $metadata := .object.metadata -}}
{{- range $field, $common := dict "labels" .root.Values.commonLabels "annotations" .root.Values.commonAnnotations -}}
  {{- with merge (dict) (get $metadata $field | default dict) $common }}{{ $_ := set $metadata $field . }}{{ end -}}
{{- end }}
---
{{ toYaml .object }}
{{ end -}}

{{/* The subjects of a binding to the scheduler. */}}
{{- define "bayplan.subjects" -}}
{{- list (dict "kind" "ServiceAccount" "name" "bayplan" "namespace" .Release.Namespace) | toJson -}}
{{- end -}}

{{/* What both kinds of pod have. Takes root, name, own (their values), and may take annotations. */}}
{{- define "bayplan.podMetadata" -}}
labels: {{ merge (dict "app.kubernetes.io/name" .name) .own.podLabels .root.Values.commonLabels | toJson }}
{{- with merge (dict) (.annotations | default dict) .own.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "bayplan.podSpec" -}}
serviceAccountName: {{ .name }}
priorityClassName: {{ toJson .own.priorityClassName }}
enableServiceLinks: false
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
nodeSelector: {{ .own.nodeSelector | default dict | toJson }}
tolerations: {{ .own.tolerations | default list | toJson }}
{{- with .own.affinity }}
affinity: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* What every container has. Takes root and own, and may take asRoot. */}}
{{- define "bayplan.container" -}}
image: {{ .root.Values.image | default (printf "bayplan:%s" .root.Chart.AppVersion) | toJson }}
{{- with .root.Values.imagePullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
resources: {{ .own.resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  {{- if .asRoot }}
  runAsNonRoot: false
  runAsUser: 0
  runAsGroup: 0
  {{- end }}
{{- end -}}
