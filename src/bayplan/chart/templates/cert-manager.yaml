{{- if .Values.certManager.enabled }}
{{- $certificate := include "bayplan.certificate" . | fromJson }}
{{- if not .Values.certManager.issuerRef }}
# An authority that outlives the serving certificate, so that a renewal leaves each caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan-ca") }}
spec:
  isCA: true
  commonName: bayplan-ca
  secretName: bayplan-ca
  duration: 87600h
  # With the same key, what the old authority signed is still trusted.
  privateKey: {rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: bayplan-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan-ca") }}
spec:
  ca: {secretName: bayplan-ca}
{{- end }}
---
# Every listener serves this certificate.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{ include "bayplan.metadata" (dict "root" . "name" $certificate.secret) }}
spec:
  secretName: {{ toJson $certificate.secret }}
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" "bayplan-ca") | toJson }}
  usages: [digital signature, key encipherment, server auth]
  dnsNames:
    {{- range list $certificate.service "bayplan-metrics" "bayplan-dashboard" "bayplan-visibility-server" "bayplan-yunikorn" }}
    - {{ . }}.{{ $.Release.Namespace }}.svc
    {{- end }}
{{- end }}
