# The agent's only rights outside its namespace: each bundle's record, which lists and owns its objects.
# It may not create their CRD, so crd.yaml is applied with it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokewire-agent
rules:
# List to recover from a lost state, watch to notice its removal, create and patch to make one, update for its version and finalizer.
- apiGroups: [work.open-cluster-management.io]
  resources: [appliedmanifestworks]
  verbs: [get, list, watch, create, update, patch, delete]
# The list of objects.
- apiGroups: [work.open-cluster-management.io]
  resources: [appliedmanifestworks/status]
  verbs: [update]
