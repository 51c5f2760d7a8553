"""peergate: open conversation, gated execution.

Names are loaded on first use, so importing this costs nothing and pulls in neither Redis nor the service.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from peergate.version import VERSION

if TYPE_CHECKING:
    from peergate import blocking as blocking
    from peergate.client.api import *  # noqa: F403

__version__ = VERSION


def __getattr__(name: str) -> Any:
    if name == "blocking":
        return import_module("peergate.blocking")
    # `from peergate import tracing` asks here first, and must go on to find the submodule.
    if name.startswith("__") or find_spec(f"{__name__}.{name}"):
        raise AttributeError(name)
    return getattr(import_module("peergate.client.api"), name)
