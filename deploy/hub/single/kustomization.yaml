# One hub, with its log in SQLite and its keys on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../common
- statefulset.yaml
