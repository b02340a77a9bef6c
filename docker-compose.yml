# PostgreSQL, a one-off migration and two nodes, with dashboards on
# http://127.0.0.1:8080 and :8081. The default password and token are for trying
# it out: set POSTGRES_PASSWORD (letters and digits) and SLUICE_HTTP_TOKENS for anything more.
name: sluice

x-database-url: &database-url postgres://sluice:${POSTGRES_PASSWORD:-sluice}@postgres:5432/sluice?sslmode=disable

x-node: &node
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # longer than node.shutdown_grace
  depends_on:
    migrate: {condition: service_completed_successfully}
  environment:
    SLUICE_CONFIG: /etc/sluice/config.yaml
    SLUICE_DATABASE_URL: *database-url
    SLUICE_HTTP_LISTEN: 0.0.0.0:8080
    SLUICE_HTTP_TOKENS: ${SLUICE_HTTP_TOKENS:-local-token}
  configs:
    - {source: workers, target: /etc/sluice/config.yaml}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
    interval: 5s

services:
  postgres:
    image: postgres:18-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-sluice}
    volumes:
      - data:/var/lib/postgresql
    healthcheck:
      # Over TCP: the server that the image runs while it sets up has only a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, sluice]
      interval: 1s
      retries: 60

  migrate:
    build: .
    command: [migrate, up]
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SLUICE_DATABASE_URL: *database-url

  node-1:
    <<: *node
    hostname: node-1
    ports: ["127.0.0.1:8080:8080"]

  node-2:
    <<: *node
    hostname: node-2
    ports: ["127.0.0.1:8081:8080"]

configs:
  # For workers of your own, replace content with `file: ./config.yaml`.
  workers:
    content: |
      workers:
        - name: echo
          capabilities: [echo]
          sql: {query: "select $$1::jsonb"}

volumes:
  data:
