# One daemon on each node. Before applying it, make the secrets that docs/kubernetes.md describes.
apiVersion: v1
kind: Namespace
metadata:
  name: nnmux
  labels:
    # The lesser levels forbid hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nnmux
  namespace: nnmux
data:
  nnmux.toml: |
    [cpu]
    realtime_priority = 0

    [models]
    folder = "/var/lib/nnmux/models"

    [remote]
    listen = "0.0.0.0:8001"
    http_listen = "0.0.0.0:8000"
    certificate = "/etc/nnmux-tls/tls.crt"
    key = "/etc/nnmux-tls/tls.key"
    # For every node's proxy to learn that this pod is going.
    drain_delay = "10s"

    [tenants.cluster]
    token_file = "/etc/nnmux-tokens/cluster"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nnmux
  namespace: nnmux
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nnmux
  updateStrategy:
    type: RollingUpdate
    # Two daemons cannot share a node's socket, so the old one goes first.
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nnmux
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # drain_delay, 5 s for the work in progress and 2 s to exit, with room to spare.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The kubelet makes the node's folder as root's.
        - name: own-socket-folder
          image: registry.example.org/nnmux:latest
          command: [chown, "65532:65532", /run/nnmux]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - {name: socket, mountPath: /run/nnmux}
      containers:
        - name: nnmuxd
          image: registry.example.org/nnmux:latest
          args: [--config, /etc/nnmux/nnmux.toml]
          ports:
            - {name: grpc, containerPort: 8001}
            - {name: rest, containerPort: 8000}
          # The kubelet's own gRPC probe cannot speak TLS, so these ask on the socket.
          startupProbe:
            exec:
              command: [nnmux, status]
            periodSeconds: 2
            timeoutSeconds: 5
            # Named models are compiled before the socket appears.
            failureThreshold: 150
          readinessProbe:
            exec:
              command: [nnmux, status]
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [nnmux, status]
            periodSeconds: 30
            timeoutSeconds: 15
          # The daemon sizes its threads and its tenants' limits by these.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: socket, mountPath: /run/nnmux}
            - {name: admin, mountPath: /run/nnmux-admin}
            - {name: cache, mountPath: /var/cache/nnmux}
            - {name: models, mountPath: /var/lib/nnmux/models, readOnly: true}
            - {name: config, mountPath: /etc/nnmux, readOnly: true}
            - {name: tls, mountPath: /etc/nnmux-tls, readOnly: true}
            - {name: tokens, mountPath: /etc/nnmux-tokens, readOnly: true}
      volumes:
        - name: socket
          hostPath: {path: /run/nnmux, type: DirectoryOrCreate}
        - name: models
          hostPath: {path: /var/lib/nnmux/models, type: DirectoryOrCreate}
        - name: admin
          emptyDir: {}
        - name: cache
          emptyDir: {}
        - name: config
          configMap: {name: nnmux}
        - name: tls
          secret: {secretName: nnmux-tls, defaultMode: 288} # 0440
        - name: tokens
          secret: {secretName: nnmux-tokens, defaultMode: 288}
