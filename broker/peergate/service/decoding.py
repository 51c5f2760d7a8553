"""From a request's bytes to its operation and its typed body, or to an error that names the cause."""

from typing import Any

from msgspec import DecodeError, ValidationError, convert, json

from peergate.service.intake import Request
from peergate.service.members import Member
from peergate.wire.catalog import CATALOG
from peergate.wire.errors import Forbidden, InvalidRequest, PeergateError, quote
from peergate.wire.names import MAIN_TENANT
from peergate.wire.operation import Operation, Role

_DECODERS = {name: json.Decoder(operation.request).decode for name, operation in CATALOG.items()}
_CALLABLE_BY = {
    who: frozenset(name for name, operation in CATALOG.items() if operation.role & roles)
    for who, roles in {"agent": Role.AGENT, "operator": Role.OPERATOR, "admin": Role.OPERATOR | Role.ADMIN}.items()
}
_MESSAGE_LENGTH = 300


def decode(request: Request, caller: Member, tenant: str) -> None:
    """Fill in `request.operation` and `request.body`, or `request.error`."""
    try:
        request.operation = operation = CATALOG.get(request.op)
        if operation is None:
            raise InvalidRequest(f"there is no operation {quote(request.op)}", code="unknown_operation")
        who = "admin" if caller.role == "operator" and tenant == MAIN_TENANT else caller.role
        if request.op not in _CALLABLE_BY[who]:
            raise Forbidden(f"{operation.name} is for {_audience(operation)}, and {caller.name} is an {caller.role}")
        _decode_body(request, operation)
    except PeergateError as error:
        request.error = error
    except RecursionError:
        request.error = InvalidRequest("the request is nested too deeply")
    except ValidationError as error:
        request.error = InvalidRequest(_printable(str(error)))
    except (DecodeError, UnicodeError) as error:
        request.error = InvalidRequest(f"the request is not valid JSON in UTF-8: {_printable(str(error))}")


def _decode_body(request: Request, operation: Operation[Any, Any]) -> None:
    try:
        request.body = _DECODERS[request.op](request.payload or b"{}")
    except ValidationError:
        fields = json.decode(request.payload or b"{}") if operation.owned else None
        if not isinstance(fields, dict) or operation.owned.isdisjoint(fields):
            raise
        request.forged = sorted(operation.owned.intersection(fields))
        request.body = convert({name: fields[name] for name in fields.keys() - operation.owned}, operation.request)


def _audience(operation: Operation[Any, Any]) -> str:
    if operation.role is Role.ADMIN:
        return f"operators of the tenant {MAIN_TENANT}"
    return "agents" if operation.role is Role.AGENT else "operators"


def _printable(message: str) -> str:
    # The message may quote a field's name, which the caller chose.
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message[:_MESSAGE_LENGTH])
    return shown + ("..." if len(message) > _MESSAGE_LENGTH else "")
