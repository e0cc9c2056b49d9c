apiVersion: apps/v1
kind: Deployment
metadata:
  name: spokewire-agent
  namespace: spokewire-agent
spec:
  # Two agents of one name would take each other's connection, and the state has one writer.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: spokewire-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spokewire-agent
    spec:
      serviceAccountName: spokewire-agent
      # A Service's variables could be taken for flags, which also begin with SPOKEWIRE_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # By default each mount would open every file to the group, keys of mode 0600 included.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: agent
        image: spokewire
        # A site must be able to restart its agent while it is offline.
        imagePullPolicy: IfNotPresent
        command: [/usr/local/bin/agent]
        args:
        # Below the volume's root, which is open to the group, so that the agent makes it with mode 0700.
        - --state-dir=/var/lib/spokewire/agent
        - --listen=:8080
        envFrom:
        # SPOKEWIRE_SPOKE_CLUSTER_NAME, and SPOKEWIRE_JOIN_TOKEN or SPOKEWIRE_WORKLOAD_SOURCE_CONFIG.
        - secretRef:
            name: spokewire-agent
        env:
        # Keep it at about four fifths of the memory limit.
        - name: GOMEMLIMIT
          value: 400MiB
        ports:
        - name: metrics
          containerPort: 8080
        resources:
          requests:
            cpu: 50m
            memory: 96Mi
          limits:
            cpu: "1"
            memory: 512Mi
        # The agent checks its state before it answers.
        startupProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 2
          failureThreshold: 150
        # Not /readyz: an agent that is offline goes on repairing, and must not be restarted.
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          timeoutSeconds: 5
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: state
          mountPath: /var/lib/spokewire
        - name: credentials
          mountPath: /etc/spokewire
          readOnly: true
      volumes:
      - name: state
        persistentVolumeClaim:
          claimName: spokewire-agent
      # The folder of "hub cluster add --out". An agent that joins by token has none.
      - name: credentials
        secret:
          secretName: spokewire-agent-credentials
          optional: true
          defaultMode: 0440 # The files are root's, so the agent reads them through fsGroup.
