"""Delegating to child agents."""

from peergate.client.base import Client


class Delegation(Client):
    pass
