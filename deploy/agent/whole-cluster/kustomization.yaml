# An agent whose bundles may hold anything.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../common
- rights.yaml
