# One container for each role, with Prometheus and Grafana. Ports are open on loopback only.
# docs/monitoring.md says how to start it.
name: freshrec

x-role: &role
  build:
    context: .
    dockerfile: ops/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    FRESHREC_KAFKA: kafka:19092
    FRESHREC_REDIS: redis://redis:6379
    FRESHREC_HOST: 0.0.0.0
    FRESHREC_METRICS_PORT: 9100
    FRESHREC_KEYS__READ: ${FRESHREC_READ_KEY:?set it to the output of `openssl rand -hex 24`}
    FRESHREC_KEYS__ADMIN: ${FRESHREC_KEY:?set it to the output of `openssl rand -hex 24`}
  healthcheck:
    test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9100/healthz')"]
    interval: 15s
    timeout: 5s
    start_period: 180s
  depends_on:
    kafka:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # Containers and apps on the host reach the broker by different names, so each has a listener.
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  redis:
    image: redis:7.4.2-alpine
    command: [--maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 3s
      start_period: 30s

  worker:
    <<: *role
    command: [worker]
    deploy:
      replicas: 2
    volumes:
      - data:/data # snapshots go to the trainer and models come back through it

  trainer:
    <<: *role
    command: [trainer]
    volumes:
      - data:/data

  lookup:
    <<: *role
    command: [lookup]
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 180s # a first start compiles the kernels

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    secrets: [read_key]
    volumes:
      - ./ops/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 15s
      timeout: 5s

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose one for the user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 15s
      timeout: 5s

  shop:
    profiles: [demo]
    build:
      context: .
      dockerfile: ops/Dockerfile
    init: true
    command: [demo, --url, "http://lookup:8080"]
    environment:
      FRESHREC_KEY: ${FRESHREC_KEY:?}
    depends_on:
      lookup:
        condition: service_healthy

secrets:
  read_key:
    environment: FRESHREC_READ_KEY

volumes:
  data:
  grafana:
  prometheus:
  kafka:
  redis:
