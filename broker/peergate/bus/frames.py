"""NATS messages as bytes. Subjects and headers are whatever a publisher chose, so nothing here decodes them."""

import re
from collections.abc import Container

from peergate.wire.names import TRACEPARENT

type Frame = tuple[bytes, bytes, bytes, bytes]
"""Subject, reply subject, header block and payload. An absent part is empty."""

NO_RESPONDERS = b"NATS/1.0 503"
"""How the header block starts when the server itself says that nobody was subscribed."""

_TRACEPARENT = re.compile(rb"\r\n(?i:traceparent):[ \t]*(%s)[ \t]*(?=\r\n)" % TRACEPARENT.pattern.encode())
_HEADERS_SEARCHED = 8192


def several(traceparents: list[str]) -> str:
    """For `encode`: one header for each request of a batch."""
    return "\r\ntraceparent: ".join(traceparents)


def encode(subject: bytes, payload: bytes, reply: bytes = b"", traceparent: str | None = None) -> bytes:
    """A publish, ready for `Link.write`. The subjects and the trace context must already be valid."""
    if traceparent is None:
        return b"PUB %s %s %d\r\n%s\r\n" % (subject, reply, len(payload), payload)
    headers = b"NATS/1.0\r\ntraceparent: %s\r\n\r\n" % traceparent.encode()
    return b"HPUB %s %s %d %d\r\n%s%s\r\n" % (
        subject,
        reply,
        len(headers),
        len(headers) + len(payload),
        headers,
        payload,
    )


def traceparents(headers: bytes) -> list[str]:
    """The one header that is ever read, each time that it is well formed."""
    return [found.decode() for found in _TRACEPARENT.findall(headers, 0, _HEADERS_SEARCHED)]


class Splitter:
    """Cuts the server's byte stream into messages and control lines. It skips the subscriptions in `unwanted`."""

    def __init__(self, unwanted: Container[bytes] = ()) -> None:
        self._unwanted = unwanted
        self._chunks: list[bytes] = []
        self._missing = 0

    def feed(self, data: bytes) -> tuple[list[Frame], list[bytes]]:
        frames: list[Frame] = []
        lines: list[bytes] = []
        if self._chunks:
            self._chunks.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return frames, lines
            data = b"".join(self._chunks)
        at, size = 0, len(data)
        self._missing = 0
        while (end := data.find(b"\r\n", at)) >= 0:
            # Only a space separates: a subject may hold a form feed or a bare carriage return.
            words = data[at:end].split(b" ")
            start = end + 2
            if words[0] == b"MSG":
                body, reply = start, words[3] if len(words) == 5 else b""
            elif words[0] == b"HMSG":
                body, reply = start + int(words[-2]), words[3] if len(words) == 6 else b""
            else:
                lines.append(data[at:start])
                at = start
                continue
            stop = start + int(words[-1])
            if stop + 2 > size:
                self._missing = stop + 2 - size
                break
            if words[2] not in self._unwanted:
                frames.append((words[1], reply, data[start:body], data[body:stop]))
            at = stop + 2
        self._chunks = [data[at:]] if at < size else []
        return frames, lines
