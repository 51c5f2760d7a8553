"""Hermes Agent: a plugin, which `install` copies into Hermes's home."""
