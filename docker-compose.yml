# Everything on one Docker host. Run infra/make_env.sh first; docs/deployment.md has the rest.
name: agristream

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # which rotates

x-checked: &checked
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 5m  # recovery after a crash, or a migration, can be slow

x-settings: &settings
  AGRISTREAM_KAFKA: kafka:19092
  AGRISTREAM_DATABASE_URL: postgresql://agristream@postgres:5432/agristream?sslmode=disable
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?run infra/make_env.sh}  # in a URL it would need escapes
  AGRISTREAM_METRICS_HOST: 0.0.0.0
  AGRISTREAM_METRICS_PORT: "9300"

x-keys: &keys
  AGRISTREAM_READ_KEY: ${AGRISTREAM_READ_KEY:?run infra/make_env.sh}
  AGRISTREAM_WRITE_KEY: ${AGRISTREAM_WRITE_KEY:?run infra/make_env.sh}
  AGRISTREAM_ADMIN_KEY: ${AGRISTREAM_ADMIN_KEY:?run infra/make_env.sh}

x-agristream: &agristream
  <<: *service
  image: agristream:local
  pull_policy: never  # `worker` builds it; an image of that name in a registry is not ours
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 20s
  env_file: [{path: settings.env, required: false}]

x-role: &role
  <<: *agristream
  depends_on:
    kafka: {condition: service_healthy}
    postgres: {condition: service_healthy}
  healthcheck:
    <<: *checked
    test: [CMD, python, -P, -m, agristream.health]

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.1
    environment:
      CLUSTER_ID: YWdyaXN0cmVhbS1rYWZrYQ  # no secret; the volume opens only with this one
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: "1"
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # With no replica to fall back on, an event is acknowledged only once it is on disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: "1"
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    healthcheck:
      <<: *checked
      # Kafka opens the port once it has recovered its logs. Its own tools would start a JVM.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/19092"]

  postgres:
    <<: *service
    image: postgres:18.6-trixie
    command:
      - postgres
      - --max_connections=300
      - --shared_buffers=256MB
      - --max_wal_size=4GB
      - --log_checkpoints=off
      - --log_min_error_statement=panic  # statements and details would put users' data in the log
      - --log_error_verbosity=terse
    environment:
      POSTGRES_USER: agristream
      POSTGRES_PASSWORD: *password
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C --auth-host=scram-sha-256
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 1gb  # for parallel queries
    stop_grace_period: 1m
    healthcheck:
      <<: *checked
      # Over TCP, because the server that first sets up the database answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=agristream]

  worker:
    <<: *role
    build: {context: ., dockerfile: infra/Dockerfile}
    command: [agristream, worker]
    environment: *settings
    deploy:
      replicas: ${WORKERS:-2}

  api:
    <<: *role
    command: [agristream, serve]
    environment:
      <<: [*settings, *keys]
      AGRISTREAM_API_HOST: 0.0.0.0
      AGRISTREAM_API_PORT: "8000"
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, agristream.health, api]

  scheduler:
    <<: *role
    command: [agristream, scheduler]
    environment:
      <<: *settings
      HF_HOME: /var/cache/encoders
    volumes: ["encoders:/var/cache/encoders"]

  # One command on the caller's files, through infra/agristream. `up` leaves it out.
  cli:
    <<: *agristream
    profiles: [cli]
    restart: "no"
    entrypoint: [agristream]
    command: [--help]
    environment:
      <<: [*settings, *keys]
      AGRISTREAM_API_PORT: "${API_PORT:-8000}"  # for `keys` to print
    user: ${CLI_USER:-10001:10001}
    working_dir: /files
    volumes: [{type: bind, source: "${CLI_FOLDER:-.}", target: /files}]
    logging: {driver: none}  # exports and keys are for the caller alone

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.2
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./infra/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    cap_drop: [ALL]
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:13.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run infra/make_env.sh}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_SECRET_KEY:?run infra/make_env.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes: ["./infra/grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    cap_drop: [ALL]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  postgres:
  encoders:
  prometheus:
  grafana:
