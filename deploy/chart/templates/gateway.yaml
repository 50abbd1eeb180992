{{- $it := list . "gateway" }}
{{- $gateway := .Values.gateway }}
{{- $probe := dict "path" "/hutch/v1/gateway/health" "port" "api" "scheme" ($gateway.tlsSecret | empty | ternary "HTTP" "HTTPS") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hutch.metadata" $it | nindent 2 }}
spec:
  replicas: {{ int $gateway.replicas }}
  selector:
    matchLabels:
      {{- include "hutch.selector" $it | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      {{- include "hutch.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "hutch.podBasics" $it | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "hutch.selector" $it | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: {{ include "hutch.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - gateway
            - --listen
            - 0.0.0.0:3000
            {{- $own := dict "server.allow_plain_http" true }}
            {{- if $gateway.tlsSecret }}
            {{- $own = dict "tls.certificate" "/etc/hutch/tls/tls.crt" "tls.key" "/etc/hutch/tls/tls.key" }}
            {{- end }}
            {{- include "hutch.settings" (list "" $own) | trim | nindent 12 }}
            {{- include "hutch.fleetSettings" . | trim | nindent 12 }}
            {{- include "hutch.settings" (list "" $gateway.settings) | trim | nindent 12 }}
          ports:
            - {name: api, containerPort: 3000}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # It passes once the gateway has listed the nodes, and goes on passing while the API server is away.
          startupProbe:
            httpGet: {{ toJson $probe }}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {{ toJson $probe }}
            periodSeconds: 5
            timeoutSeconds: 5
          # A gateway that has its most connections answers no further one, but must not lose those.
          livenessProbe:
            tcpSocket: {port: {{ toJson $probe.port }}}
            timeoutSeconds: 5
            failureThreshold: 6
          # Until the Service has stopped sending it new connections.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{ toJson $gateway.resources }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/hutch/credentials, readOnly: true}
            {{- if $gateway.tlsSecret }}
            - {name: tls, mountPath: /etc/hutch/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: credentials
          secret:
            secretName: {{ include "hutch.secretName" $it | quote }}
            defaultMode: 0440
        {{- with $gateway.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "hutch.metadata" $it | nindent 2 }}
  annotations: {{ toJson $gateway.service.annotations }}
spec:
  type: {{ $gateway.service.type }}
  selector:
    {{- include "hutch.selector" $it | nindent 4 }}
  ports:
    - {name: api, port: {{ int $gateway.service.port }}, targetPort: api}
---
# Nodes have none: a drain leaves a DaemonSet's pods alone, and node.updateStrategy paces their upgrades.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "hutch.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $gateway.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "hutch.selector" $it | nindent 6 }}
