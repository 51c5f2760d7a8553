"""Telling operators, through Apprise, that something waits for them."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import anyio

from peergate.console import courier
from peergate.console.settings import Settings
from peergate.service.backlog import BACKLOG
from peergate.store.state import State
from peergate.wire.errors import InvalidRequest
from peergate.wire.ops.holds import Hold

log = logging.getLogger(__name__)

_TICK_S = 0.5
# A burst makes one notification, and what an operator settles at once makes none.
_GATHER = timedelta(seconds=1)
_LINES = 8
# Chat services act on mentions, links and markup, so text that a peer chose keeps only what none of them reads.
_ACTIVE = re.compile(r"[^\w ,;?'/=+-]|_")


class _Target:
    """One Apprise URL, with its own memory, so that one that fails neither delays nor repeats the others."""

    def __init__(self, number: int, url: str) -> None:
        self.number = number
        self.url = url
        self.told_until: dict[str, datetime] = {}
        self.seen_version: dict[str, str] = {}
        self.quiet_until: dict[str, float] = {}


class Notifier:
    """Only a tenant's writer has its state, so of several replicas just one tells."""

    def __init__(self, settings: Settings, console_url: str) -> None:
        self._targets = [_Target(number, url) for number, url in enumerate(settings.notify, 1)]
        self._settings = settings
        self._link = f"{console_url}/#/queue"

    async def check(self) -> None:
        for number, known in enumerate(await courier.understood(self._settings.notify), 1):
            if not known:
                # The URL holds a secret, so it is not quoted.
                hint = "Separate URLs with spaces. Apprise's documentation gives each service's form."
                raise InvalidRequest(f"URL {number} in PEERGATE_NOTIFY is not one that Apprise knows", hint=hint)

    async def run(self, states: Callable[[], list[State]]) -> None:
        async with anyio.create_task_group() as tasks:
            for target in self._targets:
                tasks.start_soon(self._watch, target, states)

    async def _watch(self, target: _Target, states: Callable[[], list[State]]) -> None:
        while True:
            await anyio.sleep(_TICK_S)
            for state in states():
                if time.monotonic() >= target.quiet_until.get(state.tenant, 0):
                    await self._tell(target, state)

    async def _tell(self, target: _Target, state: State) -> None:
        tenant, backlog = state.tenant, state[BACKLOG]
        if target.seen_version.get(tenant) == backlog.version:
            return
        fresh = list(backlog.waiting(target.told_until.get(tenant)))
        if not fresh:
            target.seen_version[tenant] = backlog.version
            return
        if datetime.now(UTC) - fresh[0].held_at < _GATHER:
            return
        total = backlog.by_kind.total()
        title = f"peergate ({tenant}): {total:,} {'hold waits' if total == 1 else 'holds wait'} for an operator"
        body = f"{summary(fresh, with_text=self._settings.notify_text)}\n\nReview: {self._link}"
        if await courier.send(target.url, title, body):
            target.told_until[tenant] = fresh[-1].held_at
        else:
            log.warning("the notification to URL %d of PEERGATE_NOTIFY failed, and will be tried again", target.number)
        target.quiet_until[tenant] = time.monotonic() + self._settings.notify_every_s


def summary(holds: list[Hold], *, with_text: bool) -> str:
    counts = Counter((held.kind, held.sender, held.to) for held in holds)
    previews = {(held.kind, held.sender, held.to): held.preview for held in reversed(holds)}
    lines = []
    for group, count in counts.most_common(_LINES):
        kind, sender, to = group
        # What a send is held for is a scope, whose name a peer can choose.
        line = f"{count:,} new ({kind}) from {sender}" + (f" to {to}" if kind == "message" else "")
        lines.append(f"{line}: {' '.join(_ACTIVE.sub(' ', previews[group]).split())}" if with_text else line)
    if rest := len(holds) - sum(count for _, count in counts.most_common(_LINES)):
        lines.append(f"and {rest:,} more")
    return "\n".join(lines)
