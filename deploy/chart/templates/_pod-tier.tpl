{{/* The nodes' [pod] settings, as JSON. */}}
{{- define "hutch.podTierSettings" -}}
{{- $tier := .Values.podTier }}
{{- $resources := list }}
{{- range $name, $count := $tier.maxResources }}
{{- $resources = append $resources (printf "%s=%d" $name (int $count)) }}
{{- end }}
{{- $settings := dict "namespace" $tier.namespace "image" (include "hutch.image" .) }}
{{- $_ := set $settings "runtime_classes" ($tier.runtimeClasses | default nil) }}
{{- $_ := set $settings "max_resources" ($resources | default nil) }}
{{- $_ := set $settings "pull_secret" ($tier.pullSecret | default nil) }}
{{- $tier.namespace | empty | ternary dict $settings | toJson }}
{{- end }}
