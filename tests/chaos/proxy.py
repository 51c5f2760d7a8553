"""Loopback relays that lose answers. The broker answers only after its commit, so a lost answer's work is done."""

import asyncio
import re

_MESSAGE = re.compile(rb"H?MSG (\S+) [^\r]*?(\d+)\r\n")


class _End(asyncio.Protocol):
    def __init__(self, on_data, on_close):
        self.data_received, self.connection_lost = on_data, lambda _: on_close()


class _Passage(asyncio.Protocol):
    """One client's connection, and its twin to the server."""

    def __init__(self, proxy):
        self.proxy, self.far = proxy, None
        self.rest, self.doomed = b"", False

    def connection_made(self, transport):
        self.near, self._early = transport, []
        self.proxy.passages.add(self)
        self._dialling = asyncio.ensure_future(self._dial())

    async def _dial(self):
        try:
            self.far, _ = await asyncio.get_running_loop().create_connection(
                lambda: _End(self._answer, self.near.close), "127.0.0.1", self.proxy.target
            )
        except OSError:
            self.near.close()
        else:
            self.data_received(b"".join(self._early))

    def data_received(self, data):
        if self.far is None:
            self._early.append(data)
        elif not self.far.is_closing():
            self.proxy.asked(self, data)
            self.far.write(data)

    def _answer(self, data):
        data = self.proxy.answered(self, data)
        if not self.near.is_closing():
            self.near.write(data)

    def connection_lost(self, _):
        self.proxy.passages.discard(self)
        self._dialling.cancel()
        if self.far:
            self.far.close()


class Proxy:
    """While `loss` is above 0, that share of the answers is dropped."""

    def __init__(self, target, random):
        self.target, self.random = target, random
        self.loss, self.dropped = 0, 0
        self.passages = set()

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(lambda: _Passage(self), "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        for passage in list(self.passages):
            passage.near.abort()

    def asked(self, passage, data):
        pass

    def _loses(self):
        lost = self.loss and self.random.random() < self.loss
        self.dropped += bool(lost)
        return lost


class NatsProxy(Proxy):
    """Between clients and NATS. It drops whole replies and deliveries, and the connection notices nothing."""

    def answered(self, passage, data):
        data, at, kept = passage.rest + data, 0, []
        while (end := data.find(b"\r\n", at)) >= 0:
            message = _MESSAGE.match(data, at)
            end += 2 + (int(message[2]) + 2 if message else 0)
            if end > len(data):
                break
            if not (message and self._loses()):
                kept.append(data[at:end])
            at = end
        passage.rest = data[at:]
        return b"".join(kept)


class RedisProxy(Proxy):
    """Between an interceptor and Redis. It lets a commit through, and cuts the connection in place of the answer."""

    def asked(self, passage, data):
        passage.doomed = passage.doomed or (self.loss and b"XADD" in data)

    def answered(self, passage, data):
        doomed, passage.doomed = passage.doomed, False
        if doomed and self._loses():
            passage.near.abort()
        return data
