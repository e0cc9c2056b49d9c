# One app on every production cluster, the canaries first. Ship it with:
#   hub apply -f examples/fleet/
#   hub rollout preview kiosk --cluster lyon
#   hub rollout status kiosk
apiVersion: spokewire.io/v1alpha1
kind: BundleSet
metadata:
  name: kiosk
spec:
  clusterSelector:
    matchLabels:
      env: prod
  rollout:
    stages:
    - name: canary
      selector:
        matchLabels:
          ring: canary
      soak: 30s
    maxConcurrency: 25%
    maxFailures: 0
    progressDeadline: 5m
    autoUndo: true
  template:
    defaults:
      replicas: 1
      nginx: "1.29"
    spec:
      workload:
        manifests:
        - apiVersion: v1
          kind: Namespace
          metadata:
            name: spokewire-kiosk
        - apiVersion: v1
          kind: ConfigMap
          metadata:
            name: pages
            namespace: spokewire-kiosk
          data:
            index.html: ${spokewire:values.greeting}, ${spokewire:name}
        - apiVersion: apps/v1
          kind: Deployment
          metadata:
            name: web
            namespace: spokewire-kiosk
          spec:
            replicas: ${spokewire:values.replicas|int}
            selector:
              matchLabels:
                app: web
            template:
              metadata:
                labels:
                  app: web
              spec:
                containers:
                - name: web
                  image: nginx:${spokewire:values.nginx}-alpine
                  volumeMounts:
                  - name: pages
                    mountPath: /usr/share/nginx/html
                volumes:
                - name: pages
                  configMap:
                    name: pages
