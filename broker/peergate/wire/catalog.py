"""Every operation, by name. Dispatch and the generated schemas both read this."""

import importlib
import pkgutil
from typing import Any

from peergate.wire import ops
from peergate.wire.operation import Operation

CATALOG: dict[str, Operation[Any, Any]] = {
    value.name: value
    for module in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}.")
    for value in vars(importlib.import_module(module.name)).values()
    if isinstance(value, Operation)
}
