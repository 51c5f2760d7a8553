"""Varied text of a given size: prose, source code and non-ASCII, cut from what every Python ships with."""

import argparse
import functools
import inspect
import random
from pydoc_data.topics import topics

_NOT_ASCII = (
    "Die Überprüfung der Änderungen ist abgeschlossen; bitte führe die Migration noch einmal aus. ",
    "テストはすべて成功しました。次にデータベースの移行を確認してください。",
    "Сборка завершилась с ошибкой на третьем шаге, журнал приложен. ",
    "تم نشر الإصدار الجديد بنجاح. ",
    "Le déploiement est terminé ✅ merci à l’équipe 👩‍💻. ",
)


def texts(size: int, count: int = 999, seed: int = 1) -> list[str]:
    """`count` different texts of about `size` bytes each: a third of each kind."""
    rng = random.Random(seed)
    sources = ["".join(topics.values()), inspect.getsource(argparse), "".join(rng.choices(_NOT_ASCII, k=3000))]
    encoded = [source.encode() * (1 + size // len(source)) * 2 for source in sources]
    made = []
    for number in range(count):
        source = encoded[number % 3]
        start = rng.randrange(len(source) - size)
        made.append(source[start : start + size].decode(errors="ignore"))
    return made


@functools.cache
def corpus_of(size: int) -> list[str]:
    return texts(size, 999 if size < 50_000 else 60)
