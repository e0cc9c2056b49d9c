apiVersion: apps/v1
kind: Deployment
metadata:
  name: spokewire-hub
  namespace: spokewire-hub
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: spokewire-hub
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spokewire-hub
    spec:
      # The hub never talks to the cluster that it runs in.
      automountServiceAccountToken: false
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
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: spokewire-hub
      containers:
      - name: hub
        image: spokewire
        imagePullPolicy: IfNotPresent
        command: [/usr/local/bin/hub]
        args: [serve, --keys-dir=/etc/spokewire/keys]
        envFrom:
        - configMapRef:
            name: spokewire-hub
        # SPOKEWIRE_DATABASE_URL, and PGPASSWORD.
        - secretRef:
            name: spokewire-hub-database
        ports:
        - {name: api, containerPort: 8443}
        - {name: broker, containerPort: 8883}
        # The request fits 5,000 clusters, and the limit 10,000.
        resources:
          requests:
            cpu: 250m
            memory: 512Mi
          limits:
            cpu: "4"
            memory: 2Gi
        # The first start after an upgrade may fold the whole log before it answers.
        startupProbe:
          httpGet: {path: /healthz, port: api, scheme: HTTPS}
          periodSeconds: 2
          failureThreshold: 1800
        livenessProbe:
          httpGet: {path: /healthz, port: api, scheme: HTTPS}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: api, scheme: HTTPS}
          periodSeconds: 5
          timeoutSeconds: 5
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: data
          mountPath: /var/lib/spokewire
        - name: broker
          mountPath: /etc/spokewire/broker
          readOnly: true
        - name: keys
          mountPath: /etc/spokewire/keys
          readOnly: true
        - name: database-tls
          mountPath: /etc/spokewire/database
          readOnly: true
      volumes:
      # The mqtt.yaml or nats.yaml of an external broker, with the files that it names.
      - name: broker
        secret:
          secretName: spokewire-hub-broker
          optional: true
          defaultMode: 0440 # The files are root's, so the hub reads them through fsGroup.
      # Not optional: a replica that made keys of its own would lose them with its pod.
      - name: keys
        secret:
          secretName: spokewire-hub-keys
          defaultMode: 0440
      # The files that the URL's sslrootcert, sslcert and sslkey name.
      - name: database-tls
        secret:
          secretName: spokewire-hub-database-tls
          optional: true
          defaultMode: 0440
      # Only dashboard sessions are lost with it. A backup needs room here for a copy of the log.
      - name: data
        emptyDir: {}
