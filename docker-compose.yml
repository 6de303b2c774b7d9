# hookledger on KurrentDB, or with `--profile postgres` on PostgreSQL, and Jaeger for its traces.
# docs/deploying.md says what goes in .env.
name: hookledger

x-passwords:
  - &password ${DATABASE_PASSWORD:?put it in .env, made with openssl rand -hex 24}
  - &admin-password ${DATABASE_ADMIN_PASSWORD:?put it in .env, made with openssl rand -hex 24}

# The empty name stands for no profile, so that choosing PostgreSQL leaves these services out.
x-on-kurrentdb: &on-kurrentdb ["", kurrentdb]

x-hookledger: &hookledger
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-gateway: &gateway
  <<: *hookledger
  restart: unless-stopped
  stop_grace_period: 40s
  env_file:
    - path: deploy/secrets.env
      required: false
  networks: [default, database]
  ports:
    - "8080:8080"
    - "127.0.0.1:8081:8081"
  healthcheck:
    test: [CMD, hookledger, status]
    interval: 10s
    start_period: 2m

x-traces: &traces
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

services:
  hookledger:
    <<: *gateway
    profiles: *on-kurrentdb
    environment:
      <<: *traces
      # `ops` is the built-in user that is not an administrator.
      HOOKLEDGER_STORE: kurrentdb://ops:${DATABASE_PASSWORD}@kurrentdb:2113?tlsCaFile=/authority/ca.crt
      HOOKLEDGER_SEALED: /sealed
    volumes:
      - ./deploy/config:/etc/hookledger:ro
      - data:/data
      - keys:/keys
      - sealed:/sealed
      - authority:/authority:ro
    depends_on:
      kurrentdb: { condition: service_healthy }
      jaeger: { condition: service_started }

  kurrentdb:
    image: kurrentplatform/kurrentdb:26.0
    profiles: *on-kurrentdb
    restart: unless-stopped
    environment:
      KURRENTDB_CLUSTER_SIZE: "1"
      KURRENTDB_CERTIFICATE_FILE: /certificates/node.crt
      KURRENTDB_CERTIFICATE_PRIVATE_KEY_FILE: /certificates/node.key
      KURRENTDB_TRUSTED_ROOT_CERTIFICATES_PATH: /authority
      KURRENTDB_DEFAULT_ADMIN_PASSWORD: *admin-password
      KURRENTDB_DEFAULT_OPS_PASSWORD: *password
      KURRENTDB_TELEMETRY_OPTOUT: "true"
    networks: [default, database]
    ports:
      - "127.0.0.1:2113:2113"
    volumes:
      - kurrentdb:/var/lib/kurrentdb
      - certificates:/certificates:ro
      - authority:/authority:ro
    healthcheck:
      test: [CMD, curl, --fail, --cacert, /authority/ca.crt, "https://localhost:2113/health/live"]
      interval: 5s
      start_period: 2m
    depends_on:
      certificates: { condition: service_completed_successfully }

  # KurrentDB checks passwords only with TLS. This runs once, as root in order to give the key to its user, 1000.
  certificates:
    <<: *hookledger
    profiles: *on-kurrentdb
    user: root
    cap_add: [CHOWN]
    network_mode: none
    entrypoint: [sh, /make-certificates, /certificates, "1000"]
    volumes:
      - ./deploy/make-certificates:/make-certificates:ro
      - certificates:/certificates
      - authority:/certificates/ca

  hookledger-postgres:
    <<: *gateway
    profiles: [postgres]
    environment:
      <<: *traces
      HOOKLEDGER_STORE: postgres://hookledger@postgres/hookledger?sslmode=disable
      PGPASSWORD: *password
    volumes:
      - ./deploy/config:/etc/hookledger:ro
      - postgres-data:/data
      - postgres-keys:/keys
    depends_on:
      grant: { condition: service_completed_successfully }
      jaeger: { condition: service_started }

  # Makes the schema as its owner, so that the role that serves cannot change events.
  grant:
    <<: *hookledger
    profiles: [postgres]
    command: [grant, hookledger]
    environment:
      HOOKLEDGER_STORE: postgres://postgres@postgres/hookledger?sslmode=disable
      PGPASSWORD: *admin-password
    networks: [database]
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_DB: hookledger
      POSTGRES_PASSWORD: *admin-password
      DATABASE_PASSWORD: *password
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/postgres-role.sql:/docker-entrypoint-initdb.d/role.sql:ro
    healthcheck:
      # Over TCP, since the image's first run has a server that listens on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 5s
      start_period: 2m

  jaeger:
    image: jaegertracing/jaeger:2.19.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:16686:16686"

networks:
  database:
    internal: true

volumes:
  data:
  keys:
  sealed:
  kurrentdb:
  certificates:
  authority:
  postgres:
  postgres-data:
  postgres-keys:
