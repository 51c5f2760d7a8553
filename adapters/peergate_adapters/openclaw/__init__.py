"""OpenClaw: a plugin, which `install` copies into OpenClaw's state folder."""
