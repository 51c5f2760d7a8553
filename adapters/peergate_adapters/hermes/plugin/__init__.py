"""peergate's plugin for Hermes. It runs in Hermes's interpreter, so it needs only the standard library."""

import functools
import json
import logging
from importlib import metadata
from pathlib import Path
from typing import Any

from . import channel, egress
from .hooks import Hooks
from .line import Line

log = logging.getLogger(__name__)

_HOOKS = (
    "pre_tool_call",
    "post_tool_call",
    "pre_llm_call",
    "on_session_end",
    "pre_gateway_dispatch",
    "subagent_start",
    "subagent_stop",
)


def register(ctx: Any) -> None:
    here = Path(__file__).parent
    about: dict[str, Any] = {"hooks": ["tool"], "version": _version(), "open_paths": list(egress.OPEN_PATHS)}
    line = Line(str(here / "seat.json"), about)
    hooks = Hooks(line)
    for name in _HOOKS:
        ctx.register_hook(name, getattr(hooks, name))
    for name, tool in json.loads((here / "tools.json").read_text(encoding="utf-8")).items():
        schema = {"name": f"peergate_{name}", **tool}
        ctx.register_tool(schema["name"], "peergate", schema, functools.partial(hooks.call, name))
    # These two lean on Hermes's private API. If one no longer fits, the rest stays on and `peergate verify` says so.
    for hook, install in (("send", egress.install), ("inbound", functools.partial(channel.install, ctx))):
        try:
            install(line)
            about["hooks"].append(hook)
        except Exception:
            log.exception("peergate's %s hook does not fit this version of Hermes", hook)


def _version() -> str | None:
    try:
        return metadata.version("hermes-agent")
    except metadata.PackageNotFoundError:
        return None
