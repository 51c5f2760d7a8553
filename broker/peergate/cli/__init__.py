"""The `peergate` command."""
