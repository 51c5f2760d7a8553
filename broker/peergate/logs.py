"""The broker's log, on standard error: a line of text or of JSON for each event.

Pass structured fields, such as a trace id, as `extra={"fields": {...}}`.
"""

import logging
import os
from datetime import UTC, datetime

from msgspec import json

from peergate.wire.errors import InvalidRequest, quote

_LEVELS = ("debug", "info", "warning", "error")


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={json.encode(value).decode()}" for name, value in _fields(record).items())
        return f"{_time(record)} {record.levelname} {record.message}{fields}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _time(record), "level": record.levelname.lower(), "logger": record.name}
        line["message"] = record.getMessage()
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.encode(line | _fields(record)).decode()


_FORMATS = {"text": _Text, "json": _Json}


def configure() -> None:
    """Follow `PEERGATE_LOG_FORMAT` and `PEERGATE_LOG_LEVEL`. Libraries are heard from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(_FORMATS[_choice("PEERGATE_LOG_FORMAT", tuple(_FORMATS), "text")]())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("peergate").setLevel(_choice("PEERGATE_LOG_LEVEL", _LEVELS, "info").upper())


def _choice(variable: str, choices: tuple[str, ...], default: str) -> str:
    value = os.environ.get(variable, "").strip().lower() or default
    if value not in choices:
        raise InvalidRequest(f"{variable} is {quote(value)}: use one of {', '.join(choices)}")
    return value


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in getattr(record, "fields", {}).items() if value is not None}


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
