"""The two servers' configuration files. Their paths are relative, so that no folder's name needs quoting."""

from peergate.bus.authority import Authority

MAX_PAYLOAD = 8 << 20

DURABLE_REDIS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "save": ""}


def local_redis() -> list[str]:
    """Arguments, because Redis reads a file's path as a pattern, and starts on its defaults if that matches nothing."""
    settings = {"port": "0", "dir": "redis", "unixsocket": "../run/redis.sock", "unixsocketperm": "600"}
    return [word for name, value in (settings | DURABLE_REDIS).items() for word in (f"--{name}", value)]


def nats_accounts(authority: Authority) -> str:
    """The agents' account is not preloaded: that would put back a version without its revocations."""
    return f"""\
max_payload: {MAX_PAYLOAD}
max_pending: {32 * MAX_PAYLOAD}
operator: "{authority.operator_jwt()}"
system_account: {authority.system_account}
resolver: {{type: full, dir: "nats"}}
resolver_preload: {{{authority.system_account}: "{authority.system_jwt()}"}}
"""


def local_nats(authority: Authority, port: int) -> str:
    return f'listen: "127.0.0.1:{port}"\n{nats_accounts(authority)}'
