"""Who a text names with `@`."""

import re

# An address (ada@bob.example), a path (@bob/notes) and a file's name (@bob.txt) mention nobody.
# The pattern starts with its literal, so the search skips from one `@` to the next.
_MENTION = re.compile(r"@(?<![\w@/\\]@)([A-Za-z0-9][A-Za-z0-9_-]{0,63})(?![\w@/-]|\.\w)")


def mentions(text: str) -> frozenset[str]:
    return frozenset(name.lower() for name in _MENTION.findall(text))
