apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: moves.hutch.dev
spec:
  group: hutch.dev
  scope: Namespaced
  names: {kind: Move, singular: move, plural: moves, categories: [hutch]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .spec.phase}
        - {name: From, type: string, jsonPath: .spec.from}
        - {name: Node, type: string, jsonPath: .spec.node}
        - {name: Reason, type: string, jsonPath: .spec.reason}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Where the sandbox with this id is, or is going, once it has left the node that made it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [version, phase]
              # Helm never upgrades a definition, so the fields of a later hutch must not be dropped.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                version: {type: integer, description: The version of this format.}
                phase: {type: string}
                from: {type: string, description: The node that it left.}
                fromTicket: {type: string, description: Names the copy on that node.}
                node: {type: string, description: The node that it goes to.}
                ticket: {type: string, description: Names the copy that may run.}
                parcel: {type: string, description: Where its files and memory are in the registry.}
                isolation: {type: string}
                leftOn: {type: array, items: {type: string}, description: Nodes that may still have an old copy.}
                reason: {type: string, description: Why it did not move.}
