"""The operations, one module a feature. `wire.catalog` finds every module here."""
