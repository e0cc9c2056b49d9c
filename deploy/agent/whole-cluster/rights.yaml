# These rights amount to cluster-admin, since a bundle may bind any role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spokewire-agent
rules:
# Whatever a bundle holds: get to compare, list and watch for status and drift, create and patch to apply, delete to prune.
# If you narrow this, keep list and watch on pods and replicasets, which name the Pod behind an unhealthy workload.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [get, list, watch, create, patch, delete]
# Roles and bindings in a bundle, which may grant verbs that the agent lacks.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, clusterroles]
  verbs: [bind, escalate]
# Each bundle's record, which lists and owns its objects.
- apiGroups: [work.open-cluster-management.io]
  resources: [appliedmanifestworks]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [work.open-cluster-management.io]
  resources: [appliedmanifestworks/status]
  verbs: [update]
# The records' CRD, if the cluster lacks it.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [create]
# For a bundle with an executor: to ask what that account may do, and to try roles and bindings in its name.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
