"""Bounded conversations."""

from peergate.client.base import Client


class Conversations(Client):
    pass
