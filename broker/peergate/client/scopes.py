"""Owning a scope."""

from peergate.client.base import Client


class Scopes(Client):
    pass
