"""Proposals and gated actions."""

import asyncio
import contextlib
import functools
import inspect
from annotationlib import Format
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal, overload

import anyio
from msgspec import json

from peergate.client.base import Client, several
from peergate.wire.errors import InvalidRequest, PeergateError, Unavailable
from peergate.wire.ops import actions, proposals
from peergate.wire.ops.actions import Action, Begun, Finished
from peergate.wire.ops.proposals import Durability, Proposal, ProposalDetail, ProposalState, Proposed, Verified

Args = Mapping[str, Any] | None
Causes = str | Sequence[str] | None

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.05, 1.0


class ActionBlocked(PeergateError):
    """The gate did not let an action run. `decision` is its answer, and `proposal` the proposal's last known state."""

    code = "action_blocked"

    def __init__(self, decision: Begun, proposal: Proposal | None = None) -> None:
        if proposal and proposal.state is not ProposalState.PENDING:
            super().__init__(f"the action's proposal was {proposal.state}", hint=proposal.note)
        else:
            hint = f"It waits as the proposal {decision.proposal}." if decision.held else None
            super().__init__(f"the action was {decision.outcome}: {decision.detail}", hint=hint)
        self.decision, self.proposal = decision, proposal


class Gated:
    """A decorator from `Agent.gated`. The function that it returns is always awaited."""

    def __init__(self, agent: Actions, tool: str | None, wait_s: float | None) -> None:
        self._agent, self._tool, self._wait_s = agent, tool, wait_s

    @overload
    def __call__[**P, T](self, function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __call__[**P, T](self, function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __call__[**P](self, function: Callable[P, Any]) -> Callable[P, Coroutine[Any, Any, Any]]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator cannot be gated, since it runs after its call has returned")
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        tool = self._tool or function.__name__

        @functools.wraps(function)
        async def guarded(*positional: P.args, **named: P.kwargs) -> Any:
            bound = signature.bind(*positional, **named)
            bound.apply_defaults()
            args, cwd = _as_json(bound), Path.cwd()
            async with self._agent.act(tool, args, cwd=str(cwd), wait_s=self._wait_s):
                if (_as_json(bound), Path.cwd()) != (args, cwd):
                    raise InvalidRequest("its arguments or folder changed while the action waited, so it was not run")
                if inspect.iscoroutinefunction(function):
                    return await function(*positional, **named)
                result = await anyio.to_thread.run_sync(functools.partial(function, *positional, **named))
                return await result if inspect.isawaitable(result) else result

        return guarded


def _as_json(bound: inspect.BoundArguments) -> dict[str, Any]:
    args = dict(bound.arguments)
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and args[name].keys().isdisjoint(args):
            args |= args.pop(name)
    try:
        copy: dict[str, Any] = json.decode(json.encode(args, enc_hook=_path_text, order="deterministic"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"a gated function's arguments must be JSON values or paths: {error}") from None
    return copy


def _path_text(value: Any) -> str:
    if hasattr(value, "__fspath__"):
        return str(value.__fspath__())
    raise TypeError(f"{type(value).__name__} is neither")


class Actions(Client):
    async def begin(
        self, tool: str, args: Args = None, *, cwd: str | None = None, caused_by: Causes = None, **fields: Any
    ) -> Begun:
        """Ask to run a tool now. Run it only if the answer is accepted. `fields` are those of `Begin`."""
        action = Action(tool, dict(args or {}), cwd)
        return await self.call(
            actions.BEGIN, actions.Begin(action=action, caused_by=several(caused_by) if caused_by else None, **fields)
        )

    async def finish(
        self, run: str, outcome: Literal["succeeded", "failed", "declined"] = "succeeded", *, note: str | None = None
    ) -> Finished:
        return await self.call(actions.FINISH, actions.Finish(run=run, outcome=outcome, note=note))

    @asynccontextmanager
    async def act(
        self,
        tool: str,
        args: Args = None,
        *,
        grant: str | None = None,
        caused_by: Causes = None,
        cwd: str | None = None,
        wait_s: float | None = 0,
    ) -> AsyncIterator[Begun]:
        """Run the block only if the gate lets it, and record how it ended. Otherwise raise `ActionBlocked`.

        A held action waits up to `wait_s` for its verdict, and None waits for as long as the proposal does.
        """
        begin = functools.partial(self.begin, tool, args, cwd=cwd, caused_by=caused_by, use_approved=True)
        begun, proposal = await begin(grant=grant), None
        if begun.held and begun.proposal and wait_s != 0:
            proposal = await self.verdict(begun.proposal, timeout=wait_s)
            if proposal.grant:
                begun, proposal = await begin(grant=proposal.grant), None
        if not (begun.accepted and begun.run):
            raise ActionBlocked(begun, proposal)
        # A cancelled block, or an outcome that cannot be reported, leaves the action to become uncertain.
        try:
            yield begun
        except Exception as error:
            with contextlib.suppress(PeergateError):
                await self.finish(begun.run, "failed", note=type(error).__name__)
            raise
        with contextlib.suppress(PeergateError):
            await self.finish(begun.run)

    def gated(self, tool: str | None = None, *, wait_s: float | None = 0) -> Gated:
        """Put every call of a function through `act`. Its arguments, by name, are the action's."""
        if callable(tool):
            raise TypeError("write @agent.gated() with its brackets")
        return Gated(self, tool, wait_s)

    async def verdict(self, proposal: str, *, timeout: float | None = None) -> Proposal:
        """Wait until a proposal is settled, through outages too. After `timeout` it is returned still pending."""
        ask = functools.partial(self.call, proposals.PROPOSAL_STATUS, proposals.ShowProposal(proposal=proposal))
        found, pause = await ask(), _FIRST_POLL_S
        with anyio.move_on_after(timeout):
            while found.state is ProposalState.PENDING:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _SLOWEST_POLL_S)
                try:
                    found = await ask()
                except Unavailable:
                    if self.connection.failure:
                        raise
        return found

    async def propose(
        self,
        claim: str,
        tool: str,
        args: Args = None,
        *,
        executor: str | None = None,
        caused_by: Causes = None,
        interpretation: str | None = None,
        evidence: Sequence[str] = (),
        risks: Sequence[str] = (),
        durability: Durability = "operational",
        cwd: str | None = None,
        id: str | None = None,
    ) -> Proposed:
        """Ask for approval of one exact action, to be run by `executor` or else by the caller."""
        request = proposals.Propose(
            claim=claim,
            action=Action(tool, dict(args or {}), cwd),
            executor=executor,
            caused_by=several(caused_by) if caused_by else None,
            interpretation=interpretation,
            evidence=several(evidence),
            risks=several(risks),
            durability=durability,
            id=id,
        )
        return await self.call(proposals.PROPOSE, request)

    async def adopt(self, message: str, tool: str | None = None, args: Args = None, **fields: Any) -> Proposed:
        """Make a proposal of the received message with this id. `fields` are those of `Adopt`."""
        action = Action(tool, dict(args or {})) if tool else None
        return await self.call(proposals.ADOPT, proposals.Adopt(message=message, action=action, **fields))

    async def verify(
        self, proposal: str, method: str, *, sources: Sequence[str] = (), supports: bool = True, note: str | None = None
    ) -> Verified:
        """Record a check of another agent's proposal, and the sources that it drew on."""
        request = proposals.Verify(
            proposal=proposal, method=method, sources=several(sources), supports=supports, note=note
        )
        return await self.call(proposals.VERIFY, request)

    async def proposal(self, proposal: str) -> ProposalDetail:
        """Read a proposal. Reading another agent's counts as receiving its text."""
        return await self.call(proposals.SHOW_PROPOSAL, proposals.ShowProposal(proposal=proposal))
