"""Answers each of a shim's requests."""

import asyncio
import contextlib
import re
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import anyio
from msgspec import to_builtins

from peergate.home import Home
from peergate.wire.envelope import Notice
from peergate.wire.errors import NotFound, PeergateError, Unavailable
from peergate.wire.ops import challenges
from peergate.wire.ops.reservations import Result
from peergate.wire.ops.roster import Activity
from peergate_adapters.mailroom import Mailroom
from peergate_adapters.seat import Seat
from peergate_adapters.sidecar import protocol as p
from peergate_adapters.sidecar.actions import Actions
from peergate_adapters.sidecar.delivery import LANE, Delivery
from peergate_adapters.sidecar.guard import JOB_MAKERS, Guard
from peergate_adapters.sidecar.marks import Announced, Expected, Jobs, prompts_in
from peergate_adapters.sidecar.probes import Probes
from peergate_adapters.sidecar.protocol import WAKE, Reply, deny, go
from peergate_adapters.sidecar.sends import Sends
from peergate_adapters.sidecar.turns import Turn, Turns, digest
from peergate_adapters.sidecar.uplink import Uplink
from peergate_adapters.toolbox import Toolbox, described

_OWN_TOOL = re.compile(r"(?:mcp__peergate__|peergate_)(\w+)")
_FRAMED = re.compile(r"(?m)^Peer message from \S+ .*\(not your user\)")
_SCHEDULERS = frozenset({"ScheduleWakeup", "CronCreate"})
_SPAWNERS = frozenset({"Agent", "Task"})
# These only find tools, or call one that then passes the hook under its own name.
_CATALOGS = {"openclaw": ("tool_search", "tool_describe", "tool_call"), "hermes": ("tool_search", "tool_describe")}
_QUESTIONS = frozenset({"clarify", "ask_user"})
# After these tools a notice follows, about the subject that this field of the reply names.
_FOLLOWED = {"propose": "proposal", "tell_when_idle": "name"}
_LIVE_S = 10
_SPAWN_S = 60


class Desk:
    def __init__(self, seat: Seat) -> None:
        self.seat, self.uplink, self.turns = seat, Uplink(seat), Turns(Path(seat.folder, "turns"))
        self.mailroom = Mailroom(self.uplink, self._noticed)
        self._expected = Expected(Path(seat.folder, "expected.json"))
        self._delivery = Delivery(self.mailroom, self.turns, self._expected)
        self._toolbox = Toolbox(self.uplink, self.mailroom, Home(Path(seat.home)), seat.tenant)
        self._guard = Guard(seat.guarded, seat.home)
        self._actions, self._sends = Actions(self.uplink), Sends(self.uplink)
        self._probes = Probes(self.uplink, self.mailroom.tell)
        self._announced, self._jobs = Announced(Path(seat.folder, "calls.json")), Jobs(Path(seat.folder, "jobs"))
        self.uplink.on_new_credential.append(self._delivery.start_over)
        self._waiters = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self.heard_at = time.monotonic()

    async def answer(self, request: p.Request) -> Reply:
        self.heard_at = time.monotonic()
        # A gateway's account of itself stands while its command-line tools come and go.
        if request.about and (isinstance(request, p.Wait) or not (self._waiters and self.uplink.about)):
            self.uplink.about = request.about
        if isinstance(request, p.InSession) and request.pid:
            session = self._delivery.session(request.session)
            session.pid, session.bypass = request.pid, session.bypass if request.bypass is None else request.bypass
        if request.bypass is not None:
            # Mail may go to any of an agent's sessions, so one that skips prompts speaks for all.
            others = (session.bypass for session in self._delivery.sessions.values())
            self.uplink.run_as(request.bypass or any(others), request.project)
        await self.uplink.catch_up()
        try:
            reply: Reply = await getattr(self, f"_{type(request).__name__.lower()}")(request)
        except PeergateError as error:
            reply = deny(error.message)
        self._show_presence()
        return reply

    async def tick(self) -> None:
        """Stop vouching for a runtime that has gone, and keep the claims of one that is working."""
        self._delivery.sweep()
        if self._waiters or any(session.pid for session in self._delivery.sessions.values()):
            self.heard_at = time.monotonic()
        busy = self._delivery.busy()
        if not busy and time.monotonic() - self.heard_at > _LIVE_S:
            self.uplink.about = None
        if busy:
            await self._sends.keep_claims(min(session.began for session in busy))
        self._show_presence()

    def _show_presence(self) -> None:
        working = Activity.BUSY if self._delivery.busy() else Activity.IDLE
        self.uplink.show(working if self.uplink.about else Activity.OFFLINE)

    def _turn(self, session: str) -> Turn:
        turn = self.turns[session]
        return turn.hearing() if session.startswith(LANE) else turn

    async def _hello(self, request: p.Hello) -> Reply:
        if request.parent:
            self._pass_on(request.parent, request.session)
        return go()

    async def _prompt(self, request: p.Prompt) -> Reply:
        name, session, context = request.session, self._delivery.session(request.session), ""
        woken = WAKE in request.text and request.source != "user"
        by_peer = self._is_peers(request)
        own = request.source == "user" and not by_peer
        if own:
            self.turns.give_to_user(name)
        elif by_peer:
            self.turns.hear(name)
        elif request.source == "spawn":
            self._inherit(name)
        if own or not session.busy:
            session.users_turn, session.began = own, time.monotonic()
        if request.source == "user" and request.turn != session.turn:
            self._sends.turn_begins(name)
        session.busy, session.turn = True, request.turn
        with contextlib.suppress(Unavailable):
            context = await (self._delivery.on_wake(name) if woken else self._delivery.notices(name))
        return go(context=context or ("Nothing is to be read now." if woken else ""), empty=not context)

    async def _reminded(self, request: p.Reminded) -> Reply:
        if self._jobs.started(p.Prompt(session=request.session, text=request.text)):
            self.turns.hear(request.session)
        return go()

    def _is_peers(self, prompt: p.Prompt) -> bool:
        if prompt.source == "peer" or prompt.session.startswith(LANE) or _FRAMED.search(prompt.text):
            return True
        turn = self.turns[prompt.session]
        planted = digest(prompt.text) in turn.planted or self._jobs.started(prompt)
        return planted or (prompt.result and turn.awaits_result())

    def _inherit(self, name: str) -> None:
        """A runtime may not say which session spawned this one, so any that was just in a peer's turn may have."""
        working = self._delivery.busy()
        for other, session in list(self._delivery.sessions.items()):
            lately = session in working or time.monotonic() - session.active < _SPAWN_S
            if lately and other != name:
                self._pass_on(other, name)

    def _pass_on(self, source: str, target: str) -> None:
        if (turn := self._turn(source)).peer:
            self.turns.hear(target, turn.causes)

    def _report(self, subagent: str, parent: str | None) -> None:
        if parent and (turn := self._turn(subagent)).peer:
            self.turns.hear_result(parent, turn.causes)

    async def _tool(self, request: p.Tool) -> Reply:
        if probed := await self._probes.intercept(request.posts):
            return probed
        if request.parent:
            self._pass_on(request.parent, request.session)
        turn = self._turn(request.session)
        await self._delivery.handed_over(request.session)
        if (own := _OWN_TOOL.fullmatch(request.tool)) and own[1] in described():
            self._announced.add(own[1], request.args, [request.session, *filter(None, [request.parent])])
            return go()
        if request.tool in _CATALOGS.get(self.seat.runtime, ()):
            return go()
        if request.tool in _QUESTIONS and request.session.startswith(LANE):
            return deny("no user reads this session. To ask the peer, use the peergate ask tool.")
        if why := self._guard.objection(request.tool, request.args, request.cwd, peer=turn.peer):
            return deny(f"this is not allowed: {why}.")
        if request.posts:
            verdict = await self._sends.reserve(p.Send(place=request.posts, edit=True))
            if verdict["verdict"] != "go":
                return verdict
        if turn.peer and request.tool in _SCHEDULERS:
            self.turns.plant(request.parent or request.session, str(request.args.get("prompt")))
        verdict = await self._actions.begin(request, turn)
        if turn.peer and request.tool in JOB_MAKERS and verdict["verdict"] != "deny":
            self._jobs.add(*prompts_in(request.args))
        if request.parent and request.tool in _SPAWNERS and verdict["verdict"] != "deny":
            # Claude Code names the main session as the parent of a subagent's own subagent.
            self._pass_on(request.session, request.parent)
        if proposal := verdict.get("proposal"):
            self._expected.add(proposal, request.parent or request.session)
        return verdict

    async def _done(self, request: p.Done) -> Reply:
        if request.job and self._turn(request.session).peer:
            self._jobs.add(request.job)
        await self._actions.finish(request.session, request.call, ok=request.ok)
        return go()

    async def _idle(self, request: p.Idle) -> Reply:
        self._report(request.session, request.parent)
        session = self._delivery.session(request.session)
        # The end of one turn may be reported after the next has begun.
        if session.turn in (request.turn, None) or request.turn is None:
            session.busy = session.users_turn = False
            if not request.ok:
                self._delivery.take_back(request.session)
            await self._delivery.handed_over(request.session)
            await self._actions.close(request.session)
            self.mailroom.tell()
        return go()

    async def _goodbye(self, request: p.Goodbye) -> Reply:
        self._report(request.session, request.parent)
        self._delivery.close(request.session)
        await self._actions.close(request.session)
        self.mailroom.tell()
        return go()

    async def _wait(self, request: p.Wait) -> Reply:
        self._delivery.admit(request)
        self._waiters += 1
        self._show_presence()
        try:
            with anyio.move_on_after(request.wait_s):
                while self._delivery.still_wants(request):
                    if task := self._task_for(request):
                        return go(**task)
                    with anyio.move_on_after(1):
                        await self.mailroom.changed.wait()
                return go(quit=True)
            return go()
        finally:
            self._waiters -= 1

    def _task_for(self, request: p.Wait) -> Reply | None:
        if self.uplink.trouble:
            return None
        if not request.session and (chat := self._probes.next()):
            return {"probe": chat}
        if not request.session and (send := self._sends.next_released(request.since)):
            return {"resend": to_builtins(send)}
        if request.mail and not self.uplink.unreported and (session := self._delivery.wake(request)):
            return {"wake": WAKE, "session": session}
        return None

    async def _inbound(self, request: p.Inbound) -> Reply:
        session = self._delivery.sessions.get(request.session) if request.session else None
        return await self._sends.claim(request, busy=bool(session and session.busy))

    async def _send(self, request: p.Send) -> Reply:
        return await self._probes.intercept(request.place) or await self._sends.reserve(request)

    async def _sent(self, request: p.Sent) -> Reply:
        await self._sends.complete(request.reservation, Result(request.result))
        return go()

    async def _probed(self, request: p.Probed) -> Reply:
        self._probes.finish(request)
        return go()

    async def _call(self, request: p.Call) -> Reply:
        if self.uplink.unreported and request.tool in ("inbox", "ask"):
            return deny(f"no mail is read until this is put right: {self.uplink.unreported}")
        seen = self._announced.sessions(request.tool, request.args)
        # Where it is in doubt which session asked, peer text marks all that may have.
        names = [request.session] if request.session else seen or list(self._delivery.sessions)
        name = names[-1] if names else ""
        reading = await self._toolbox.call(request.tool, request.args, self._turn(name), request.id)
        if reading.heard:
            for other in names:
                self.turns.hear(other, reading.causes)
        if request.tool in ("scope_claim", "scope_release") and reading.facts.get("outcome") == "accepted":
            self._sends.lease(request.args["scope"], reading.facts if request.tool == "scope_claim" else None)
        if request.tool in ("scope_claim", "scope_show") and any(map(reading.facts.get, ("holder", "protected"))):
            await self.uplink.learn(reading.facts["scope"])
        if subject := reading.facts.get(_FOLLOWED.get(request.tool, "")):
            self._expected.add(subject, name)
        self._announced.remove(request.tool, request.args)
        return go(text=self._delivery.offer(name, reading), error=reading.error)

    async def _noticed(self, notice: Notice) -> bool:
        if notice.kind == challenges.NOTICE_KIND and notice.ref:
            with contextlib.suppress(NotFound):
                shown = await self.uplink.call(
                    challenges.SHOW_CHALLENGE, challenges.ShowChallenge(challenge=notice.ref)
                )
                if shown.runtime == self.seat.runtime and not shown.findings:
                    self._start(self._probes.answer(shown))
            return True
        if notice.hold and (held := self._sends.held.get(notice.hold)) and notice.state != "held":
            if notice.state != "released":
                self._sends.forget(notice.hold)
            elif held.send.plain:
                self._sends.release(notice.hold)
                return True
        return False

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
