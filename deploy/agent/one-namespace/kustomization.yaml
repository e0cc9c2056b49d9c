# An agent whose bundles stay in one namespace. It runs in another, so that no bundle can read its keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crd.yaml
- ../common
- records.yaml
- workloads.yaml
