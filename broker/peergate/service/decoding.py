"""From a request's bytes to its operation and its typed body, or to an error that names the cause."""

import re
from functools import cache
from typing import Any

from msgspec import UNSET, DecodeError, Raw, ValidationError, json
from msgspec.structs import fields as fields_of
from msgspec.structs import replace

from peergate.service.intake import Request
from peergate.service.members import Member
from peergate.wire.catalog import CATALOG
from peergate.wire.errors import Forbidden, InvalidRequest, PeergateError, quote
from peergate.wire.names import MAIN_TENANT
from peergate.wire.operation import Operation, Role
from peergate.wire.ops.limits import Limits
from peergate.wire.ops.messages import SEND

_DECODERS = {name: json.Decoder(operation.request).decode for name, operation in CATALOG.items()}
_CALLABLE_BY = {
    who: frozenset(name for name, operation in CATALOG.items() if operation.role & roles)
    for who, roles in {"agent": Role.AGENT, "operator": Role.OPERATOR, "admin": Role.OPERATOR | Role.ADMIN}.items()
}
_MESSAGE_LENGTH = 300
_FEW_VALUES = 1 << 18
_NULL = Raw(b"null")
_HALF_A_CHARACTER = re.compile(rb"\\ud[89ab]..(?!\\ud[c-f])|\\ud[c-f](?<!\\ud[89ab]..\\ud.)", re.IGNORECASE)
_unparsed = json.Decoder(dict[str, Raw]).decode


def decode(request: Request, caller: Member, tenant: str, limits: Limits) -> None:
    """Fill in `request.operation` and `request.body`, or `request.error`."""
    try:
        request.operation = operation = CATALOG.get(request.op)
        if operation is None:
            raise InvalidRequest(f"there is no operation {quote(request.op)}", code="unknown_operation")
        who = "admin" if caller.role == "operator" and tenant == MAIN_TENANT else caller.role
        if request.op not in _CALLABLE_BY[who]:
            raise Forbidden(f"{operation.name} is for {_audience(operation)}, and {caller.name} is an {caller.role}")
        request.body = _decode_body(request, operation, limits)
    except PeergateError as error:
        request.error = error
    except RecursionError:
        request.error = InvalidRequest("the request is nested too deeply")
    except ValidationError as error:
        request.error = InvalidRequest(_printable(str(error)))
    except (DecodeError, UnicodeError) as error:
        cut = _HALF_A_CHARACTER.search(request.payload)
        cause = "a string holds half of a surrogate pair, as when an emoji is cut" if cut else _printable(str(error))
        request.error = InvalidRequest(f"the request is not valid JSON in UTF-8: {cause}")


def _decode_body(request: Request, operation: Operation[Any, Any], limits: Limits) -> Any:
    payload, typed = request.payload or b"{}", _DECODERS[request.op]
    if len(payload) <= _FEW_VALUES:
        try:
            return typed(payload)
        except ValidationError:
            pass
    fields = _unparsed(payload)
    request.forged = sorted(operation.owned.intersection(fields)) or None
    for name in (*operation.owned, *(name for name in _defaulted(operation) if fields.get(name) == _NULL)):
        fields.pop(name, None)
    # Building millions of values would stall every tenant, and such a field is past the limit whatever they are.
    most = max(limits.data_bytes, _FEW_VALUES)
    bulky = {name: raw for name, raw in fields.items() if len(raw) > most and _values(bytes(raw)) > most}
    if others := bulky.keys() - ({"data"} if operation is SEND else set()):
        problem = f"{quote(min(others))} holds too many values; the limit `data_bytes` is {limits.data_bytes:,}"
        raise InvalidRequest(problem, code="limit")
    body = typed(json.encode(fields | dict.fromkeys(bulky)))
    # A send's handler refuses the unparsed data by its size, with a receipt and a record.
    return replace(body, **bulky) if bulky else body


def _values(raw: bytes) -> int:
    return 0 if raw.startswith(b'"') else sum(map(raw.count, b",[{"))


@cache
def _defaulted(operation: Operation[Any, Any]) -> list[str]:
    """The fields for which null means the same as leaving them out, as many languages write an absent value."""
    return [field.name for field in fields_of(operation.request) if not field.required and field.default is not UNSET]


def _audience(operation: Operation[Any, Any]) -> str:
    if operation.role is Role.ADMIN:
        return f"operators of the tenant {MAIN_TENANT}"
    return "agents" if operation.role is Role.AGENT else "operators"


def _printable(message: str) -> str:
    # The message may quote a field's name, which the caller chose.
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message[:_MESSAGE_LENGTH])
    return shown + ("..." if len(message) > _MESSAGE_LENGTH else "")
