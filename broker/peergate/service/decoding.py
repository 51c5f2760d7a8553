"""From a request's bytes to its typed body, or to an error that names the cause."""

import re
from functools import cache
from types import NoneType
from typing import Any, get_args

from msgspec import UNSET, DecodeError, Raw, Struct, ValidationError, json
from msgspec.structs import fields as fields_of
from msgspec.structs import replace

from peergate.service.members import Member
from peergate.wire.catalog import CATALOG
from peergate.wire.errors import Forbidden, InvalidRequest, PeergateError, quote
from peergate.wire.names import MAIN_TENANT
from peergate.wire.operation import Operation, Role
from peergate.wire.ops.limits import Limits
from peergate.wire.ops.messages import SEND

TOO_DEEP = "the request is nested too deeply"

_DECODERS = {name: json.Decoder(operation.request).decode for name, operation in CATALOG.items()}
_CALLABLE_BY = {
    who: frozenset(name for name, operation in CATALOG.items() if operation.role & roles)
    for who, roles in {"agent": Role.AGENT, "operator": Role.OPERATOR, "admin": Role.OPERATOR | Role.ADMIN}.items()
}
_MESSAGE_LENGTH = 300
_FEW_VALUES = 1 << 18
_UNREADABLE = (PeergateError, RecursionError, DecodeError, UnicodeError)
_NULL = Raw(b"null")
_HALF_A_CHARACTER = re.compile(rb"\\ud[89ab]..(?!\\ud[c-f])|\\ud[c-f](?<!\\ud[89ab]..\\ud.)", re.IGNORECASE)
_unparsed = json.Decoder(dict[str, Raw]).decode


class Flawed(Struct):
    """A request that cannot be carried out as it stands: it has an `error`, or a `body` once `forged` is dropped."""

    body: Any = None
    error: PeergateError | None = None
    forged: list[str] | None = None


def decode(op: str, payloads: list[bytes], caller: Member, tenant: str, limits: Limits) -> list[Any]:
    """Each payload's typed body, or a `Flawed`."""
    who = "admin" if caller.role == "operator" and tenant == MAIN_TENANT else caller.role
    if op not in _CALLABLE_BY[who]:
        return [Flawed(error=_not_callable(op, caller)) for _ in payloads]
    typed, bodies = _DECODERS[op], []
    for payload in payloads:
        try:
            bodies.append(typed(payload) if len(payload) <= _FEW_VALUES else _with_care(op, payload, limits))
        except _UNREADABLE:
            bodies.append(_with_care(op, payload, limits))
    return bodies


def _not_callable(op: str, caller: Member) -> PeergateError:
    if operation := CATALOG.get(op):
        return Forbidden(f"{operation.name} is for {_audience(operation)}, and {caller.name} is an {caller.role}")
    return InvalidRequest(f"there is no operation {quote(op)}", code="unknown_operation")


def _with_care(op: str, payload: bytes, limits: Limits) -> Flawed:
    result = Flawed()
    try:
        result.body = _mend(result, CATALOG[op], payload or b"{}", limits)
    except PeergateError as error:
        # Its frames would hold it and the request. Left to the collector, a flood of errors stalls everyone.
        result.error, error.__traceback__, error.__context__ = error, None, None
    except RecursionError:
        result.error = InvalidRequest(TOO_DEEP)
    except ValidationError as error:
        result.error = InvalidRequest(_printable(str(error)))
    except (DecodeError, UnicodeError) as error:
        cut = _HALF_A_CHARACTER.search(payload)
        cause = "a string holds half of a surrogate pair, as when an emoji is cut" if cut else _printable(str(error))
        result.error = InvalidRequest(f"the request is not valid JSON in UTF-8: {cause}")
    return result


def _mend(result: Flawed, operation: Operation[Any, Any], payload: bytes, limits: Limits) -> Any:
    fields = _unparsed(payload)
    result.forged = sorted(operation.owned.intersection(fields)) or None
    for name in (*operation.owned, *(name for name in _defaulted(operation) if fields.get(name) == _NULL)):
        fields.pop(name, None)
    # Building millions of values would stall every tenant, and such a field is past the limit whatever they are.
    most = max(limits.data_bytes, _FEW_VALUES)
    bulky = {name: raw for name, raw in fields.items() if len(raw) > most and _values(bytes(raw)) > most}
    if others := bulky.keys() - ({"data"} if operation is SEND else set()):
        problem = f"{quote(min(others))} holds too many values; the limit `data_bytes` is {limits.data_bytes:,}"
        raise InvalidRequest(problem, code="limit")
    body = _DECODERS[operation.name](json.encode(fields | dict.fromkeys(bulky)))
    # A send's handler refuses the unparsed data by its size, with a receipt and a record.
    return replace(body, **bulky) if bulky else body


def _values(raw: bytes) -> int:
    return 0 if raw.startswith(b'"') else sum(map(raw.count, b",[{"))


@cache
def _defaulted(operation: Operation[Any, Any]) -> list[str]:
    """The fields for which null means the same as leaving them out, as many languages write an absent value."""
    optional = (field for field in fields_of(operation.request) if not field.required and field.default is not UNSET)
    return [field.name for field in optional if NoneType not in get_args(field.type)]


def _audience(operation: Operation[Any, Any]) -> str:
    if operation.role is Role.ADMIN:
        return f"operators of the tenant {MAIN_TENANT}"
    return "agents" if operation.role is Role.AGENT else "operators"


def _printable(message: str) -> str:
    # The message may quote a field's name, which the caller chose.
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message[:_MESSAGE_LENGTH])
    return shown + ("..." if len(message) > _MESSAGE_LENGTH else "")
