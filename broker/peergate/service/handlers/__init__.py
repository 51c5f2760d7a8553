"""What each operation does, one module a feature. The dispatcher loads every module here."""
