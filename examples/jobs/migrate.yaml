# A Job that runs once. The hub deletes the bundle ten minutes after it has finished.
#   hub apply -f examples/jobs/ --cluster NAME --wait
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata:
  name: migrate
spec:
  workload:
    manifests:
    - apiVersion: batch/v1
      kind: Job
      metadata:
        name: migrate
        namespace: default
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: migrate
              image: busybox:1.37
              command: [echo, migrated]
  deleteOption:
    ttlSecondsAfterFinished: 600
  manifestConfigs:
  - resourceIdentifier: {group: batch, resource: jobs, namespace: default, name: migrate}
    conditionRules:
    - type: WellKnownConditions
      condition: Complete
    - type: CEL
      condition: Degraded
      celExpressions:
      - object.?status.?failed.orValue(0) > 0
      messageExpression: 'string(object.?status.?failed.orValue(0)) + " attempts have failed"'
