{{- with .Values.podTier.namespace }}
{{- $namespace := . }}
{{- $node := list $ "node" }}
{{- $name := printf "%s-%s" $.Release.Namespace (include "hutch.name" (list $ "sandboxes")) }}
{{- if eq $namespace $.Release.Namespace }}
{{- fail "podTier.namespace must not be the release's, whose Secrets hold the fleet's keys: name another" }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
rules:
  - {apiGroups: [agents.x-k8s.io], resources: [sandboxes], verbs: [get, list, create, patch, delete]}
  # For where a pod is, and for why it has not started or has ended.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "hutch.name" $node | quote }}, namespace: {{ quote $.Release.Namespace }}}
---
# Nothing goes out, not even DNS. Only the fleet's nodes come in, and only to the porter.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}
          podSelector:
            matchLabels:
              {{- include "hutch.selector" $node | nindent 14 }}
      ports:
        - {port: 49983, protocol: TCP}
---
# Pod Security's baseline forbids NET_ADMIN, so the namespace cannot have it. Without this policy, one node's
# token could then start a privileged pod on any host.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote $namespace }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - {name: spec, expression: object.spec}
    - {name: containers, expression: "variables.spec.containers + variables.spec.?initContainers.orValue([])"}
  validations:
    - message: a sandbox's pod shares no namespace with its host
      expression: >-
        !variables.spec.?hostNetwork.orValue(false) && !variables.spec.?hostPID.orValue(false) &&
        !variables.spec.?hostIPC.orValue(false)
    - message: a sandbox's pod has no volume but empty ones, and so no token
      expression: variables.spec.?volumes.orValue([]).all(volume, has(volume.emptyDir))
    - message: a sandbox's pod has no privileged container, no port of its host and no Secret
      expression: >-
        variables.containers.all(one, !one.?securityContext.?privileged.orValue(false) &&
        !has(one.ports) && !has(one.envFrom) &&
        one.?env.orValue([]).all(variable, !variable.?valueFrom.?secretKeyRef.hasValue()))
    - message: a sandbox's pod has no further capabilities
      expression: >-
        variables.containers.all(one, one.?securityContext.?capabilities.?add.orValue([]).all(name, name in
        ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'NET_ADMIN', 'NET_BIND_SERVICE',
        'NET_RAW', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT', 'WAKE_ALARM']))
    - message: a sandbox's pod keeps its runtime's seccomp, AppArmor and SELinux profiles, and a masked /proc
      expression: >-
        ([dyn(variables.spec)] + variables.containers.map(one, dyn(one))).all(one, !has(one.securityContext) ||
        (one.securityContext.?seccompProfile.?type.orValue('') != 'Unconfined' &&
        one.securityContext.?appArmorProfile.?type.orValue('') != 'Unconfined' &&
        one.securityContext.?seLinuxOptions.?type.orValue('') == '' &&
        one.securityContext.?procMount.orValue('Default') == 'Default'))
    # The kubelet would make these requests from its host's network.
    - message: a sandbox's pod has no probe and no hook
      expression: >-
        variables.containers.all(one, !has(one.livenessProbe) && !has(one.readinessProbe) &&
        !has(one.startupProbe) && !has(one.lifecycle))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
