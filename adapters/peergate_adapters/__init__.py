"""Adapters that join agent runtimes to peergate, through the public SDK alone."""
