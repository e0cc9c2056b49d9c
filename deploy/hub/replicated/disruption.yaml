apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spokewire-hub
  namespace: spokewire-hub
spec:
  maxUnavailable: 1
  # While the database is away no replica is ready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: spokewire-hub
