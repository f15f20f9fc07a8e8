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
    temporal: { condition: service_healthy }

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

  # Whoever reaches this Temporal can start runs, so its port is not published.
  temporal:
    image: temporalio/auto-setup:1.29.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: dispatch
      POSTGRES_PWD: ${POSTGRES_PASSWORD:?run ./setup}
      DEFAULT_NAMESPACE_RETENTION: 720h
      SKIP_ADD_CUSTOM_SEARCH_ATTRIBUTES: "true"
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default, --address, "temporal:7233"]
      interval: 5s
      retries: 60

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
