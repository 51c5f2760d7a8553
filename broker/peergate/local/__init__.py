"""Runs a whole broker on this machine: both servers and the interceptor."""
