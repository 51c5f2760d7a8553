FROM python:3.15-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY broker broker
COPY adapters adapters
RUN python -m venv /opt/peergate && /opt/peergate/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.15-slim
# `peergate restore` reads a backup's snapshot with a Redis of its own.
RUN apt-get update && apt-get install -y --no-install-recommends redis-server && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/peergate /opt/peergate
ENV PATH=/opt/peergate/bin:$PATH PEERGATE_HOME=/var/lib/peergate
# A new volume takes its owner and mode from the folder that it is first mounted on.
RUN useradd --uid 10001 --no-create-home peergate && install -d -o 10001 -g 10001 -m 700 \
    $PEERGATE_HOME $PEERGATE_HOME/servers $PEERGATE_HOME/servers/nats-1 $PEERGATE_HOME/servers/redis-1
WORKDIR $PEERGATE_HOME
USER 10001:10001
CMD ["peergate", "serve"]
