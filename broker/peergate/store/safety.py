"""The Redis settings that the guarantees rest on."""

import re

from redis.exceptions import ResponseError

from peergate.store.database import failures
from peergate.store.node import Node
from peergate.wire.addresses import UnsafeServer, is_loopback

_REQUIRED = {
    "appendonly": ("yes", "a restart would lose acknowledged data"),
    "appendfsync": ("always", "a crash could lose acknowledged data"),
    "no-appendfsync-on-rewrite": ("no", "a crash during a rewrite could lose acknowledged data"),
    "maxmemory-policy": ("noeviction", "it could evict acknowledged data"),
}
_MODES = {"standalone": "redis[s]://", "sentinel": "redis[s]+sentinel://", "cluster": "redis[s]+cluster://"}


async def faults(node: Node) -> list[UnsafeServer]:
    where = f"Redis at {node.name}"
    server = await node.info("server")
    if int(re.findall(r"\d+", server["redis_version"])[0]) < 7:
        return [UnsafeServer(f"{where} is version {server['redis_version']}", hint="Install 7.0 or later, or Valkey.")]
    mode = server.get("redis_mode") or server["server_mode"]
    if mode != ("cluster" if node.shape == "cluster" else "standalone"):
        return [UnsafeServer(f"{where} runs in {mode} mode", hint=f"Give its URL as {_MODES[mode]}.")]
    return settings_faults(where, await _settings(node, *_REQUIRED, "port", "bind"))


def settings_faults(where: str, actual: dict[str, str]) -> list[UnsafeServer]:
    found = [
        UnsafeServer(
            f"{where} has `{name} {actual[name]}`: {harm}" if name in actual else f"{where} does not show `{name}`",
            hint=f"Set `{name} {value}`." if name in actual else "Allow peergate's user the command CONFIG GET.",
        )
        for name, (value, harm) in _REQUIRED.items()
        if actual.get(name) != value
    ]
    port, bind = actual.get("port", "0"), actual.get("bind", "*")
    if port != "0" and not all(is_loopback(host.lstrip("-")) for host in bind.split()):
        message = f"{where} has `port {port}` and `bind {bind}`: it listens off loopback without TLS"
        found.append(UnsafeServer(message, hint="Set `port 0` beside `tls-port`, or `bind 127.0.0.1`."))
    return found


async def require(node: Node) -> None:
    if found := await faults(node):
        hints = dict.fromkeys(fault.hint or "" for fault in found)
        raise UnsafeServer("; ".join(fault.message for fault in found), hint=" ".join(hints))


async def _settings(node: Node, *names: str) -> dict[str, str]:
    async with failures():
        try:
            (flat,) = await node.exchange([("CONFIG", "GET", *names)])
        except ResponseError:
            return {}
    return {name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)}
