"""Proposals and gated actions."""

from peergate.client.base import Client


class Actions(Client):
    pass
