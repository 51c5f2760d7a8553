"""Installs a seat in a runtime, and takes it out again."""

import contextlib
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from peergate.home import write_private
from peergate.wire.errors import Conflict, NotFound
from peergate_adapters.edits import Change, Plan, read
from peergate_adapters.line import exchange
from peergate_adapters.seat import Seat

RUNTIMES = ("claude-code", "openclaw", "hermes", "langchain")


class Joined(Struct, frozen=True):
    """`earlier` takes back what an earlier `connect` of this seat did."""

    seat: Seat
    changes: list[Change]
    earlier: list[Change]


def installer(runtime: str) -> Any:
    """A module with `install(plan, seat)`, the runtime's `SURFACES`, and what to do `NEXT`."""
    return import_module(f"peergate_adapters.{runtime.replace('-', '_')}.install")


def plan_join(seat: Seat) -> Joined:
    if seat.path.exists() and (old := Seat.read(seat.path)).runtime != seat.runtime:
        hint = f"Choose another name, or first run `peergate connect {old.runtime} --name {seat.name} --undo`."
        raise Conflict(f"{seat.name} is already connected as {old.runtime}", hint=hint)
    earlier = _reversed(seat)
    plan = Plan(earlier)
    seat = installer(seat.runtime).install(plan, seat)
    for path in (Path(change.path) for change in plan.changes if change.path.endswith("/seat.json")):
        if path.exists() and (other := Seat.read(path)).folder != seat.folder:
            where = f"--tenant {other.tenant} --home {other.home}"
            hint = f"First run `peergate connect {other.runtime} --name {other.name} {where} --undo`."
            raise Conflict(f"this {seat.runtime} is already connected as {other.name}", hint=hint)
    return Joined(seat, plan.changes, earlier)


def join(joined: Joined) -> None:
    """The record comes first, so that whatever happens next can be undone."""
    seat, kept = joined.seat, {change.path for change in joined.changes}
    for change in joined.earlier:
        if change.path not in kept:
            change.apply()
    write_private(_record(seat), json.encode(joined.changes).decode())
    write_private(seat.path, seat.text())
    for change in joined.changes:
        change.apply()
    stop_sidecar(seat)


def plan_leave(seat: Seat) -> list[Change]:
    if not (_record(seat).exists() and Seat.read(seat.path).runtime == seat.runtime):
        raise NotFound(f"{seat.name} is not connected as {seat.runtime} in {seat.home}")
    return _reversed(seat)


def leave(seat: Seat, changes: list[Change]) -> None:
    seat = Seat.read(seat.path)
    for change in changes:
        change.apply()
        for folder in Path(change.path).parents:
            if "peergate" not in folder.parts or not folder.is_relative_to(seat.config):
                break
            for compiled in folder.glob("__pycache__/*.pyc"):
                compiled.unlink()
            for empty in (folder / "__pycache__", folder):
                with contextlib.suppress(OSError):
                    empty.rmdir()
    _record(seat).unlink()
    seat.path.unlink()
    stop_sidecar(seat)


def stop_sidecar(seat: Seat) -> None:
    with contextlib.suppress(OSError):
        exchange(seat.socket, {"op": "stop"})
        deadline = time.monotonic() + 5
        while Path(seat.socket).exists() and time.monotonic() < deadline:
            time.sleep(0.02)


def _record(seat: Seat) -> Path:
    return Path(seat.folder, "changes.json")


def _reversed(seat: Seat) -> list[Change]:
    recorded = json.decode(read(_record(seat)) or "[]", type=list[Change])
    return [change.reverse() for change in reversed(recorded)]
