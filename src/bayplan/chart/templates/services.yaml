{{- $listeners := include "bayplan.listeners" . | fromJson }}
{{- $certificate := include "bayplan.certificate" . | fromJson }}
{{- $annotations := .Values.serviceAnnotations }}
{{- $replicas := dict "app.kubernetes.io/name" "bayplan" }}
{{- /* Only the leader knows the queues. It labels its own pod. */}}
{{- $leader := merge (dict "bayplan.dev/leader" "true") $replicas }}
{{- with $listeners.webhooks }}
---
apiVersion: v1
kind: Service
metadata: {{ include "bayplan.metadata" (dict "root" $ "name" $certificate.service "annotations" $annotations) }}
spec:
  selector: {{ toJson $replicas }}
  ports:
    - {port: 443, targetPort: {{ int .port }}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{ include "bayplan.metadata" (dict "root" $ "name" "bayplan-visibility-server" "annotations" $annotations) }}
spec:
  selector: {{ toJson $leader }}
  ports:
    - {name: https, port: 443, targetPort: {{ int $listeners.visibility.port }}}
{{- range $listener, $selector := dict "metrics" $replicas "dashboard" $leader "yunikorn" $leader }}
{{- if dig $listener "reachable" false $listeners }}
{{- $name := printf "bayplan-%s" $listener }}
{{- $labels := dict "app.kubernetes.io/name" $name }}
---
apiVersion: v1
kind: Service
metadata: {{ include "bayplan.metadata" (dict "root" $ "name" $name "labels" $labels "annotations" $annotations) }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: https, port: 443, targetPort: {{ $listener }}}
{{- end }}
{{- end }}
