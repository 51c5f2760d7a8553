# NATS, Redis, the interceptor with its console, and Jaeger. Start it with:
#
#   docker compose -f compose/compose.yaml up --build --wait
#
# Keys and certificates are made at the first start, and kept in the volume `home`.
name: peergate

x-confined: &confined
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-peergate: &peergate
  <<: *confined
  build:
    context: ..
    dockerfile: compose/Dockerfile
  tmpfs: [/tmp]
  volumes:
    - home:/var/lib/peergate
    - nats:/var/lib/peergate/servers/nats-1
    - redis:/var/lib/peergate/servers/redis-1

x-often: &often
  interval: 3s
  timeout: 5s
  retries: 20

services:
  init:
    <<: *peergate
    restart: "no"
    network_mode: none
    command:
      - peergate
      - init
      - --nats-url=tls://nats:4222
      - --tls-name=127.0.0.1
      - --tls-name=localhost
      - --redis-url=unix:///var/lib/peergate/servers/redis-1/redis.sock

  # Each server sees its own folder only, and never the keys.
  nats:
    <<: *confined
    image: nats:2.12-alpine
    working_dir: /var/lib/peergate/servers/nats-1
    command: [nats-server, -c, nats.conf, -m, "8222"]
    volumes:
      - nats:/var/lib/peergate/servers/nats-1:nocopy
    ports:
      - "127.0.0.1:4222:4222"
    depends_on:
      init: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  redis:
    <<: *confined
    image: redis:7.4-alpine
    working_dir: /var/lib/peergate/servers/redis-1
    command: [redis-server, redis.conf]
    network_mode: none
    volumes:
      - redis:/var/lib/peergate/servers/redis-1:nocopy
    depends_on:
      init: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, -e, -s, /var/lib/peergate/servers/redis-1/redis.sock, dbsize]

  peergate:
    <<: *peergate
    init: true
    command: [peergate, serve, --console-host=0.0.0.0, --console-port=4280]
    environment:
      PEERGATE_CONSOLE_URL: http://127.0.0.1:4280
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    ports:
      - "127.0.0.1:4280:4280"
    depends_on:
      nats: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4280/healthz')"]

  jaeger:
    <<: *confined
    image: jaegertracing/jaeger:2.10.0
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports:
      - "127.0.0.1:16686:16686"
      - "127.0.0.1:4318:4318"
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/"]

volumes:
  home:
  nats:
  redis:
