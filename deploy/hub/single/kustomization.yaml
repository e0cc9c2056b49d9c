# One hub, with its log in SQLite and its keys on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../common
- statefulset.yaml
patches:
# A hub is not ready while its external broker is away. Its API still works, and there is no other to turn to.
- patch: |-
    apiVersion: v1
    kind: Service
    metadata:
      name: spokewire-hub
      namespace: spokewire-hub
    spec:
      publishNotReadyAddresses: true
