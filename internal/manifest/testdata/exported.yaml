# In the form of "kubectl get manifestworks -A -o yaml --show-managed-fields".
apiVersion: v1
items:
- apiVersion: work.open-cluster-management.io/v1
  kind: ManifestWork
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"kind":"ManifestWork"}
    creationTimestamp: "2026-03-01T12:00:00Z"
    finalizers:
    - cluster.open-cluster-management.io/manifest-work-cleanup
    generation: 4
    labels:
      team: web
    managedFields:
    - apiVersion: work.open-cluster-management.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          .: {}
          f:workload: {}
      manager: kubectl-client-side-apply
      operation: Update
      time: "2026-03-01T12:00:00Z"
    name: shop
    namespace: edge1
    resourceVersion: "48211"
    uid: 0b1f6f0e-6a0c-4a53-9d53-0d7b1f6f0e6a
  spec:
    workload:
      manifests:
      - apiVersion: v1
        data:
          value: "1"
        kind: ConfigMap
        metadata:
          name: a
          namespace: shop
  status:
    conditions:
    - lastTransitionTime: "2026-03-01T12:00:01Z"
      message: Apply manifest work complete
      observedGeneration: 4
      reason: AppliedManifestWorkComplete
      status: "True"
      type: Applied
    fieldOfALaterRelease: true
kind: List
metadata:
  resourceVersion: ""
