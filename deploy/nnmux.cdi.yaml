# Copy it to /etc/cdi/, and then:
#   podman run --device nnmux.dev/socket=default --group-add "$(stat -c %g /run/nnmux/nnmux.sock)" IMAGE
# For a tenant's socket, add a device whose hostPath is that socket's folder.
cdiVersion: "0.5.0"
kind: nnmux.dev/socket
devices:
  - name: default
    containerEdits:
      env:
        - NNMUX_ADDRESS=/run/nnmux/nnmux.sock
      mounts:
        # The folder, since a daemon that restarts may make a new socket.
        - hostPath: /run/nnmux
          containerPath: /run/nnmux
          options: [bind, ro, nosuid, nodev, noexec]
