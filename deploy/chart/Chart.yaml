apiVersion: v2
name: hutch
description: A fleet of hutch nodes behind stateless gateways
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
