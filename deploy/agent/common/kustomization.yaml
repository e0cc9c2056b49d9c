# What both variants share. Use ../whole-cluster or ../one-namespace.
# "hub cluster add --manifests" prints these same files, and follows only "resources".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- account.yaml
- state.yaml
- deployment.yaml
