"""Errors, split by who is at fault. Held and refused are results, never errors."""

from msgspec import Struct

ERROR = b'{"error":'
NO = (ERROR, b'{"outcome":"refused"')
"""How the answers start that say that nothing was done."""


class Problem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Why a request was not carried out."""

    code: str
    message: str
    hint: str | None = None


class ErrorReply(Struct, frozen=True, kw_only=True):
    """The answer to a request that is malformed or unauthorized, or that the broker cannot decide now."""

    error: Problem


class PeergateError(Exception):
    """The root of every error that peergate raises. `code` is stable; `hint` says what to do."""

    code = "error"

    def __init__(self, message: str, *, hint: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        if code:
            self.code = code

    def reply(self) -> ErrorReply:
        return ErrorReply(error=Problem(code=self.code, message=self.message, hint=self.hint))


class InvalidRequest(PeergateError, ValueError):
    """The request cannot be understood."""

    code = "invalid_request"


class Forbidden(PeergateError):
    """The caller's credential does not allow this."""

    code = "forbidden"


class Revoked(PeergateError):
    """The caller's credential is no longer valid."""

    code = "revoked"


class NotFound(PeergateError):
    """The request names something that does not exist."""

    code = "not_found"


class Conflict(PeergateError):
    """The request contradicts what the broker already has."""

    code = "conflict"


class Unavailable(PeergateError):
    """No answer could be had. The request may have been carried out: repeat it with the same id."""

    code = "unavailable"


_BY_CODE = {kind.code: kind for kind in (InvalidRequest, Forbidden, Revoked, NotFound, Conflict, Unavailable)}


def error_from(problem: Problem) -> PeergateError:
    return _BY_CODE.get(problem.code, PeergateError)(problem.message, hint=problem.hint, code=problem.code)


def quote(value: str, limit: int = 80) -> str:
    """Someone's input, short and safe to put in a sentence."""
    return repr(value[:limit]) + ("..." if len(value) > limit else "")
