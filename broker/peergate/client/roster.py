"""The roster and presence."""

from peergate.client.base import Client


class Roster(Client):
    pass
