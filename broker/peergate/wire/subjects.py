"""The NATS subjects of the wire contract. Every argument is a validated name."""

from functools import lru_cache

ACK = "ack"
BATCH = "batch"
DIRECT = "direct"
NOTICE = "notice"

BATCH_LIMIT = 64
"""The most requests that one NATS message may hold."""

AGAIN = b"~again"
"""Ends the reply subject of a copy that a client sends while the first may still be on its way."""


def call(tenant: str, name: str, operation: str) -> str:
    return f"peergate.call.{tenant}.{name}.{operation}"


def tenant_calls(tenant: str) -> str:
    return f"peergate.call.{tenant}.>"


def reply_prefix(tenant: str, name: str) -> str:
    return f"peergate.reply.{tenant}.{name}"


def inbox(tenant: str, name: str, channel: str) -> str:
    return f"peergate.inbox.{tenant}.{name}.{channel}"


@lru_cache(maxsize=16384)
def delivery(tenant: str, name: str, channel: str) -> tuple[bytes, bytes]:
    """A delivery's subject, and its reply subject with `%d` for its `seq`.

    That lies under the recipient's calls, so nobody else can publish to it.
    """
    return inbox(tenant, name, channel).encode(), call(tenant, name, f"{ACK}.%d").encode()
