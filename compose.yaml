# Rayfeed on one machine, with PostgreSQL and Valkey. Make the passwords once, and start it:
#
#   (umask 077; for name in POSTGRES VALKEY GRAFANA; do echo "${name}_PASSWORD=$(openssl rand -hex 24)"; done > .env)
#   docker compose up --detach --wait
#
# For Prometheus and Grafana too:
#
#   echo "METRICS_TOKEN=$(docker compose exec -T rayfeed rayfeed token prometheus --role admin --ttl 365d)" >> .env
#   docker compose --profile monitoring up --detach
#
# Other RAYFEED_… settings go in rayfeed.env. Ports are published on loopback only: put a TLS proxy in front.
name: rayfeed

services:
  rayfeed:
    build: .
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    env_file:
      - { path: rayfeed.env, required: false }
    environment:
      RAYFEED_DATABASE_URL: postgresql://rayfeed:${POSTGRES_PASSWORD:?see the top of compose.yaml}@postgres/rayfeed
      RAYFEED_REDIS_URL: redis://:${VALKEY_PASSWORD:?see the top of compose.yaml}@events
      RAYFEED_CACHE_REDIS_URL: redis://:${VALKEY_PASSWORD:?}@cache
    volumes: ["data:/data"] # media, models, the lake, logs and the token secret
    shm_size: 512mb # Ray's object store takes 256
    stop_grace_period: 1m
    ulimits:
      nofile: 65536 # for open streams
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      postgres: { condition: service_healthy }
      events: { condition: service_healthy }
      cache: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: rayfeed
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    stop_grace_period: 1m
    healthcheck:
      # Over TCP, since the server that makes the database at the first start listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rayfeed]
      interval: 5s
      start_period: 1m

  # Events that are not yet in the lake. Each is on disk before it is acknowledged.
  events:
    image: &valkey valkey/valkey:9.1
    restart: unless-stopped
    command: >-
      valkey-server --requirepass ${VALKEY_PASSWORD:?} --save ""
      --appendonly yes --appendfsync always --auto-aof-rewrite-min-size 256mb --maxmemory-policy noeviction
    environment: &valkey-client
      REDISCLI_AUTH: ${VALKEY_PASSWORD:?}
    volumes: ["events:/data"]
    healthcheck: &valkey-answers
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 5s
      start_period: 1m

  # Snapshots for cursors, which may be lost.
  cache:
    image: *valkey
    restart: unless-stopped
    command: valkey-server --requirepass ${VALKEY_PASSWORD:?} --save "" --maxmemory 1gb --maxmemory-policy allkeys-lru
    environment: *valkey-client
    healthcheck: *valkey-answers

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.13.1
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [metrics_token]
    volumes:
      - ./deploy/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:13.2.3
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see the top of compose.yaml}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rayfeed.json
      # Each of these would call Grafana's makers.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./deploy/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/rayfeed.yaml:ro
      - ./deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/rayfeed.yaml:ro
      - ./deploy/grafana/rayfeed.json:/etc/grafana/dashboards/rayfeed.json:ro
      - grafana:/var/lib/grafana

secrets:
  metrics_token:
    environment: METRICS_TOKEN

volumes:
  data:
  postgres:
  events:
  prometheus:
  grafana:
