"""What a shim may ask. A shim reports what its runtime does, and decides nothing."""

from typing import Any, Literal

from msgspec import Struct

WAKE = "peergate has mail for you."
"""The only text that goes through a runtime's own input. Mail follows by a route that the runtime does not parse."""


class About(Struct, frozen=True, kw_only=True):
    """What the live shim says of itself. `surfaces` left out means that the runtime may post anywhere."""

    hooks: tuple[str, ...] = ()
    version: str | None = None
    surfaces: tuple[str, ...] | None = None
    open_paths: tuple[str, ...] = ()


class Place(Struct, frozen=True, kw_only=True):
    """A `scope`, or a chat as the runtime spells it. With neither, it may be anywhere on the platform."""

    scope: str | None = None
    platform: str = ""
    chat: str | int | None = None
    thread: str | int | None = None


class Asking(Struct, frozen=True, kw_only=True, tag_field="op", tag=str.lower):
    """`bypass` is whether the runtime skips all prompts, and `project` is the folder that it works in."""

    about: About | None = None
    bypass: bool | None = None
    project: str | None = None


class InSession(Asking, frozen=True, kw_only=True):
    """`pid` is the runtime's process, where no `wait` shows that it lives."""

    session: str
    pid: int | None = None


class Hello(InSession, frozen=True, kw_only=True):
    """A session starts. A subagent begins in the turn that its `parent` is in."""

    parent: str | None = None


class Prompt(InSession, frozen=True, kw_only=True):
    """A turn starts. `source` is `user` only for the user's own words, and `spawn` when another session asked.

    `result` says that the text brings a subagent's result, and `job` is the id of the scheduled job that is running.
    """

    text: str = ""
    result: bool = False
    job: str | None = None
    source: Literal["user", "system", "spawn", "peer"] = "system"
    turn: str | None = None


class Reminded(InSession, frozen=True, kw_only=True):
    """The runtime has added the text of queued reminders to the turn that is starting."""

    text: str


class Tool(InSession, frozen=True, kw_only=True):
    """A tool is about to run. `parent` is the session of which this is a subagent. `posts` is where the tool sends."""

    tool: str
    args: dict[str, Any] = {}
    call: str = ""
    cwd: str | None = None
    parent: str | None = None
    can_prompt: bool = False
    posts: Place | None = None


class Done(InSession, frozen=True, kw_only=True):
    """A tool has run. `job` is the id of a scheduled job that it made or changed."""

    call: str = ""
    job: str | None = None
    ok: bool = True


class Idle(InSession, frozen=True, kw_only=True):
    """A turn ends. Without `ok` the model may not have read what it was handed. Its result goes to `parent`."""

    parent: str | None = None
    turn: str | None = None
    ok: bool = True


class Goodbye(InSession, frozen=True, kw_only=True):
    """A session ends. A subagent's result goes to its `parent`."""

    parent: str | None = None


class Wait(Asking, frozen=True, kw_only=True):
    """Answered with mail to `wake` for, a `probe` to run, a released send to `resend`, or in time with nothing.

    A runtime that names no `session` gets one for each peer. With `mail` off it is never woken. Of a session's
    waiters, all but the one with the latest `since` are told to `quit`.
    """

    session: str | None = None
    pid: int | None = None
    since: float = 0
    mail: bool = True
    wait_s: float = 20


class Inbound(Asking, frozen=True, kw_only=True):
    """A chat message arrived. Only the runtime that is told `go` should answer it, which it does in `session`."""

    place: Place
    session: str | None = None
    event: str | int | None = None


class Send(Asking, frozen=True, kw_only=True):
    """Only a `plain` text can be sent again when an operator releases it.

    `answers` names the message that it answers, where the runtime can tell.
    """

    place: Place
    answers: str | None = None
    text: str = ""
    edit: bool = False
    plain: bool = False
    account: str | None = None


class Sent(Asking, frozen=True, kw_only=True):
    reservation: str
    result: Literal["sent", "failed", "uncertain"]


class Call(Asking, frozen=True, kw_only=True):
    """The model calls one of peergate's own tools. A shim that loses its sidecar asks again with the same `id`."""

    id: str | None = None
    tool: str
    args: dict[str, Any] = {}
    session: str | None = None
    wait_s: float = 0


class Probed(Asking, frozen=True, kw_only=True):
    """For each of the runtime's ways of sending, whether the probe was stopped."""

    probe: str
    stopped: dict[str, bool]


class Stop(Asking, frozen=True, kw_only=True):
    pass


Request = Hello | Prompt | Reminded | Tool | Done | Idle | Goodbye | Wait | Inbound | Send | Sent | Call | Probed | Stop
Reply = dict[str, Any]


def go(**fields: Any) -> Reply:
    """No objection. It is never a yes to the runtime's own permission prompt."""
    return {"verdict": "go", **fields}


def deny(reason: str, **fields: Any) -> Reply:
    return {"verdict": "deny", "reason": f"peergate: {reason}", **fields}
