apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: records.hutch.dev
spec:
  group: hutch.dev
  scope: Namespaced
  names: {kind: Record, singular: record, plural: records, categories: [hutch]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .spec.kind}
        - {name: Id, type: string, jsonPath: .spec.id}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Something that holds on every node, such as a key's digest, a team's quotas or a sealed secret.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [version, kind, id, document]
              # Helm never upgrades a definition, so the fields of a later hutch must not be dropped.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                version: {type: integer, description: The version of this format.}
                kind: {type: string}
                id: {type: string}
                document: {type: string, description: JSON that only nodes read.}
