{{- $brought := compact (values .Values.credentials) }}
{{- if eq (len $brought) 1 }}
{{- fail "credentials.nodeSecret and credentials.gatewaySecret share a CA: name both, or neither" }}
{{- else if not $brought }}

{{- $secrets := dict }}
{{- range list "node" "gateway" }}
{{- $found := lookup "v1" "Secret" $.Release.Namespace (include "hutch.name" (list $ .)) }}
{{- $_ := set $secrets . (get $found "data" | default dict) }}
{{- end }}

{{- /* The CA's key is not kept, so nobody can sign a third certificate, and these two are renewed together. */}}
{{- if not (and (hasKey $secrets.node "tls.key") (hasKey $secrets.gateway "tls.key")) }}
{{- $ca := genCAWithKey "hutch fleet CA" 3650 (genPrivateKey "ecdsa") }}
{{- range $component, $data := $secrets }}
{{- $name := printf "hutch-%s" $component }}
{{- $leaf := genSignedCertWithKey $name nil (list $name) 3650 $ca (genPrivateKey "ecdsa") }}
{{- $_ := set $data "ca.crt" (b64enc $ca.Cert) }}
{{- $_ := set $data "tls.crt" (b64enc $leaf.Cert) }}
{{- $_ := set $data "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- end }}

{{- $egressCa := genCAWithKey "hutch egress CA" 3650 (genPrivateKey "ecdsa") }}
{{- $fresh := dict
  "api-key" (printf "e2b_%s" (randBytes 32 | sha256sum | trunc 40))
  "egress-key" (randAlphaNum 48)
  "transit-key" (randAlphaNum 48)
  "egress-ca.crt" $egressCa.Cert
  "egress-ca.key" $egressCa.Key }}
{{- range $key, $value := $fresh }}
{{- $_ := set $secrets.node $key (get $secrets.node $key | default (b64enc $value)) }}
{{- end }}

{{- range $component, $data := $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "hutch.metadata" (list $ $component) | nindent 2 }}
  annotations:
    # Records and state folders outlast an uninstall, and only these keys open what they hold.
    helm.sh/resource-policy: keep
data: {{ toJson $data }}
{{- end }}
{{- end }}
