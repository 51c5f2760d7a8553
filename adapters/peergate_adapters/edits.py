"""Changes to a runtime's configuration that keep the user's own settings, and can be shown first and taken back."""

import contextlib
import difflib
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from peergate.home import write_private
from peergate.wire.errors import PeergateError

Syntax = Literal["json", "json5", "yaml"]


_COPY = ".before-peergate"


class BadSettings(PeergateError):
    """A runtime's settings cannot be understood, so nothing is changed."""

    code = "bad_settings"


class Edit(Struct, frozen=True):
    """Set the value at `keys`, or with `add` make it a member of the list there."""

    keys: tuple[str, ...]
    value: Any
    add: bool = False


class Made(Struct, frozen=True):
    """An edit as it was carried out. The first `depth` keys were there. If all were, `old` was the value."""

    edit: Edit
    depth: int
    old: Any = None


class Change(Struct, frozen=True, kw_only=True):
    """One file's text before and after. None is no file. Without a `syntax`, the whole file is peergate's."""

    path: str
    before: str | None
    after: str | None
    syntax: Syntax | None = None
    made: list[Made] = []
    unless: str | None = None
    """A copy of settings outlives an undo unless they still have this text, and so can be put back exactly."""

    def apply(self) -> None:
        path = Path(self.path).resolve()
        if self.after is None:
            path.unlink(missing_ok=True)
        elif self.after != read(path):
            mode = path.stat().st_mode if path.exists() else 0o600
            write_private(path, self.after)
            path.chmod(mode)

    def diff(self) -> str:
        """Without context, since the lines around a change may hold the user's keys."""
        if not self.syntax:
            return f"{'remove' if self.after is None else 'write'} {self.path}"
        old, new = (_dump(_load(self.path, text, self.syntax), self.syntax, "") for text in (self.before, self.after))
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
        changed = [line for line in list(lines)[2:] if not line.startswith("@@")]
        # In JSON a neighbour changes too, by gaining a comma.
        bare = {(line[0], line[1:].rstrip(",")) for line in changed}
        shown = [line for line in changed if not {("+", line[1:].rstrip(",")), ("-", line[1:].rstrip(","))} <= bare]
        return "\n".join([f"edit {self.path}", *(f"  {line}" for line in shown)])

    def reverse(self) -> Change:
        """What takes this back. Whatever the user has changed since stays."""
        now = read(Path(self.path))
        if self.path.endswith(_COPY) and read(Path(self.path.removesuffix(_COPY))) != self.unless:
            return Change(path=self.path, before=now, after=now)
        if now is None or not self.syntax:
            return Change(path=self.path, before=now, after=None)
        if now == self.after:
            return Change(path=self.path, before=now, after=self.before, syntax=self.syntax)
        document = _load(self.path, now, self.syntax)
        for made in reversed(self.made):
            with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
                _unmake(document, made)
        return Change(path=self.path, before=now, after=_dump(document, self.syntax, now), syntax=self.syntax)


class Plan:
    """Changes that are not yet made. A file is read as the earlier changes would leave it."""

    def __init__(self, earlier: Iterable[Change] = ()) -> None:
        self._earlier = {change.path: change.after for change in earlier}
        self.changes: list[Change] = []

    def text(self, path: Path) -> str | None:
        return self._earlier[str(path)] if str(path) in self._earlier else read(path)

    def settings(self, path: Path, syntax: Syntax) -> Any:
        return _load(str(path), self.text(path), syntax)

    def write(self, path: Path, text: str) -> None:
        self.changes.append(Change(path=str(path), before=None, after=text))

    def edit(self, path: Path, syntax: Syntax, edits: Sequence[Edit]) -> None:
        before, document = self.text(path), self.settings(path, syntax)
        made = [done for edit in edits if (done := _make(path, document, edit))]
        after = _dump(document, syntax, before or "") if made else before
        if syntax == "json5" and before and _has_comments(before):
            self.changes.append(Change(path=f"{path}{_COPY}", before=None, after=before, unless=after))
        self.changes.append(Change(path=str(path), before=before, after=after, syntax=syntax, made=made))


def read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise BadSettings(f"cannot read {path}: it is not UTF-8 text", hint="Save it as UTF-8.") from None


def lookup(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _has_comments(text: str) -> bool:
    """Whether JSON5 uses more than JSON. It is written back as JSON, so a copy is kept."""
    try:
        json.loads(text.removeprefix("\ufeff"))
    except ValueError:
        return True
    return False


def _make(path: Path, document: Any, edit: Edit) -> Made | None:
    depth = 0
    for index, key in enumerate(edit.keys):
        last = index == len(edit.keys) - 1
        old = document.get(key)
        depth += old is not None and depth == index
        if last and not edit.add:
            document[key] = edit.value
            return None if old == edit.value else Made(edit, depth, json.loads(json.dumps(old, default=str)))
        kind = list if last else dict
        if old is None:
            document[key] = kind()
        elif not isinstance(old, kind):
            where = ".".join(edit.keys[: index + 1])
            raise BadSettings(f"in {path}, `{where}` should be {'a list' if last else 'a table'}")
        document = document[key]
    if edit.value in document:
        return None
    document.append(edit.value)
    return Made(edit, depth)


def _unmake(document: Any, made: Made) -> None:
    keys, value = made.edit.keys, made.edit.value
    parent = lookup(document, *keys[:-1])
    if made.edit.add:
        parent[keys[-1]].remove(value)
    elif parent[keys[-1]] == value:
        if made.depth == len(keys):
            parent[keys[-1]] = made.old
        else:
            del parent[keys[-1]]
    for length in range(len(keys), made.depth, -1):
        if lookup(document, *keys[:length]) in ({}, []):
            del lookup(document, *keys[: length - 1])[keys[length - 1]]


def _load(path: str, text: str | None, syntax: Syntax) -> Any:
    text = (text or "").removeprefix("\ufeff")
    if not text.strip():
        return {}
    try:
        if syntax == "yaml":
            # A file of comments alone has no table to keep them on.
            document = _yaml().load(text) if _yaml().load(text) is not None else _yaml().load(f"{text}\n{{}}\n")
        elif syntax == "json5":
            import json5

            document = json5.loads(text)
        else:
            document = json.loads(text)
    except Exception as error:
        raise BadSettings(f"{path} is not valid {syntax.upper()}: {error}", hint="Nothing was changed.") from None
    if not isinstance(document, dict):
        raise BadSettings(f"{path} should hold a table of settings", hint="Nothing was changed.")
    return document


def _dump(document: Any, syntax: Syntax, like: str) -> str:
    if syntax == "yaml":
        written = io.StringIO()
        _yaml().dump(document, written)
        text = written.getvalue()
    else:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    text = text.encode(errors="backslashreplace").decode()
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in like else text


def _yaml() -> Any:
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml
