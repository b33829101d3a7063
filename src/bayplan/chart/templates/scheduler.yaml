{{- $listeners := include "bayplan.listeners" . | fromJson }}
{{- $certificate := include "bayplan.certificate" . | fromJson }}
{{- $configFile := include "bayplan.configFile" . }}
{{- $selector := dict "matchLabels" (dict "app.kubernetes.io/name" "bayplan") }}
{{- $metadata := include "bayplan.metadata" (dict "root" . "name" "bayplan") }}
{{- /* The pods read their configuration only at the start, so a new digest replaces them. */}}
{{- $digest := dict "bayplan.dev/configuration" (sha256sum $configFile | trunc 16) }}
{{- $pod := dict "root" . "name" "bayplan" "own" .Values "annotations" $digest }}
apiVersion: v1
kind: ConfigMap
metadata: {{ $metadata }}
data:
  config.yaml: |
    {{- $configFile | trim | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ $metadata }}
spec:
  replicas: {{ int .Values.replicas }}
  selector: {{ toJson $selector }}
  # An old replica stops only once a new one is ready, so the webhooks stay up.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 10
  template:
    metadata:
      {{- include "bayplan.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "bayplan.podSpec" $pod | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ hasKey . "labelSelector" | ternary . (merge (dict "labelSelector" $selector) .) | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: bayplan
          {{- include "bayplan.container" $pod | nindent 10 }}
          args: {{ concat (list "run" "--config=/etc/bayplan/config.yaml") .Values.extraArgs | toJson }}
          env:
            - name: BAYPLAN_POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name := list "webhooks" "health" "metrics" "dashboard" "visibility" "yunikorn" }}
            {{- with get $listeners $name }}
            - {name: {{ $name }}, containerPort: {{ int .port }}}
            {{- end }}
            {{- end }}
          {{- if $listeners.health }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          {{- end }}
          # It goes on answering until every API server has heard that it is leaving.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          volumeMounts:
            - {name: config, mountPath: /etc/bayplan, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with $certificate.folder }}
            - {name: certificate, mountPath: {{ toJson . }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: bayplan}
        # Python's ssl takes a key only from a file.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- if $certificate.folder }}
        - name: certificate
          secret: {secretName: {{ toJson $certificate.secret }}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ $metadata }}
spec:
  maxUnavailable: 1
  selector: {{ toJson $selector }}
  unhealthyPodEvictionPolicy: AlwaysAllow
---
# Some clusters allow the system's priorities only in a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan-priorities") }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
