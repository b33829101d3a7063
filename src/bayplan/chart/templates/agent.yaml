{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $pod := dict "root" . "name" "bayplan-agent" "own" $agent }}
{{- /*
Folders, since the kubelet's files are replaced and not rewritten. Of two for one path, the later counts.
The configuration is in /etc on EKS and AKS, in /home on GKE, and in /var/lib under k3s.
*/}}
{{- $order := list "etc" "home" "lib" "config" "kubelet" }}
{{- $config := $agent.kubeletConfig | default (printf "%s/config.yaml" $agent.kubeletDir) }}
{{- $folders := dict "etc" "/etc" "home" "/home" "lib" "/var/lib" "config" (dir $config) "kubelet" $agent.kubeletDir }}
# The reader sees the node and has no token. The reporter has the token, and sees only the reader's one file.
apiVersion: apps/v1
kind: DaemonSet
metadata: {{ include "bayplan.metadata" (dict "root" . "name" "bayplan-agent") }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: bayplan-agent}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      {{- include "bayplan.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "bayplan.podSpec" $pod | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: reporter
          {{- include "bayplan.container" $pod | nindent 10 }}
          args: [agent, --facts-from=/facts/facts.json]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          volumeMounts:
            - {name: facts, mountPath: /facts, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        # As the owner of the kubelet's files, it needs no capability.
        - name: reader
          {{- include "bayplan.container" (dict "root" . "own" $agent "asRoot" true) | nindent 10 }}
          args:
            - agent
            - --facts-to=/facts/facts.json
            - --sysfs=/host/sys
            - --procfs=/host/proc
            - --kubelet-dir=/host/kubelet
            {{- range $order }}
            - {{ printf "--mount=%s=/host/%s" (get $folders .) . | toJson }}
            {{- end }}
          volumeMounts:
            - {name: facts, mountPath: /facts}
            - {name: sysfs, mountPath: /host/sys/devices/system, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: proc, mountPath: /host/proc, readOnly: true, recursiveReadOnly: IfPossible}
            # Pods' volumes are mounted under these. Without the propagation, this container would keep each one in use.
            {{- range $order }}
            - {name: {{ . }}, mountPath: /host/{{ . }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
      volumes:
        - name: facts
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        - name: sysfs
          hostPath: {path: /sys/devices/system, type: Directory}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        {{- range $order }}
        - name: {{ . }}
          hostPath: {path: {{ get $folders . | toJson }}, type: Directory}
        {{- end }}
{{- end }}
