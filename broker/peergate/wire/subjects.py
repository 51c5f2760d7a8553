"""The NATS subjects of the wire contract. Every argument is a validated name."""

ACK = "ack"
DIRECT = "direct"
NOTICE = "notice"

AGAIN = b"~again"
"""Ends the reply subject of a copy that a client sends while the first may still be on its way."""


def call(tenant: str, name: str, operation: str) -> str:
    return f"peergate.call.{tenant}.{name}.{operation}"


def muted(tenant: str, name: str, operation: str) -> str:
    """Where NATS sends a muted caller's calls. Nobody may subscribe to it."""
    return f"peergate.muted.{tenant}.{name}.{operation}"


def tenant_calls(tenant: str) -> str:
    return f"peergate.call.{tenant}.>"


def reply_prefix(tenant: str, name: str) -> str:
    return f"peergate.reply.{tenant}.{name}"


def inbox(tenant: str, name: str, channel: str) -> str:
    return f"peergate.inbox.{tenant}.{name}.{channel}"


def ack(tenant: str, name: str, seq: int) -> str:
    """A delivery's reply subject. It lies under the recipient's calls, so nobody else can publish to it."""
    return f"peergate.call.{tenant}.{name}.{ACK}.{seq}"
