"""Durable state. The only package that uses Redis."""
