# Agents need both ports. Clients show certificates, so nothing on the way may end TLS.
# Do not set sessionAffinity: only the leader opens the broker's port, and an agent finds it by trying again.
apiVersion: v1
kind: Service
metadata:
  name: spokewire-hub
  namespace: spokewire-hub
spec:
  type: LoadBalancer
  selector:
    app.kubernetes.io/name: spokewire-hub
  ports:
  - {name: api, port: 8443, targetPort: api}
  - {name: broker, port: 8883, targetPort: broker}
---
# Names each pod, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: spokewire-hub-pods
  namespace: spokewire-hub
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: spokewire-hub
  ports:
  - {name: api, port: 8443, targetPort: api}
