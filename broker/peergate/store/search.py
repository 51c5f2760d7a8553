"""A full-text index in this process's memory. It holds nothing that cannot be read from Redis again.

Every method blocks, so call it from a worker thread, one call at a time.
"""

import unicodedata
from collections.abc import Iterable, Sequence

import tantivy
from tantivy import FieldType, Filter, Occur, Query, TextAnalyzer

from peergate.wire.sieve import Entry, Sieve

# These scripts put no spaces between words, so each character is a word of its own.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Extended_Pictographic}"
_WORD = rf"[{_UNSPACED}]|[\p{{L}}\p{{N}}\p{{M}}--{_UNSPACED}\u{{FE0F}}]+"
_SMALLEST_HEAP = 15_000_000
# tantivy queues 10,000 documents and then blocks without releasing the GIL. A commit empties the queue, and does.
_QUEUED = 4096


def _analyzer(*, stop_words: bool) -> TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex(_WORD))
    if not stop_words:
        builder = builder.filter(Filter.stopword("english"))
    return builder.filter(Filter.ascii_fold()).filter(Filter.stemmer("english")).build()


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name="words", index_option="freq")
    builder.add_text_field("tags", tokenizer_name="raw", index_option="basic")
    builder.add_integer_field("number", indexed=True, fast=True)
    builder.add_float_field("expires", fast=True)
    builder.add_float_field("trusted_until", fast=True)
    return builder.build()


_SCHEMA = _schema()
_ALL_WORDS = _analyzer(stop_words=True)
_TELLING_WORDS = _analyzer(stop_words=False)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


class TextIndex:
    def __init__(self) -> None:
        self._index = tantivy.Index(_SCHEMA)
        self._index.config_reader("manual")
        self._index.register_tokenizer("words", _ALL_WORDS)
        self._writer = self._index.writer(_SMALLEST_HEAP, 1)
        self._uncommitted = 0

    def update(self, removed: Sequence[int], added: Sequence[Entry]) -> None:
        for number in removed:
            self._writer.delete_documents_by_term("number", number)
        for entry in added:
            document = tantivy.Document(text=_fold(entry.text), tags=entry.tags, number=entry.number)
            if entry.expires is not None:
                document.add_float("expires", entry.expires)
            document.add_float("trusted_until", entry.trusted_until)
            self._writer.add_document(document)
        self._uncommitted += len(removed) + len(added)
        if self._uncommitted >= _QUEUED:
            self._commit()

    def search(self, text: str, sieve: Sieve, limit: int, offset: int) -> list[int]:
        """The numbers of the entries that pass the sieve and best match the text. A blank text gives the newest."""
        if self._uncommitted:
            self._commit()
        searcher, query = self._index.searcher(), _passing(sieve)
        if text.strip():
            # The text is cut into words and never parsed, so nothing in it is syntax.
            folded = _fold(text)
            words = _TELLING_WORDS.analyze(folded) or _ALL_WORDS.analyze(folded)
            ranked = _any(Query.term_query(_SCHEMA, "text", word, "freq") for word in set(words))
            query = _all([ranked, Query.const_score_query(query, 0)])
        order = None if text.strip() else "number"
        hits = searcher.search(query, limit, count=False, order_by_field=order, offset=offset).hits
        return [int(number or 0) for number in searcher.fast_field_values("number", [where for _, where in hits])]

    def _commit(self) -> None:
        self._writer.commit()
        self._index.reload()
        self._uncommitted = 0


def _passing(sieve: Sieve) -> Query:
    """`Sieve.passes`, as a query."""
    needed = [_any(map(_tagged, tags)) for tags in sieve.needs] or [Query.all_query()]
    if sieve.trusted:
        needed.append(Query.range_query(_SCHEMA, "trusted_until", FieldType.Float, sieve.now, include_lower=False))
    barred = [Query.range_query(_SCHEMA, "expires", FieldType.Float, None, sieve.now)]
    for tag, through in sieve.barred.items():
        barred.append(_all([_tagged(tag), Query.range_query(_SCHEMA, "number", FieldType.Integer, None, through)]))
    for tags, excuse in sieve.shunned:
        barred.append(_all([_any(map(_tagged, tags))], but=[_tagged(excuse)] if excuse else []))
    return _all(needed, but=barred)


def _tagged(tag: str) -> Query:
    return Query.term_query(_SCHEMA, "tags", tag, "basic")


def _any(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _all(queries: Iterable[Query], but: Iterable[Query] = ()) -> Query:
    return Query.boolean_query([(Occur.Must, each) for each in queries] + [(Occur.MustNot, each) for each in but])
