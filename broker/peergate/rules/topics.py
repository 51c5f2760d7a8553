"""Topic patterns, with NATS's meaning of `*` and `>`."""


def matches(pattern: str, topic: str) -> bool:
    wanted, parts = pattern[1:].split("."), topic[1:].split(".")
    if wanted[-1] == ">":
        if len(parts) < len(wanted):
            return False
        wanted.pop()
    elif len(parts) != len(wanted):
        return False
    return all(want in ("*", part) for want, part in zip(wanted, parts, strict=False))


def shelf(pattern: str) -> str:
    """Where a pattern is filed, so that a send looks at few patterns: its literal start, up to the first wildcard."""
    wildcards = [index for index in (pattern.find("*"), pattern.find(">")) if index >= 0]
    return pattern[: min(wildcards)] if wildcards else pattern


def shelves(topic: str) -> list[str]:
    """Every shelf on which a pattern that matches `topic` can lie."""
    return ["#", *(topic[: index + 1] for index, character in enumerate(topic) if character == "."), topic]
