# The labels that sets select by, and the values that their placeholders stand for.
# "hub cluster add NAME --out DIR" then writes what a cluster's agent needs.
apiVersion: spokewire.io/v1alpha1
kind: Cluster
metadata:
  name: oslo
  labels:
    env: prod
    ring: canary
spec:
  values:
    greeting: Velkommen
---
apiVersion: spokewire.io/v1alpha1
kind: Cluster
metadata:
  name: lyon
  labels:
    env: prod
spec:
  values:
    greeting: Bienvenue
    replicas: 3
    nginx: "1.28" # In quotes, or YAML would take it for a fraction.
