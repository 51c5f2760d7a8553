"""`serve SEAT` is the sidecar. `start SEAT` and `offline SEAT` answer for it, once, when a shim cannot reach it."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from peergate_adapters.line import Line, exchange

_START_S = 8


def start(path: str, request: dict[str, Any]) -> dict[str, Any] | None:
    """Start the sidecar and ask it. Of several that start together one serves, and the others exit with 0."""
    seat = Line(path).seat
    with Path(seat["folder"], "sidecar.log").open("ab") as log:
        sidecar = subprocess.Popen(
            [*seat["command"], "serve", path],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_S
    while time.monotonic() < deadline and not sidecar.poll():
        try:
            return exchange(seat["socket"], request)
        except FileNotFoundError, ConnectionRefusedError:
            time.sleep(0.02)
    return None


def main(how: str, path: str) -> None:
    if how == "serve":
        from peergate_adapters.sidecar.server import serve

        return serve(Path(path))
    asked = sys.stdin.buffer.read()
    if how == "start":
        with contextlib.suppress(OSError):
            if (reply := start(path, json.loads(asked))) is not None:
                return print(json.dumps(reply))
    from peergate_adapters.sidecar.server import answer_offline

    sys.stdout.buffer.write(answer_offline(Path(path), asked))


if __name__ == "__main__":
    main(*sys.argv[1:])
