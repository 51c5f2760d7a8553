"""What an action touches, in one spelling, and the patterns that match it.

Doubt always counts against the action. A pattern `covers` a resource only if that is certain, which an allow rule
needs. It `touches` one if that is possible, which is enough for a deny or ask rule.
"""

import fnmatch
import ipaddress
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote, urlsplit

from peergate.wire.errors import InvalidRequest, quote

_LENGTH = 4096
# Encoding a host that is not ASCII takes time that grows with the square of its length.
_FOREIGN_HOST_LENGTH, _FOREIGN_HOST_COST = 64, 1000
_EFFORT = 150_000
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")
_WILD = re.compile(r"[*?]")
_SHELL_SYNTAX = re.compile(r"[;&|<>$`\\(){}\n\r]|\.\.")
_PORTS = {"http": 80, "https": 443}
_PUBLIC_HOST = re.compile(r"([a-z0-9_-]+\.)+(?!(local|localhost|internal|lan|home|corp|intranet|arpa)$)[a-z][a-z0-9-]+")


class Kind(Enum):
    PATH = "path"
    URL = "url"
    COMMAND = "command"
    NAME = "name"
    UNKNOWN = "unknown"
    """It could be anything. `text` says why, and `folded` is as much of a path as was given."""


class Resource(NamedTuple):
    kind: Kind
    text: str
    folded: str
    cost: int = 0
    """What reading it took, beyond what its length shows."""


class TooIntricate(InvalidRequest):
    """Matching has taken all the effort that one request may."""


class Effort:
    """Matching holds up the whole tenant, so it is metered. A unit is about one comparison of two segments."""

    left = _EFFORT

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            raise TooIntricate("the resources and patterns are too long or too many to compare")


def resource(kind: Kind, text: str) -> Resource:
    return Resource(kind, text, text.casefold())


def unknown(why: str, path: str = "") -> Resource:
    return Resource(Kind.UNKNOWN, why, path and _tidy(path.strip().replace("\\", "/")).casefold())


def paths(text: str, cwd: str | None) -> Iterator[Resource]:
    """A path's absolute form. One with backslashes has two, since only some systems take them for separators."""
    if text[:5].lower() == "file:":
        yield from urls(text)
    elif not text or len(text) > _LENGTH or "\0" in text or text != text.strip():
        yield unknown("a path is empty, too long, or has a NUL or a space at an end", text)
    elif text[0] in "~$%@":
        yield unknown("a path starts with a character that the tool may expand", text.removeprefix("@"))
    elif _DRIVE.match(text):
        yield resource(Kind.PATH, text[:2].upper() + _tidy(text[2:].replace("\\", "/")))
    elif text[0] != "/":
        if cwd and (cwd[0] == "/" or _DRIVE.match(cwd)):
            yield from paths(f"{cwd}/{text}", None)
        else:
            yield unknown("a path is relative and the action has no absolute `cwd`", f"{cwd or ''}/{text}")
    else:
        yield resource(Kind.PATH, _tidy(text))
        if "\\" in text:
            yield resource(Kind.PATH, _tidy(text.replace("\\", "/")))


def urls(text: str) -> Iterator[Resource]:
    """A URL without its user, default port, query and fragment."""
    cost = 0
    try:
        parts = urlsplit(text)
        host, port = (parts.hostname or "").rstrip("."), parts.port
        if not host.isascii():
            cost = _FOREIGN_HOST_COST
            host = host.encode("idna").decode().lower() if len(host) <= _FOREIGN_HOST_LENGTH else ""
    except ValueError:
        yield unknown("a URL cannot be read")._replace(cost=cost)
        return
    if parts.scheme == "file" and host in ("", "localhost") and parts.path[:1] == "/" and not cost:
        yield from paths(unquote(parts.path), None)
    elif not (parts.scheme and host) or "%" in host or "\\" in text or not text.isprintable() or len(text) > _LENGTH:
        yield unknown("a URL is too long, has no scheme or host, or could be read in two ways")._replace(cost=cost)
    else:
        host = f"[{host}]" if ":" in host else host
        where = host if port in (None, _PORTS.get(parts.scheme)) else f"{host}:{port}"
        url = f"{parts.scheme}://{where}" + _tidy("/" + unquote(parts.path).replace("\\", "/")).rstrip("/")
        yield Resource(Kind.URL, url, url.casefold(), cost)


def is_public(found: Resource) -> bool:
    """Whether this names a web address outside any private network, as far as its spelling shows."""
    if found.kind is not Kind.URL or not found.text.startswith(("http://", "https://")):
        return False
    host = urlsplit(found.text).hostname or ""
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_PUBLIC_HOST.fullmatch(host))


def _tidy(path: str) -> str:
    return posixpath.normpath("/" + normalize("NFC", path).lstrip("/"))


type Matcher = Callable[[str], object]


@lru_cache(maxsize=8192)
def glob(pattern: str) -> Matcher:
    """Matches a whole text, in which `*` and `?` are the only wildcards."""
    if not _WILD.search(pattern):
        return pattern.__eq__
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match


class Pattern:
    """In a path or URL, `*` stays within one segment and `**` stands for any number of them, even none."""

    def __init__(self, text: str) -> None:
        self.kind, self.text = _read_pattern(text)
        self._exact = not _WILD.search(self.text)
        folded = self.text.casefold()
        self._stem = "" if self.kind is Kind.NAME else _WILD.split(self.text)[0].rstrip("/")
        self._folded_stem = self._stem.casefold()
        self.needle = max(re.split(r"[*?/]", folded.removeprefix(self._folded_stem).strip("*?/") or folded), key=len)
        """Whatever the pattern matches contains this, once its case is folded."""
        self._whole, self._folded_whole = glob(self.text), glob(folded)
        self._segments = _segments(self.text)
        # A deny for `.env` or `/secrets` means that name in any folder, and whatever lies beneath it.
        self._folded_segments = _segments(f"**/{folded}/**" if self.kind is Kind.NAME else f"{folded.rstrip('/')}/**")
        self._tries = len(self._folded_segments) - self._folded_segments.index(None)
        """How often one segment of a path may be compared."""

    def covers(self, found: Resource, effort: Effort) -> bool:
        if found.kind is Kind.COMMAND:
            return self.kind is not Kind.URL and self._may_match(found, effort) and self._covers_command(found.text)
        if not found.text.startswith(self._stem) or found.kind is not self.kind or not self._may_match(found, effort):
            return False
        return bool(self._whole(found.text)) if self.kind is Kind.NAME else _fits(self._segments, found.text.split("/"))

    def touches(self, found: Resource, effort: Effort, from_above: bool = True) -> bool:
        """With `from_above`, so does a folder that holds it: searching, moving or deleting one reaches all within."""
        text, stem = found.folded, self._folded_stem
        if not text.startswith(stem):
            above = from_above and stem.startswith(text) and found.kind is Kind.PATH
            return above and stem.startswith(text.rstrip("/") + "/")
        if found.kind is Kind.UNKNOWN or not self._may_match(found, effort):
            return False
        if found.kind in (Kind.PATH, Kind.URL):
            return _fits(self._folded_segments, text.split("/"))
        return bool(self._folded_whole(text))

    def _may_match(self, found: Resource, effort: Effort) -> bool:
        """Rule a resource out quickly, or else pay for the worst that comparing it in full can take."""
        text = found.folded
        if self.needle not in text:
            effort.spend(len(text) // 128)
            return False
        effort.spend(10 + self._tries * text.count("/") + len(self.text) * len(text) // 256)
        return True

    def _covers_command(self, command: str) -> bool:
        if self._exact:
            return command == self.text
        # A wildcard never stands for a second command, and a pattern for files never lets one of them be run.
        program = self.text.split(" ")[0]
        return not (_WILD.search(program) or _SHELL_SYNTAX.search(command)) and bool(self._whole(command))


pattern = lru_cache(maxsize=8192)(Pattern)


def _read_pattern(text: str) -> tuple[Kind, str]:
    text = normalize("NFC", text)
    if text != text.strip() or not text.isprintable():
        raise InvalidRequest(f"the pattern {quote(text)} has a control character, or a space at an end")
    if text.endswith(("/", "\\")) and (text[0] == "/" or _DRIVE.match(text) or "://" in text):
        text += "**"
    if _DRIVE.match(text):
        return Kind.PATH, text[:2].upper() + _tidy(text[2:].replace("\\", "/"))
    if text.startswith("/"):
        return Kind.PATH, _tidy(text)
    if text == "**" or text.startswith("**/"):
        return Kind.PATH, text
    if re.match(r"[A-Za-z][\w+.-]*://", text):
        [found] = list(urls(text))[:1]
        if found.kind is Kind.UNKNOWN or "?" in text or "#" in text:
            raise InvalidRequest(f"the pattern {quote(text)} is not a URL of scheme, host and path alone")
        return found.kind, found.text
    if " " not in text and (text.startswith(("~", "$", "./", "../")) or "**" in text or text.endswith("/")):
        raise InvalidRequest(f"the pattern {quote(text)} is relative: start a path with / or **/")
    return Kind.NAME, text


def _segments(text: str) -> list[Matcher | None]:
    return [None if part == "**" else glob(part) for part in text.split("/")]


def _fits(wanted: Sequence[Matcher | None], parts: Sequence[str]) -> bool:
    """Only the latest `**` is ever widened, so the time is at worst the product of the two lengths."""
    at = part = 0
    retry: tuple[int, int] | None = None
    while part < len(parts):
        matcher = wanted[at] if at < len(wanted) else _nothing
        if matcher is None:
            at += 1
            if at == len(wanted):
                return True
            retry = (at, part)
        elif matcher(parts[part]):
            at, part = at + 1, part + 1
        elif retry:
            at, part = retry = (retry[0], retry[1] + 1)
        else:
            return False
    return all(matcher is None for matcher in wanted[at:])


def _nothing(_: str) -> bool:
    return False
