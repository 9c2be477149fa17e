# A pod that runs a named model on its own node's daemon, over shared memory.
apiVersion: v1
kind: Pod
metadata:
  name: nnmux-local-client
  namespace: nnmux
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  restartPolicy: OnFailure
  securityContext:
    runAsNonRoot: true
    # Each uid is a tenant.
    runAsUser: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: client
      image: registry.example.org/nnmux:latest
      command: [nnmux, bench, shapes]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: socket, mountPath: /run/nnmux, readOnly: true}
  volumes:
    - name: socket
      hostPath: {path: /run/nnmux, type: Directory}
