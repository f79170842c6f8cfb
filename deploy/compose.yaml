# A Ray cluster on one host. From the repository's root:
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build --wait
# With COMPOSE_PROFILES=gpu, a further worker holds the host's GPUs. This ends all, whatever the profile:
#   docker compose --project-name evotune down
name: evotune

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long secret, such as the output of openssl rand -hex 32}
  volumes:
    - runs:/runs
  # Ray's object store lives in /dev/shm, and Docker's default is 64 MB.
  shm_size: 4gb
  ulimits:
    nofile: 65536
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *node
  command: ray start --block --address=head:6379 --metrics-export-port=8080 --object-store-memory=3000000000
  depends_on:
    head:
      condition: service_healthy
  healthcheck:
    test: wget -q -O /dev/null http://127.0.0.1:52365/api/local_raylet_healthz
    interval: 5s
    start_period: 1m

services:
  # Drivers run here, and trials on the workers.
  head:
    <<: *node
    command: >-
      ray start --block --head --num-cpus=0 --port=6379 --dashboard-host=0.0.0.0
      --metrics-export-port=8080 --object-store-memory=3000000000
    ports:
      - 127.0.0.1:8265:8265
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:8265/api/gcs_healthz
      interval: 5s
      start_period: 1m

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    # A `down` without the profile passes it by. It then loses its head, exits, and must not come back for ever.
    restart: on-failure:2
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        EXTRA: gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  runs:
