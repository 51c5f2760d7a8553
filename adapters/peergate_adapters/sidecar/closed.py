"""What stays closed while the broker cannot be asked. It is on disk, to outlive the sidecar."""

import contextlib
from datetime import UTC, datetime
from pathlib import Path

from msgspec import DecodeError, json
from msgspec.structs import replace

import peergate
from peergate.client.scopes import is_protected
from peergate.home import write_private
from peergate.wire.ops.scope_policies import LIST_PROTECTED, ListProtected, Protected, closed_until
from peergate.wire.scope_names import unalias


class Closed:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.known: Protected | None = None
        with contextlib.suppress(OSError, DecodeError):
            self.known = json.decode(file.read_bytes(), type=Protected)
        self._revision: int | None = None
        self._noted: dict[str, datetime] = {}
        """What decisions have shown since the list was last asked for, which its answer may be too old to have."""

    @property
    def frozen(self) -> bool:
        """Whether this agent itself was."""
        return bool(self.known and self.known.all_frozen)

    def covers(self, scope: str) -> bool:
        """A send that names no chat may be going to any protected one."""
        if (known := self.known) is None:
            return True
        names = (*known.modes, *known.frozen, *known.leased) if scope.endswith("*") else ()
        return any(is_protected(known, name) for name in (scope, *(n for n in names if n.startswith(scope[:-1]))))

    def note(self, scope: str, lease_end: datetime | None = None) -> bool:
        """Close a scope that the broker has just called protected, until the next list. Return if that is news."""
        if (known := self.known) is None:
            return True
        noted = {unalias(scope, known.aliases.get): closed_until(lease_end or datetime.now(UTC))}
        self._noted |= noted
        if news := not is_protected(known, scope):
            self._keep(replace(known, leased=known.leased | noted))
        return news

    async def update(self, agent: peergate.Agent) -> None:
        revision, self._revision, self._noted = self._revision, None, {}
        answer = await agent.call(LIST_PROTECTED, ListProtected(revision=revision))
        if (known := self.known) and answer.revision == revision:
            answer = replace(answer, modes=known.modes, aliases=known.aliases, frozen=known.frozen)
        missed = {scope: until for scope, until in self._noted.items() if not is_protected(answer, scope)}
        self._keep(replace(answer, leased=answer.leased | missed))
        self._revision = answer.revision

    def _keep(self, known: Protected) -> None:
        if known != self.known:
            self.known = known
            write_private(self._file, json.encode(known))
