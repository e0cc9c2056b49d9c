# The specs that the agent repairs from while it is offline, its journal, and the keys that it makes or renews.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: spokewire-agent
  namespace: spokewire-agent
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
