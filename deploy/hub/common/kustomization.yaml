# What both variants share. Use ../single or ../replicated.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- services.yaml
# The flags of "hub serve". An overlay merges its own into these, and a change restarts the pods.
configMapGenerator:
- name: spokewire-hub
  namespace: spokewire-hub
  literals:
  # Below the volume's root, which is open to the group, so that the hub makes it with mode 0700.
  - SPOKEWIRE_DATA_DIR=/var/lib/spokewire/hub
  - SPOKEWIRE_LISTEN=:8443
  - SPOKEWIRE_BROKER_LISTEN=:8883
  # Set both to the name of the Service spokewire-hub, as agents and operators dial it.
  - SPOKEWIRE_ADVERTISE=hub.example.com
  - SPOKEWIRE_BROKER_ADVERTISE=hub.example.com
  # Keep it at about four fifths of the memory limit.
  - GOMEMLIMIT=1600MiB
