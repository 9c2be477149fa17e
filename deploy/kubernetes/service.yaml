# nnmux.nnmux.svc:8001 is one address, and each connection to it reaches one node.
apiVersion: v1
kind: Service
metadata:
  name: nnmux
  namespace: nnmux
spec:
  selector:
    app.kubernetes.io/name: nnmux
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: rest, port: 8000, targetPort: rest}
---
# nnmux-nodes.nnmux.svc:8001 resolves to every ready daemon, so that a client spreads its calls.
apiVersion: v1
kind: Service
metadata:
  name: nnmux-nodes
  namespace: nnmux
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: nnmux
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: rest, port: 8000, targetPort: rest}
