{{- $labels := include "kernelhost.labels" (list . "host") }}
{{- $hosts := .Values.hosts }}
{{- if gt (int $hosts.count) (int $hosts.max) }}
{{- fail "hosts.count is above hosts.max; raise hosts.max first, in an upgrade of its own" }}
{{- end }}
{{- if gt (int $hosts.max) 1000 }}
{{- fail "hosts.max is above 1000, the most that an id can number" }}
{{- end }}
{{- if and $hosts.privileged $hosts.exactQuotas }}
{{- fail "hosts.privileged already has exact quotas; set only one of it and hosts.exactQuotas" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-host
  labels: {{- $labels | nindent 4 }}
data:
  config.json: {{ toJson .Values.config | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-host
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int $hosts.count }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ toJson .Values.config | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: {{ or $hosts.privileged $hosts.exactQuotas }}
      {{- with $hosts.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson $hosts.nodeSelector }}
      tolerations: {{ toJson $hosts.tolerations }}
      topologySpreadConstraints: {{- include "kernelhost.spread" (list . "host") | nindent 8 }}
      # After the drain, jails get 20 s to end and clients 4 s to read their last replies.
      terminationGracePeriodSeconds: {{ add $hosts.drainSeconds 30 }}
      {{- if not $hosts.privileged }}
      securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      {{- end }}
      containers:
        - name: kernelhost
          image: {{ include "kernelhost.image" . }}
          {{- if $hosts.exactQuotas }}
          command: [with-quotas]
          {{- end }}
          args:
            - serve
            - --listen=0.0.0.0:8888
            - --config=/etc/kernelhost/config.json
            - --state=/var/lib/kernelhost/state
            - --tokens=/run/tenants
            - --host-number=$(HOST_NUMBER)
            - --drain={{ int $hosts.drainSeconds }}
          env:
            - {{- include "kernelhost.token" . | nindent 14 }}
            - {name: KERNELHOST_LOG, value: json}
            - name: HOST_NUMBER
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
          ports:
            - {name: http, containerPort: 8888}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $hosts.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if $hosts.privileged }}
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            {{- else }}
            allowPrivilegeEscalation: false
            # A jail is made of namespaces and mounts, one of them a new /proc.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            {{- if $hosts.exactQuotas }}
            runAsUser: 0
            capabilities: {drop: [ALL], add: [SYS_ADMIN, CHOWN, SETUID, SETGID, SETPCAP]}
            {{- else }}
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
            procMount: Unmasked
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/kernelhost}
            - {name: scratch, mountPath: /tmp}
            - {name: scratch, mountPath: /var/tmp}
            - {name: run, mountPath: /run}
            - {name: config, mountPath: /etc/kernelhost, readOnly: true}
            - {name: tenants, mountPath: /run/tenants, readOnly: true}
            {{- range $name, $_ := .Values.datasets }}
            - {name: dataset-{{ $name }}, mountPath: /datasets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: run, emptyDir: {}}
        - {name: config, configMap: {name: {{ .Release.Name }}-host}}
        - {name: tenants, secret: {secretName: {{ .Values.tokens.tenants | quote }}, optional: true}}
        {{- range $name, $source := .Values.datasets }}
        - {{ merge (dict "name" (print "dataset-" $name)) $source | toJson }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $hosts.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ $hosts.storage.size }}}
