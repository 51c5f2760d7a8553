"""What making text inert costs, beside the SHA-256 digest that the broker also takes of every message."""

import statistics
import timeit
from hashlib import sha256

from measuring import show
from peergate.rules.frame import frame
from peergate.rules.inert import neutralise

ROUNDS = 5
SMALL, LARGE = 500, 256 * 1024

ORDINARY = {
    "prose": "The migration landed this morning, so rebase when you're ready. Two tests still fail; I'm on them. ",
    "prose, links": "Done! 3/4 pass: see https://ci.example.com/runs/81 or ask ada@example.com about the rest. "
    "The fourth needs a fixture that nobody has written yet, and it can wait until after the release. ",
    "code": 'def load(path: Path) -> dict[str, int]:\n    rows = read_rows(path / "a.csv")\n'
    "    return {row[0]: int(row[1]) for row in rows if len(row) < 3}\n",
    "diff": "--- a/src/app.py\n+++ b/src/app.py\n@@ -1,3 +1,3 @@\n-    if a != b:\n+    if a == b:\n  return\n",
    "French": "La migration est terminée ; vous pouvez déployer dès que les tests sont passés. ",
    "Russian": "Миграция завершена, можно обновлять ветку. Два теста ещё падают. ",
    "Chinese": "迁移已经完成，可以变基了。注意：还有两个测试没有通过！",
    "emoji": "Shipped it ❤️ and the whole team 👩‍👩‍👧 is happy with how the release went this time. ",
    "a few commands": "The build is green again, and I think that the cache was at fault. Please run /compact soon. "
    * 3,
}
HOSTILE = {
    "all commands": "/a ",
    "all sigils": "<[:_$@/!",
    "all brackets": "[ ",
    "all escapes": "\x1b",
    "all disguises": "／\u200bａ \ufeff",
    "all kinds of invisible": "／\u200bａ \ufeff\ufe0f\u034f",
}


def sized(unit, size):
    return (unit * size).encode()[:size].decode(errors="ignore")


def microseconds(work):
    number = max(1, int(0.005 / timeit.timeit(work, number=1)))
    return statistics.median(timeit.repeat(work, number=number, repeat=ROUNDS)) / number * 1e6


def row(name, unit):
    small, quarter, large = (sized(unit, size) for size in (SMALL, LARGE // 4, LARGE))
    inert = neutralise(small).text
    digest = microseconds(lambda: sha256(small.encode()).hexdigest())
    framing = microseconds(lambda: frame("ada", inert))
    short, medium, long = (microseconds(lambda text=text: neutralise(text)) for text in (small, quarter, large))
    return name, short, short / digest, framing, long / 1000, long / medium


if __name__ == "__main__":
    print(f"Medians of {ROUNDS}. Growth is the time for 256 KiB over that for 64 KiB: 4 is linear.")
    columns = ("text", "500 B, µs", "/ digest", "frame, µs", "256 KiB, ms", "growth")
    show(columns, [row(name, unit) for name, unit in (ORDINARY | HOSTILE).items()])
