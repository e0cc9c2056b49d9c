apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appliedmanifestworks.work.open-cluster-management.io
spec:
  group: work.open-cluster-management.io
  scope: Cluster
  names: {kind: AppliedManifestWork, plural: appliedmanifestworks}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Bundle, type: string, jsonPath: .spec.manifestWorkName}
    - {name: Version, type: string, jsonPath: '.metadata.annotations.spokewire\.io/version'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Lists and owns the objects that one bundle has put on this cluster.
        type: object
        properties:
          spec:
            type: object
            properties:
              hubHash: {type: string}
              agentID: {type: string}
              manifestWorkName: {type: string}
          status:
            type: object
            properties:
              evictionStartTime: {type: string, format: date-time}
              appliedResources:
                type: array
                items:
                  type: object
                  properties:
                    group: {type: string}
                    version: {type: string}
                    resource: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    uid: {type: string}
