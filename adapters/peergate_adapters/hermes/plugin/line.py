"""Stands in for `peergate_adapters.line`, of which the installed plugin has a copy under this name."""

from peergate_adapters.line import Line

__all__ = ["Line"]
