{{- $labels := include "kernelhost.labels" (list . "proxy") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-proxy
  labels: {{- $labels | nindent 4 }}
data:
  haproxy.cfg: | {{- include "kernelhost.proxyConfig" . | nindent 4 }}
  recall: | {{- .Files.Get "files/recall" | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-proxy
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int .Values.proxy.count }}
  # Time for a new proxy to hear the names from the others, before the next one is replaced.
  minReadySeconds: 15
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ include "kernelhost.proxyConfig" . | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      topologySpreadConstraints: {{- include "kernelhost.spread" (list . "proxy") | nindent 8 }}
      terminationGracePeriodSeconds: {{ add .Values.hosts.drainSeconds 5 }}
      containers:
        - name: haproxy
          image: {{ include "kernelhost.image" . }}
          command: [/usr/sbin/haproxy, -W, -db, -f, /etc/proxy/haproxy.cfg]
          env:
            - {{- include "kernelhost.token" . | nindent 14 }}
            - {name: LISTEN, value: "0.0.0.0:8888"}
            - {name: PEER_LISTEN, value: "0.0.0.0:8889"}
            - {name: ADMIN_SOCKET, value: /run/proxy/admin}
            - name: PROXY_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 8888}
            - {name: peers, containerPort: 8889}
          lifecycle:
            postStart:
              exec:
                command: {{ concat (list "sh" "/etc/proxy/recall") (include "kernelhost.hosts" . | fromJsonArray) | toJson }}
            # SIGUSR1 lets the requests under way finish, where SIGTERM would cut them.
            preStop:
              exec:
                command: [sh, -c, "sleep 5; kill -USR1 1; sleep {{ int .Values.hosts.drainSeconds }}"]
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.proxy.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/proxy, readOnly: true}
            - {name: run, mountPath: /run/proxy}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name }}-proxy}}
        - {name: run, emptyDir: {}}
