# The namespace that bundles go to, and the agent's rights there.
apiVersion: v1
kind: Namespace
metadata:
  name: workloads
  labels:
    # Without it, a bundle could leave the namespace through a privileged Pod.
    pod-security.kubernetes.io/enforce: baseline
---
# Get to compare, list and watch for status and drift, create and patch to apply, delete to prune.
# The resources are named, because "*" would cover the Namespace itself, with that label, and its quotas.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spokewire-agent
  namespace: workloads
rules:
# Pods and ReplicaSets also name the cause of an unhealthy workload.
- apiGroups: [""]
  resources: [configmaps, persistentvolumeclaims, pods, secrets, serviceaccounts, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
# Without bind and escalate, a bundle can grant only what this Role has.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings, roles]
  verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spokewire-agent
  namespace: workloads
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spokewire-agent
subjects:
- kind: ServiceAccount
  name: spokewire-agent
  namespace: spokewire-agent
