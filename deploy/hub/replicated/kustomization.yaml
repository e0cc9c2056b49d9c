# Three replicas on PostgreSQL. They need the Secrets spokewire-hub-database and spokewire-hub-keys; see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../common
- deployment.yaml
- disruption.yaml
