"""Which NATS servers are safe to serve on."""

import re

from peergate.wire.errors import PeergateError

_OLDEST = (2, 9, 0)
# CVE-2026-33249: in these, a `Nats-Trace-Dest` header makes the server publish to any subject, an inbox included.
_TRACE_DEST = (((2, 11, 0), (2, 11, 14)), ((2, 12, 0), (2, 12, 5)))


class UnsafeServer(PeergateError):
    """A server's version or settings would break a guarantee."""

    code = "unsafe_server"


def check_server_version(text: str) -> None:
    version = tuple(map(int, re.findall(r"\d+", text)[:3]))
    if version < _OLDEST:
        raise UnsafeServer(f"nats-server {text} is too old", hint="Install 2.9 or later.")
    if any(first <= version <= last for first, last in _TRACE_DEST):
        raise UnsafeServer(
            f"nats-server {text} lets any client write to any inbox (CVE-2026-33249)",
            hint="Install 2.11.15, 2.12.6 or later.",
        )
