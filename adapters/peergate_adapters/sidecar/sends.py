"""Whether a chat message is this runtime's to answer, and whether a send may leave."""

import contextlib
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from peergate.home import write_private
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.ops.reservations import COMPLETE, GUARD, Complete, Guard, Result, SendDecision
from peergate.wire.ops.scope_policies import SHOW_SCOPE, NonOwner, ShowScope
from peergate.wire.scope_names import most_specific, parse_scope
from peergate_adapters.sidecar.protocol import Inbound, Place, Reply, Send, deny, go
from peergate_adapters.sidecar.turns import digest
from peergate_adapters.sidecar.uplink import Uplink

_KINDS = ("channel:", "group:", "user:", "chat:", "room:", "conversation:", "tg:")
_ANSWERING_S = 600
_RENEW_S = 10
_HELD = 200
# OpenClaw takes a held reply for a failure, and tries to tell the chat so.
_APOLOGIES = ("⚠️ OpenClaw couldn't produce or deliver a reply.", "No response generated. Please try again.")


def scope_of(place: Place) -> str:
    """One name for a place, however each runtime spells it."""
    if place.scope:
        return parse_scope(place.scope)
    platform = place.platform.lower()
    chat, thread = str(place.chat or "").strip(), str(place.thread or "")
    while prefix := next((p for p in (f"{platform}:", *_KINDS) if chat.lower().startswith(p)), None):
        chat = chat[len(prefix) :]
    for marker in (":topic:", ":thread:", *((":",) if platform == "telegram" else ())):
        if marker in chat:
            chat, _, thread = chat.partition(marker)
    # Telegram's general topic is the group itself.
    parts = [chat] if not thread or (platform, thread) == ("telegram", "1") else [chat, "thread", thread]
    path = "/".join(quote(part, safe="@#+!=:") for part in parts) if chat else "*"
    return parse_scope(f"{quote(platform, safe='')}:{path}")


class Held(Struct, frozen=True):
    key: str
    send: Send
    released: bool = False


class _Event(NamedTuple):
    """The chat message that a scope's sends answer. One whose answer is to be held is not `claimed`.

    Where a send does not say what it answers, order tells. `turns` counts those that its session has begun since the
    message came, `earlier` the unanswered messages whose turn it joined, and `sent` has that turn's keys.
    """

    key: str
    at: float
    claimed: bool
    session: str | None
    turns: int = 0
    earlier: int = 0
    sent: tuple[str, ...] = ()


class Sends:
    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self._answering: dict[str, _Event] = {}
        self._given: dict[str, float] = {}
        """For the key of each released send, the gateway that is sending it."""
        self._kept_at = 0.0
        self._leases: dict[str, tuple[int, datetime]] = {}
        """The fence and the end of each lease that the model claimed, under which its own sends must go."""
        self._file = Path(uplink.seat.folder, "held.json")
        self.held: dict[str, Held] = {}
        with contextlib.suppress(OSError, DecodeError):
            self.held = json.decode(self._file.read_bytes(), type=dict[str, Held])

    async def claim(self, request: Inbound, *, busy: bool) -> Reply:
        """Losing here only saves a model's turn: whatever happens, each send is checked again."""
        scope = scope_of(request.place)
        try:
            status = await self._uplink.call(SHOW_SCOPE, ShowScope(scope=scope))
            if status.protected:
                await self._uplink.learn(scope, status.lease.expires_at if status.lease else None)
            if not status.protected or request.event is None:
                return go()
            key = f"event:{request.event}"
            holds = status.policy and status.policy.non_owner is NonOwner.HOLD
            if holds and status.writer not in (None, self._uplink.seat.name):
                # Its answer is to be drafted and held, and a claim would put an empty send in the operator's queue.
                return self._answer(scope, key, request.session, busy=busy, claimed=False)
            decision = await self._guard(scope, key=key)
        except Unavailable:
            return go()
        if not decision.accepted:
            return deny(decision.detail)
        if decision.reservation:
            await self.complete(decision.reservation, Result.SENT)
        return self._answer(scope, key, request.session, busy=busy, claimed=True)

    def _answer(self, scope: str, key: str, session: str | None, *, busy: bool, claimed: bool) -> Reply:
        now = time.monotonic()
        self._answering = {name: last for name, last in self._answering.items() if now - last.at < _ANSWERING_S}
        last = self._answering.get(scope)
        earlier = last.earlier + 1 - len(last.sent) if busy and last and last.key != key else 0
        self._answering[scope] = _Event(key, now, claimed, session, earlier=earlier)
        return go()

    def turn_begins(self, session: str) -> None:
        for scope, event in self._answering.items():
            if event.session == session:
                self._answering[scope] = event._replace(turns=event.turns + 1, earlier=0, sent=())

    async def reserve(self, request: Send) -> Reply:
        scope = scope_of(request.place)
        if request.text.startswith(_APOLOGIES) and any(
            scope_of(held.send.place) == scope for held in self.held.values()
        ):
            return deny("a reply for this place is held, and has not failed.", silent=True)
        key = None if request.edit else self._key(scope, request)
        try:
            decision = await self._guard(scope, key=key, text=request.text, edit=request.edit)
        except Unavailable as error:
            reply = self._offline(scope, error)
            if reply["verdict"] == "go":
                self._remember(self._without(key))
            elif key:
                self._given.pop(key, None)
            return reply
        waiting = {decision.hold: Held(key, request)} if decision.held and decision.hold and key else {}
        self._remember(self._without(key) | waiting)
        if decision.accepted:
            if key and (event := self._answering.get(scope)) and len(event.sent) <= event.earlier:
                self._answering[scope] = event._replace(sent=(*event.sent, key))
            return go(reservation=decision.reservation)
        return deny(f"{decision.detail} ({decision.rule})", silent=decision.silent)

    async def keep_claims(self, since: float) -> None:
        """A model's turn may outlast the lease that its claim took. Call this while turns begun `since` go on."""
        now = time.monotonic()
        if now - self._kept_at > _RENEW_S:
            self._kept_at = now
            for scope, (_, at, claimed, *_) in list(self._answering.items()):
                if claimed and since - _RENEW_S < at < now - _RENEW_S and now - at < _ANSWERING_S:
                    with contextlib.suppress(PeergateError):
                        await self._guard(scope)

    async def complete(self, reservation: str, result: Result) -> None:
        # The broker marks a reservation that is never completed as uncertain, and nobody repeats it.
        with contextlib.suppress(PeergateError):
            await self._uplink.call(COMPLETE, Complete(reservation=reservation, result=result))

    def lease(self, scope: str, claimed: dict[str, Any] | None) -> None:
        now, scope = datetime.now(UTC), parse_scope(scope)
        self._leases = {name: lease for name, lease in self._leases.items() if lease[1] > now and name != scope}
        if claimed:
            self._leases[scope] = (claimed["fence"], datetime.fromisoformat(claimed["expires_at"]))

    async def _guard(self, scope: str, **fields: Any) -> SendDecision:
        lease = most_specific(scope, self._leases.get)
        fence = lease[0] if lease and lease[1] > datetime.now(UTC) else None
        decision = await self._uplink.call(
            GUARD, Guard(scope=scope, fence=fence, runtime=self._uplink.seat.runtime, **fields)
        )
        if decision.protected:
            await self._uplink.learn(scope)
        return decision

    def release(self, hold: str) -> None:
        """It stays on disk until a gateway has tried it, since the notice of its release comes only once."""
        self._remember(self.held | {hold: replace(self.held[hold], released=True)})

    def next_released(self, gateway: float) -> Send | None:
        """A gateway asks again only once it has tried the last one. If it dies first, the next gateway gets that."""
        for hold, held in list(self.held.items()):
            if held.released and self._given.get(held.key) == gateway:
                self.forget(hold)
            elif held.released:
                self._given[held.key] = gateway
                return held.send
        return None

    def forget(self, hold: str) -> None:
        self._remember({other: held for other, held in self.held.items() if other != hold})

    def _key(self, scope: str, request: Send) -> str:
        """The same words in answer to the same event are one send, and so is a repeat of what is held."""
        for held in self.held.values():
            if (scope_of(held.send.place), held.send.text) == (scope, request.text):
                return held.key
        event = self._answering.get(scope)
        if not event or time.monotonic() - event.at >= _ANSWERING_S:
            occasion = secrets.token_hex(8)
        elif request.answers:
            occasion = f"event:{request.answers}"
        else:
            occasion = f"{event.key}+{event.turns}" if event.turns else event.key
        key = f"{occasion[:200]}:{digest(request.text)}"
        if event and key in event.sent and len(event.sent) <= event.earlier:
            return f"{key}:{len(event.sent)}"
        return key

    def _offline(self, scope: str, error: Unavailable) -> Reply:
        if self._uplink.closed.known is None:
            return deny(f"{error.message}, and it is not known which scopes are protected, so nothing is sent.")
        if self._uplink.closed.covers(scope):
            return deny(f"{error.message}, and {scope} is protected, so nothing is sent there.")
        return go()

    def _without(self, key: str | None) -> dict[str, Held]:
        return {hold: held for hold, held in self.held.items() if held.key != key}

    def _remember(self, held: dict[str, Held]) -> None:
        if held != self.held:
            self.held = dict(list(held.items())[-_HELD:])
            self._given = {kept.key: self._given[kept.key] for kept in self.held.values() if kept.key in self._given}
            write_private(self._file, json.encode(self.held).decode())
