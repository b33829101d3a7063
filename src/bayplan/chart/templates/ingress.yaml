{{- if .Values.ingress.enabled }}
{{- $ingress := .Values.ingress }}
{{- $host := required "ingress.host: is required" $ingress.host }}
{{- if not (include "bayplan.listeners" . | fromJson | dig "dashboard" "reachable" false) }}
  {{- fail "ingress.enabled: settings.dashboardAddress must be on every interface, such as :8444" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan-dashboard" "annotations" $ingress.annotations) }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ toJson . }}
  {{- end }}
  # Always, since callers send their tokens.
  tls:
    - hosts: [{{ toJson $host }}]
      {{- with $ingress.tlsSecretName }}
      secretName: {{ toJson . }}
      {{- end }}
  rules:
    - host: {{ toJson $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: bayplan-dashboard, port: {name: https}}
{{- end }}
