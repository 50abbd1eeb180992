{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hutch.metadata" (list . "node") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hutch.selector" (list . "node") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "hutch.selector" (list . "gateway") | nindent 14 }}
      ports:
        - {port: api, protocol: TCP}
{{- end }}
