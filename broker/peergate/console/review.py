"""What a reviewer must see exactly, prepared here because a browser's JSON rounds numbers and reorders keys."""

import re
from typing import Any

from msgspec import json, to_builtins

from peergate.rules.inert import neutralise

_ONE_LINE = 40
_BACKSLASH = re.compile(r"\\")


def present(operation: str, reply: object) -> object:
    if operation not in ("hold.show", "proposal.show"):
        return reply
    shown: dict[str, Any] = to_builtins(reply)
    if body := shown.get("body"):
        if "data" in body:
            body["data"] = _exact(body["data"])
        if shown["hold"]["kind"] == "message":
            inert = neutralise(body["text"])
            body["pieces"], body["neutralised"] = pieces(body.pop("text"), inert.text), inert.neutralised
    if text := shown.get("text"):
        action = text["action"]
        action["json"] = _exact(action)
        args = action.pop("args", {})
        named = args.items() if isinstance(args, dict) else enumerate(args)
        action["args"] = [(str(name), value if isinstance(value, str) else _exact(value)) for name, value in named]
    return shown


def pieces(original: str, inert: str) -> list[str]:
    """`original`, cut wherever `inert` has a backslash added to disarm a control form."""
    cuts, shift = [0], 0
    for backslash in _BACKSLASH.finditer(inert):
        at = backslash.start() - shift
        character = original[at : at + 1]
        if character == "\\":
            continue
        spelled = character.encode("unicode_escape").decode()
        if len(spelled) > 1 and inert.startswith(spelled, backslash.start()):
            shift += len(spelled) - 1
        else:
            cuts.append(at)
            shift += 1
    return [original[start:end] for start, end in zip(cuts, [*cuts[1:], len(original)], strict=True)]


def _exact(value: object) -> str:
    encoded = json.encode(value)
    return json.format(encoded, indent=0 if len(encoded) <= _ONE_LINE else 2).decode()
