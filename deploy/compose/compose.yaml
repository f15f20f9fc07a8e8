# Two Dispatch hosts on one PostgreSQL and one Temporal. Run ./setup first.
# Every published port is on loopback. Temporal's UI and Prometheus ask for no token, so they start only with --profile dashboards.
name: dispatch

x-worker: &worker
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  init: true # agents' shims are detached, and something must reap them
  # bubblewrap needs no capability, but must make user namespaces and mount /proc, which Docker's defaults forbid.
  cap_drop: [ALL]
  security_opt: [no-new-privileges=true, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
  environment:
    DISPATCH_LISTEN: 0.0.0.0:8443
    DISPATCH_TLS_CERT: /run/secrets/tls.crt
    DISPATCH_TLS_KEY: /run/secrets/tls.key
    DISPATCH_DATABASE_URL: postgres://dispatch:${POSTGRES_PASSWORD:?run ./setup}@postgres/dispatch?sslmode=disable
    DISPATCH_TEMPORAL_ADDRESS: temporal:7233
    DISPATCH_SECRET: ${DISPATCH_SECRET:?run ./setup}
    DISPATCH_METRICS_TOKEN: ${DISPATCH_METRICS_TOKEN:?run ./setup}
  secrets: [tls.crt, tls.key]
  depends_on:
    temporal-namespace: { condition: service_completed_successfully }

# A job that runs to its end at each `docker compose up`.
x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.30.1
  volumes: ["./temporal:/setup:ro"]

services:
  worker-1:
    <<: *worker
    hostname: worker-1
    ports: ["127.0.0.1:8441:8443"]
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    hostname: worker-2
    ports: ["127.0.0.1:8442:8443"]
    volumes: ["worker-2:/data"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dispatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./setup}
    command: [postgres, -c, max_connections=300]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, dispatch]
      interval: 2s
      retries: 60

  temporal-schema:
    <<: *temporal-tools
    command: [sh, /setup/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: 5432
      SQL_USER: dispatch
      SQL_PASSWORD: ${POSTGRES_PASSWORD:?run ./setup}
    depends_on:
      postgres: { condition: service_healthy }

  # Whoever reaches this Temporal can start runs, so its port is not published.
  # Keep its version the same as the tools', and raise both by one minor version at a time.
  temporal:
    image: temporalio/server:1.30.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: dispatch
      POSTGRES_PWD: ${POSTGRES_PASSWORD:?run ./setup}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /setup/dynamicconfig.yaml
    volumes: ["./temporal:/setup:ro"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 150

  temporal-namespace:
    <<: *temporal-tools
    command: [sh, /setup/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.34.0
    profiles: [dashboards]
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DISABLE_WRITE_ACTIONS: "true"
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [dashboards]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [tls.crt, metrics-token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

secrets:
  tls.crt: { file: secrets/tls.crt }
  tls.key: { file: secrets/tls.key }
  metrics-token: { file: secrets/metrics-token }

volumes:
  worker-1:
  worker-2:
  postgres:
  prometheus:
