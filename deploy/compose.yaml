# A daemon, and a client with no network, devices or privileges that runs a model over shared memory.
#   docker compose -f deploy/compose.yaml up --build
name: nnmux

x-confined: &confined
  image: nnmux
  network_mode: none
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  daemon:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Containerfile
    command: [--models, /models]
    volumes:
      - socket:/run/nnmux
      - cache:/var/cache/nnmux
      - ../examples/shapes:/models:ro
    tmpfs:
      - /run/nnmux-admin:uid=65532,gid=65532,mode=0700
    # For a GPU or an NPU, add its devices here and nowhere else:
    # devices: [/dev/dri]
    healthcheck:
      test: [CMD, nnmux, status]
      interval: 5s
    restart: unless-stopped

  client:
    <<: *confined
    pull_policy: never
    user: "1000:1000"
    entrypoint: [nnmux, bench, shapes]
    volumes:
      - socket:/run/nnmux:ro
    depends_on:
      daemon:
        condition: service_healthy

volumes:
  socket:
  cache:
