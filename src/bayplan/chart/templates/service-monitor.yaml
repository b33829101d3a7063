{{- if .Values.serviceMonitor.enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- if not (include "bayplan.listeners" . | fromJson | dig "metrics" "reachable" false) }}
  {{- fail "serviceMonitor.enabled: configuration.metrics.bindAddress must be on every interface, such as :8443" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan" "labels" $monitor.labels) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: bayplan-metrics}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      # A series' namespace is that of its LocalQueue, not that of the scheduler's pod.
      honorLabels: true
      {{- range $field := list "interval" "scrapeTimeout" "relabelings" "metricRelabelings" }}
      {{- with get $monitor $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $monitor.tokenSecret }}
      authorization: {credentials: {{ toJson . }}}
      {{- else }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      tlsConfig:
        {{- if .Values.certManager.enabled }}
        serverName: bayplan-metrics.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ (include "bayplan.certificate" . | fromJson).secret | toJson }}, key: ca.crt}
        {{- else }}
        # Each replica signs its own certificate.
        insecureSkipVerify: true
        {{- end }}
{{- with $monitor.serviceAccount }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ include "bayplan.metadata" (dict "root" $ "name" "bayplan-metrics-reader" "clusterWide" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bayplan-metrics-reader}
subjects:
  - {{ merge (dict "kind" "ServiceAccount") . | toJson }}
{{- end }}
{{- end }}
