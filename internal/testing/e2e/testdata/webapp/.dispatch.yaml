check: node test.js
env:
  PATH: PGBIN:$PATH
  PGHOST: 127.0.0.1
  PGUSER: app
  PGDATABASE: postgres
  APP_TOKEN: $APP_TOKEN
services:
  db:
    run:
      - initdb --no-sync -U app -A trust -D "$DISPATCH_SERVICE_DIR" >/dev/null
      - exec postgres -D "$DISPATCH_SERVICE_DIR" -k "" -c fsync=off
    port: 5432
  web:
    run: node server.js
    port: 3000
mcp:
  everything:
    command: mcp-server-everything
  vault:
    command: mcp-server-everything
    env: {VAULT_KEY: "${VAULT_KEY}"}
  tracker:
    url: TRACKER_URL
    headers: {Authorization: "Bearer ${TRACKER_TOKEN}"}
