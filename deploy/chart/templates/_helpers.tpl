{{/* Helpers that serve both components take (list ROOT "node") or (list ROOT "gateway"). */}}

{{- define "hutch.name" -}}
{{ printf "%s-%s" (first .).Release.Name (last .) }}
{{- end }}

{{- define "hutch.selector" -}}
app.kubernetes.io/name: hutch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "hutch.metadata" -}}
name: {{ include "hutch.name" . | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "hutch.selector" . | nindent 2 }}
{{- end }}

{{- define "hutch.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}

{{- define "hutch.publicUrl" -}}
{{- $scheme := .Values.gateway.tlsSecret | empty | ternary "http" "https" }}
{{- $host := printf "%s.%s.svc" (include "hutch.name" (list . "gateway")) .Release.Namespace }}
{{- .Values.publicUrl | trimSuffix "/" | default (printf "%s://%s:%d" $scheme $host (int .Values.gateway.service.port)) }}
{{- end }}

{{- define "hutch.secretName" -}}
{{ get (first .).Values.credentials (printf "%sSecret" (last .)) | default (include "hutch.name" .) }}
{{- end }}

{{/* Numbers go through JSON, or a million would be written 1e+06. */}}
{{- define "hutch.text" -}}
{{- if kindIs "string" . }}{{ . }}
{{- else if kindIs "slice" . }}
{{- range $place, $item := . }}{{ if $place }}, {{ end }}{{ include "hutch.text" $item }}{{ end }}
{{- else }}{{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes (list PREFIX SETTINGS). Each becomes one argument, with $ doubled since the kubelet expands $(NAME). */}}
{{- define "hutch.settings" -}}
{{- $prefix := first . }}
{{- range $key, $value := last . }}
{{- if kindIs "map" $value }}
{{- include "hutch.settings" (list (printf "%s%s." $prefix $key) $value) }}
{{- else if not (kindIs "invalid" $value) }}
- --set
- {{ printf "%s%s=%s" $prefix $key (include "hutch.text" $value) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* What nodes and gateways must agree on. */}}
{{- define "hutch.fleetSettings" -}}
{{- $server := dict "public_url" (include "hutch.publicUrl" .) "domain" (.Values.domain | default nil) }}
{{- include "hutch.settings" (list "" (dict "server" $server "cluster.credentials" "/etc/hutch/credentials")) }}
{{- end }}

{{- define "hutch.podMetadata" -}}
labels:
  {{- include "hutch.selector" . | nindent 2 }}
{{- with (get (first .).Values (last .)).podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "hutch.podBasics" -}}
serviceAccountName: {{ include "hutch.name" . | quote }}
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (get (first .).Values (last .)) "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}
