"""How a shim asks its sidecar: one line of JSON each way, over a Unix socket.

This runs in every hook call, and a copy runs inside Hermes, so it uses the standard library alone and little of that.
"""

import json
import os

# The `socket` module costs a third of an interpreter's start-up to import, and adds nothing that is needed here.
from _socket import AF_UNIX, SOCK_STREAM, socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PATIENCE_S = 6.0
"""How long the sidecar may take, beyond what a request asks it to wait."""
RESCUE_S = 20.0


def exchange(path: str, request: "dict[str, Any]") -> "dict[str, Any]":
    connection = socket(AF_UNIX, SOCK_STREAM)
    try:
        connection.settimeout(PATIENCE_S + request.get("wait_s", 0))
        connection.connect(path)
        connection.sendall(json.dumps(request, default=str).encode() + b"\n")
        parts = [b""]
        while not parts[-1].endswith(b"\n"):
            parts.append(connection.recv(1 << 16))
            if not parts[-1]:
                raise ConnectionError("the sidecar hung up")
    finally:
        connection.close()
    reply: dict[str, Any] = json.loads(b"".join(parts))
    return reply


class Line:
    """`seat` is the file that `peergate connect` wrote. `about` goes with every request."""

    def __init__(self, seat: str, about: "dict[str, Any] | None" = None) -> None:
        self.path, self.about = seat, about
        with open(seat, encoding="utf-8") as file:  # noqa: PTH123
            self.seat: dict[str, Any] = json.load(file)

    def ask(self, op: str, /, **fields: "Any") -> "dict[str, Any]":
        """This never raises. Whatever goes wrong, the reply's `verdict` is `deny` and its `reason` says why."""
        request = {"op": op, "about": self.about, "id": os.urandom(12).hex(), **fields}
        try:
            try:
                return exchange(self.seat["socket"], request)
            except TimeoutError:
                return self._rescue(request, "offline")
            except OSError:
                return self._rescue(request, "start")
        except Exception as error:
            return {"verdict": "deny", "failed": True, "reason": f"peergate's sidecar cannot be reached: {error}"}

    def _rescue(self, request: "dict[str, Any]", how: str) -> "dict[str, Any]":
        """Have a new process start the sidecar, or answer in its place by the rules for an outage."""
        import subprocess

        done = subprocess.run(
            [*self.seat["command"], how, self.path],
            input=json.dumps(request, default=str).encode(),
            capture_output=True,
            timeout=RESCUE_S + request.get("wait_s", 0),
            check=True,
        )
        reply: dict[str, Any] = json.loads(done.stdout)
        return reply
