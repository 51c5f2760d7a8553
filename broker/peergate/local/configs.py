"""The servers' configuration. Paths in it are relative, so a server's folder can be copied to any machine."""

import os
from collections.abc import Sequence

from peergate.bus.authority import Authority
from peergate.wire.addresses import Endpoint, RedisAddress

MAX_PAYLOAD = 8 << 20

_DURABLE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
    "save": "",
    # With the default of 64 MB, a busy tenant keeps Redis rewriting its log without a pause.
    "auto-aof-rewrite-min-size": "512mb",
    "repl-diskless-sync-delay": "0",
}
_NATS_TLS = 'tls: {cert_file: "cert.pem", key_file: "key.pem", ca_file: "ca.pem"}'
_FAILURE_MS = "2000"

type Lines = list[tuple[str, ...]]


def local_redis(*, durable: bool) -> list[str]:
    """Arguments, because Redis reads a file's path as a pattern, and starts on its defaults if that matches nothing."""
    settings = {"port": "0", "dir": "redis", "unixsocket": "../run/redis.sock", "unixsocketperm": "600"}
    settings |= _DURABLE if durable else {"save": ""}
    return [word for name, value in settings.items() for word in (f"--{name}", value)]


def nats(
    authority: Authority, own: Endpoint, *, tls: bool = False, route_port: int = 0, routes: Sequence[Endpoint] = ()
) -> str:
    """The agents' account is not preloaded: that would put back a version without its revocations."""
    # A node that was down catches up on revocations at this interval.
    sync = ', interval: "1s"' if routes else ""
    lines = [
        f'listen: "{Endpoint(_bound(own), own.port)}"',
        f"max_payload: {MAX_PAYLOAD}",
        f"max_pending: {32 * MAX_PAYLOAD}",
        f'operator: "{authority.operator_jwt()}"',
        f"system_account: {authority.system_account}",
        f'resolver: {{type: full, dir: "nats"{sync}}}',
        f'resolver_preload: {{{authority.system_account}: "{authority.system_jwt()}"}}',
        *[_NATS_TLS] * tls,
    ]
    if routes:
        password = authority.derive("route").hex()
        cluster = [
            "name: peergate",
            f'listen: "{Endpoint(_bound(own), route_port)}"',
            f'advertise: "{Endpoint(own.host, route_port)}"',
            "no_advertise: true",
            f'authorization: {{user: route, password: "{password}"}}',
            "routes: [",
            *(f'  "nats://route:{password}@{route}"' for route in routes),
            "]",
            *[_NATS_TLS] * tls,
        ]
        lines += ["cluster: {", *(f"  {line}" for line in cluster), "}"]
    return "\n".join(lines) + "\n"


def redis(address: RedisAddress, own: Endpoint | None, *, follows: Endpoint | None = None) -> str:
    lines: Lines = [*_listening(address, own), *_DURABLE.items()]
    if own and address.shape != "single":
        lines += [("masterauth", address.password or ""), ("replica-announce-ip", own.host)]
    if follows:
        lines.append(("replicaof", follows.host, str(follows.port)))
    if own and address.shape == "cluster":
        lines += [("cluster-enabled", "yes"), ("cluster-node-timeout", _FAILURE_MS)]
        # Each tenant lives in one slot, so one shard's outage need not stop the others.
        lines.append(("cluster-require-full-coverage", "no"))
        if ":" not in own.host and not own.host.replace(".", "").isdigit():
            lines += [("cluster-announce-hostname", own.host), ("cluster-preferred-endpoint-type", "hostname")]
    return _written(lines)


def sentinel(address: RedisAddress, own: Endpoint, primary: Endpoint) -> str:
    settings = [
        ("resolve-hostnames", "yes"),
        ("announce-hostnames", "yes"),
        ("announce-ip", own.host),
        ("monitor", address.name, primary.host, str(primary.port), str(len(address.endpoints) // 2 + 1)),
        ("auth-pass", address.name, address.password or ""),
        ("down-after-milliseconds", address.name, _FAILURE_MS),
        ("failover-timeout", address.name, "10000"),
    ]
    return _written([*_listening(address, own), *(("sentinel", *setting) for setting in settings)])


def _listening(address: RedisAddress, own: Endpoint | None) -> Lines:
    if own is None:
        return [("port", "0"), ("unixsocket", address.socket or ""), ("unixsocketperm", "600")]
    lines: Lines = [("bind", _bound(own)), ("requirepass", address.password or "")]
    if address.username:
        lines.append(("user", address.username, "on", f">{address.password}", "~*", "&*", "+@all"))
    if not address.tls:
        return [("port", str(own.port)), *lines]
    files = [("tls-cert-file", "cert.pem"), ("tls-key-file", "key.pem"), ("tls-ca-cert-file", "ca.pem")]
    switches = [("tls-auth-clients", "no"), ("tls-replication", "yes"), ("tls-cluster", "yes")]
    return [("port", "0"), ("tls-port", str(own.port)), *lines, *files, *switches]


def _bound(own: Endpoint) -> str:
    if own.loopback:
        return "127.0.0.1" if own.host == "localhost" else own.host
    return "::" if ":" in own.host else "0.0.0.0"


def _written(lines: Lines) -> str:
    return "".join(" ".join(map(_word, line)) + "\n" for line in lines)


def _word(text: str) -> str:
    escaped = "".join(chr(c) if 32 < c < 127 and c not in b"\"'\\" else f"\\x{c:02x}" for c in os.fsencode(text))
    return text if text and escaped == text else f'"{escaped}"'
