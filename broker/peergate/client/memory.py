"""Saving and recalling memory."""

from peergate.client.base import Client


class Memory(Client):
    pass
