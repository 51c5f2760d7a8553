"""Which NATS servers are safe to serve on."""

import re

from peergate.bus.link import Link
from peergate.wire.addresses import UnsafeServer, is_loopback

_OLDEST = (2, 9, 0)
# CVE-2026-33249: in these, a `Nats-Trace-Dest` header makes the server publish to any subject, an inbox included.
_TRACE_DEST = (((2, 11, 0), (2, 11, 14)), ((2, 12, 0), (2, 12, 5)))


def require_safe(link: Link) -> None:
    """Check the server that the link is connected to now."""
    server = link.server
    check_server_version(server["version"])
    if not is_loopback(server["host"]) and not server.get("tls_required"):
        raise UnsafeServer(
            f"NATS listens on {server['host']}:{server['port']}, off loopback, and does not require TLS",
            hint="Give it a `tls` block without `allow_non_tls`, or set `listen` to 127.0.0.1.",
        )


def check_server_version(text: str) -> None:
    version = tuple(map(int, re.findall(r"\d+", text)[:3]))
    if version < _OLDEST:
        raise UnsafeServer(f"nats-server {text} is too old", hint="Install 2.9 or later.")
    if any(first <= version <= last for first, last in _TRACE_DEST):
        raise UnsafeServer(
            f"nats-server {text} lets any client write to any inbox (CVE-2026-33249)",
            hint="Install 2.11.15, 2.12.6 or later.",
        )
