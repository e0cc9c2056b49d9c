# A small web shop as one bundle. Ship it with:
#   hub apply -f examples/ --cluster NAME --wait
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata:
  name: shop
spec:
  workload:
    manifests:
    - apiVersion: v1
      kind: Namespace
      metadata:
        name: spokewire-demo
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: pages
        namespace: spokewire-demo
      data:
        index.html: The shop is open
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        namespace: spokewire-demo
      spec:
        replicas: 2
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
              image: nginx:1.29-alpine
              ports:
              - containerPort: 80
              volumeMounts:
              - name: pages
                mountPath: /usr/share/nginx/html
            volumes:
            - name: pages
              configMap:
                name: pages
    - apiVersion: v1
      kind: Service
      metadata:
        name: web
        namespace: spokewire-demo
      spec:
        selector:
          app: web
        ports:
        - port: 80

  # How to apply each object and what to report of it. The default is Update, with no feedback.
  manifestConfigs:
  - resourceIdentifier: {group: apps, resource: deployments, namespace: spokewire-demo, name: web}
    updateStrategy:
      type: ServerSideApply
    feedbackRules:
    - type: WellKnownStatus
  - resourceIdentifier: {resource: services, namespace: spokewire-demo, name: web}
    updateStrategy:
      type: ServerSideApply
    feedbackRules:
    - type: JSONPaths
      jsonPaths:
      - {name: clusterIP, path: .spec.clusterIP}
  - resourceIdentifier: {resource: configmaps, namespace: spokewire-demo, name: pages}
    feedbackRules:
    - type: JSONPaths
      jsonPaths:
      - {name: page, path: '.data.index\.html'}
