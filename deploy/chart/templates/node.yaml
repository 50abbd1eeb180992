{{- $it := list . "node" }}
{{- $node := .Values.node }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "hutch.metadata" $it | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "hutch.selector" $it | nindent 6 }}
  updateStrategy: {{ toJson $node.updateStrategy }}
  template:
    metadata:
      {{- include "hutch.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "hutch.podBasics" $it | nindent 6 }}
      terminationGracePeriodSeconds: {{ int $node.terminationGracePeriodSeconds }}
      initContainers:
        # hutch looks for runsc and the guests' kernel in its state folder.
        - name: tiers
          image: {{ include "hutch.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [cp, --archive, --remove-destination, /opt/hutch/tiers, /var/lib/hutch]
          # Where SELinux is on, only so can it write to the host's folder.
          securityContext:
            privileged: true
            runAsUser: 0
          resources: {{ toJson $node.resources }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hutch}
      containers:
        - name: node
          image: {{ include "hutch.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen
            - 0.0.0.0:3000
            - --state-dir
            - /var/lib/hutch
            {{- if $node.configSecret }}
            - --config
            - /etc/hutch/config/hutch.ini
            {{- end }}
            - --set
            - cluster.node=$(NODE_NAME)
            {{- $own := dict "template.base_from" "/opt/hutch/base" "sandbox.host_folders" false }}
            {{- $_ := set $own "cluster.registry" (required "registry.repository is missing: name where templates and moving sandboxes travel, as HOST[:PORT]/PREFIX" .Values.registry.repository) }}
            {{- $_ := set $own "pod" (include "hutch.podTierSettings" . | fromJson) }}
            {{- include "hutch.settings" (list "" $own) | trim | nindent 12 }}
            {{- include "hutch.fleetSettings" . | trim | nindent 12 }}
            {{- include "hutch.settings" (list "" $node.settings) | trim | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: FLEET_URL
              value: {{ include "hutch.publicUrl" . | replace "$" "$$" | quote }}
          ports:
            - {name: api, containerPort: 3000}
          # It makes namespaces, cgroups, mounts and a loop device.
          securityContext:
            privileged: true
            runAsUser: 0
          # The first start unpacks base. There is no liveness probe: hutch replaces its own processes while
          # sandboxes run on, and a restart by the kubelet would end them all.
          startupProbe:
            httpGet: {path: /health, port: api, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /health, port: api, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          # On a cordoned node, half of the grace is for sandboxes to move away. Those that are left when the
          # hook ends, however it ends, are saved to this node's disk in the other half.
          lifecycle:
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - >-
                    E2B_API_URL=$FLEET_URL E2B_API_KEY=$(grep -o 'e2b_[0-9a-f]*' /etc/hutch/credentials/api-key)
                    timeout {{ div $node.terminationGracePeriodSeconds 2 }} hutch node wait "$NODE_NAME" || true
          resources: {{ toJson $node.resources }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hutch}
            - {name: credentials, mountPath: /etc/hutch/credentials, readOnly: true}
            {{- if $node.configSecret }}
            - {name: config, mountPath: /etc/hutch/config, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          hostPath:
            path: {{ $node.stateFolder | default (printf "/var/lib/hutch-fleet/%s" .Release.Namespace) | quote }}
            type: DirectoryOrCreate
        - name: credentials
          projected:
            defaultMode: 0400
            sources:
              - secret:
                  name: {{ include "hutch.secretName" $it | quote }}
              {{- with .Values.registry.loginSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: login, path: registry-login}]
              {{- end }}
        {{- with $node.configSecret }}
        - name: config
          secret:
            secretName: {{ quote . }}
            defaultMode: 0400
        {{- end }}
