"""Logging in to the web console, and the live figures that it shows.

A ticket or a session is a secret that its holder makes up. The broker is told only the secret's SHA-256.
"""

from datetime import datetime
from hashlib import sha256
from typing import Annotated

from msgspec import Meta

from peergate.wire.operation import Change, Operation, Query, Reply, Role

Digest = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64, description="A secret's SHA-256, in hex.")]


def digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


class Invite(Change, frozen=True, kw_only=True):
    ticket: Digest


class Invited(Reply, frozen=True, kw_only=True):
    """`url` is the console of the replica that answered, if it serves one."""

    expires_at: datetime
    url: str | None = None


class LogIn(Change, frozen=True, kw_only=True):
    ticket: Digest
    session: Digest


class LoggedIn(Reply, frozen=True, kw_only=True):
    expires_at: datetime


class LogOut(Change, frozen=True, kw_only=True):
    session: Digest


class Pulse(Reply, frozen=True, kw_only=True):
    """`queue_version` differs whenever the queue does. `waiting` counts holds by kind."""

    now: datetime
    audit_seq: int
    queue_version: str
    waiting: dict[str, int]


class ReadTraffic(Query, frozen=True, kw_only=True):
    minutes: Annotated[int, Meta(ge=1, le=60, description="How far back to look.")] = 60


class Tally(Reply, frozen=True, kw_only=True):
    accepted: int
    held: int
    refused: int


class Minute(Tally, frozen=True, kw_only=True):
    start: datetime


class Flow(Tally, frozen=True, kw_only=True):
    sender: str
    to: str


class Traffic(Reply, frozen=True, kw_only=True):
    """Messages decided since `since`, when this replica took the tenant. `flows` are the busiest pairs."""

    since: datetime
    minutes: list[Minute]
    flows: list[Flow]


INVITE = Operation(
    "console.invite", Invite, Invited, Role.OPERATOR, "Register a ticket that logs the caller in to the console once."
)
LOG_IN = Operation("console.login", LogIn, LoggedIn, Role.OPERATOR, "Exchange the caller's ticket for a session.")
LOG_OUT = Operation("console.logout", LogOut, Reply, Role.OPERATOR, "End a console session.")
PULSE = Operation(
    "broker.pulse", Query, Pulse, Role.OPERATOR, "Say cheaply whether the queue or the audit has changed."
)
READ_TRAFFIC = Operation(
    "broker.traffic", ReadTraffic, Traffic, Role.OPERATOR, "Count the last hour's messages by minute and by pair."
)
