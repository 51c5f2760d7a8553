"""LangChain and LangGraph. `Gate` needs the extra `peergate[langchain]`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from peergate_adapters.langchain.middleware import Gate

__all__ = ["Gate"]


def __getattr__(name: str) -> Any:
    # `peergate connect langchain` works without LangChain.
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.middleware").Gate
