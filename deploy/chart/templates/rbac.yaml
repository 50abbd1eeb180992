{{- range $component := list "node" "gateway" }}
{{- $it := list $ $component }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hutch.metadata" $it | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "hutch.metadata" $it | nindent 2 }}
rules:
  {{- if eq $component "node" }}
  - {apiGroups: [hutch.dev], resources: [records], verbs: [list, watch, create, update, delete]}
  {{- else }}
  - {apiGroups: [hutch.dev], resources: [moves], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "hutch.metadata" $it | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "hutch.name" $it | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "hutch.name" $it | quote }}, namespace: {{ quote $.Release.Namespace }}}
---
{{- end }}
{{- $it := list . "gateway" }}
{{- $name := printf "%s:%s" .Release.Namespace (include "hutch.name" $it) }}
# Gateways drain a node that is cordoned.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "hutch.selector" $it | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "hutch.selector" $it | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "hutch.name" $it | quote }}, namespace: {{ quote .Release.Namespace }}}
