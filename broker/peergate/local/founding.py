"""`peergate init`: keys, `deployment.toml`, and a folder of configuration for each server."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from peergate import deployment
from peergate.bus.authority import Authority
from peergate.home import Home, write_private
from peergate.local import certificates, configs, keys
from peergate.wire.addresses import Endpoint, NatsAddress, RedisAddress, require_tls, tls_context
from peergate.wire.errors import Conflict, InvalidRequest

_ROUTE_OFFSET = 2000
_COMMANDS = {
    "nats": "nats-server -c nats.conf",
    "redis": "redis-server redis.conf",
    "sentinel": "redis-server sentinel.conf --sentinel",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    nats: NatsAddress
    redis: RedisAddress
    route_ports: Sequence[int] = ()
    redis_nodes: Sequence[Endpoint] = ()
    """Under Sentinel, the primary and then its replicas."""
    tls_names: Sequence[str] = ()
    ca_file: Path | None = None
    """Someone else's authority. Then they supply each server's certificate too."""


@dataclass(frozen=True)
class Server:
    kind: str
    folder: Path
    endpoint: Endpoint | None
    config: str
    tls: bool

    @property
    def command(self) -> str:
        return _COMMANDS[self.kind]


def found(home: Home, plan: Plan, *, force: bool) -> list[Server]:
    """Safe to repeat: keys are kept, certificates are renewed, and nothing else is replaced without `force`."""
    _check(home, plan)
    home.make()
    authority = keys.load_or_create(home)
    if not plan.redis.socket and not plan.redis.password:
        plan = replace(plan, redis=replace(plan.redis, password=authority.derive("redis").hex()[:32]))
    tls = plan.nats.tls or plan.redis.tls
    nats_url = ",".join(plan.nats.urls())
    settings = {"nats_url": nats_url, "redis_url": plan.redis.url()} | ({"ca": home.ca_file.name} if tls else {})
    file = home.path / deployment.FILE
    if file.exists() and not force:
        before = deployment.read(home.path, environment=False)
        if (before.nats, before.redis) != (plan.nats, plan.redis):
            hint = "Pass --force to replace it and the servers' configuration. The keys are kept."
            raise Conflict(f"{file} names other servers", hint=hint)
    if plan.ca_file:
        write_private(home.ca_file, plan.ca_file.read_bytes())
        home.ca_key_file.unlink(missing_ok=True)
    elif tls and not home.ca_file.exists():
        certificates.create_authority(home)

    servers = [*_nats_servers(home, plan, authority), *_redis_servers(home, plan)]
    for server in servers:
        # Redis and Sentinel keep their roles in these files.
        if force or not (server.folder / f"{server.kind}.conf").exists():
            write_private(server.folder / f"{server.kind}.conf", server.config)
        if server.tls and server.endpoint:
            files = {"ca.pem": home.ca_file.read_bytes()}
            if home.ca_key_file.exists():
                files |= certificates.issue(home, [server.endpoint.host, *plan.tls_names])
            for name, content in files.items():
                write_private(server.folder / name, content)
    if force or not file.exists():
        write_private(file, "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))
    write_private(home.url_file, nats_url + "\n")
    return servers


def _check(home: Home, plan: Plan) -> None:
    for endpoint in plan.nats.endpoints:
        require_tls("NATS", endpoint, plan.nats.tls)
    for endpoint in (*plan.redis.endpoints, *plan.redis_nodes):
        require_tls("Redis", endpoint, plan.redis.tls)
    if plan.route_ports and len(plan.route_ports) != len(plan.nats.endpoints):
        raise InvalidRequest("give --route-port once for each NATS URL, or not at all")
    if len(plan.nats.endpoints) > 1 and max(route.port for route in _routes(plan)) > 65535:
        raise InvalidRequest(f"a NATS port plus {_ROUTE_OFFSET} is not a port", hint="Pass --route-port for each.")
    if plan.redis_nodes and plan.redis.shape != "sentinel":
        raise InvalidRequest("--redis-node goes with a Sentinel URL only")
    if plan.ca_file:
        tls_context(plan.ca_file)
    if set("*?[") & set(str(home.path)):
        raise InvalidRequest(f"Redis would read the *, ? or [ in {home.path} as a pattern, and skip its configuration")
    if (home.path / "redis").exists():
        hint = "Give `init` another --home. `peergate restore --help` says how to move a broker."
        raise Conflict(f"{home.path} is the home of a `peergate up`", hint=hint)


def _routes(plan: Plan) -> list[Endpoint]:
    ports = plan.route_ports or [endpoint.port + _ROUTE_OFFSET for endpoint in plan.nats.endpoints]
    return [Endpoint(endpoint.host, port) for endpoint, port in zip(plan.nats.endpoints, ports, strict=True)]


def _nats_servers(home: Home, plan: Plan, authority: Authority) -> list[Server]:
    routes, tls, servers = _routes(plan), plan.nats.tls, []
    for number, (endpoint, route) in enumerate(zip(plan.nats.endpoints, routes, strict=True), 1):
        others = [other for other in routes if other != route]
        config = configs.nats(authority, endpoint, tls=tls, route_port=route.port, routes=others)
        servers.append(Server("nats", home.path / "servers" / f"nats-{number}", endpoint, config, tls))
    return servers


def _redis_servers(home: Home, plan: Plan) -> list[Server]:
    address = plan.redis
    planned: dict[str, list[tuple[Endpoint | None, str]]]
    if address.shape == "sentinel":
        nodes = plan.redis_nodes or list(dict.fromkeys(Endpoint(each.host, 6379) for each in address.endpoints))
        planned = {
            "redis": [(n, configs.redis(address, n, follows=None if n == nodes[0] else nodes[0])) for n in nodes],
            "sentinel": [(own, configs.sentinel(address, own, nodes[0])) for own in address.endpoints],
        }
    else:
        planned = {"redis": [(own, configs.redis(address, own)) for own in address.endpoints or (None,)]}
    return [
        Server(kind, home.path / "servers" / f"{kind}-{number}", endpoint, config, address.tls)
        for kind, each in planned.items()
        for number, (endpoint, config) in enumerate(each, 1)
    ]
