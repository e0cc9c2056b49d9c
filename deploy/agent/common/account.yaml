apiVersion: v1
kind: ServiceAccount
metadata:
  name: spokewire-agent
  namespace: spokewire-agent
---
# Each variant has a ClusterRole of this name, so applying the narrow one takes the wide rights away.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spokewire-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spokewire-agent
subjects:
- kind: ServiceAccount
  name: spokewire-agent
  namespace: spokewire-agent
