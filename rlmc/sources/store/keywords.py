"""BM25 over numbered texts, with tantivy."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import tantivy
from tantivy import FieldType, Filter, Occur, Query

from rlmc.sources.store.entries import encodable

Scores = dict[int, float]
"""By passage number. Higher is better."""

_HEAP = 100_000_000  # bytes
_MOST_TERMS = 256
# Thai, Lao, Myanmar, Khmer, kana, Chinese and Hangul, where spaces do not mark off words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003134f]+"
)
_COMMON = """a about an and any are as at be been but by can could did do does for from had has have
he her him his how i if in into is it its me my of on or our s she should so t than that the their
them there these they this those to was we were what when where which who whom why will with would
you your"""


@functools.cache
def _analyzer(skipped: str) -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    for step in (
        Filter.remove_long(130),  # long enough for a SHA-512
        Filter.lowercase(),
        *([Filter.custom_stopword(skipped.split())] if skipped else []),
        Filter.ascii_fold(),
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()


def spaced(text: str) -> str:
    """Write unspaced scripts as single characters and pairs, so that any word in them is found."""
    if text.isascii():
        return text
    return _UNSPACED.sub(_grams, unicodedata.normalize("NFKC", encodable(text)))


def _grams(match: re.Match[str]) -> str:
    run = match[0]
    return " ".join(["", *run, *(run[at : at + 2] for at in range(len(run) - 1)), ""])


def terms(query: str) -> list[str]:
    """A query is only ever words, never syntax. Common words count if there are no others."""
    text = spaced(query)
    found = _analyzer(_COMMON).analyze(text) or _analyzer("").analyze(text)
    return list(dict.fromkeys(found))


class Keywords:
    """An index in a folder, or else in memory."""

    def __init__(self, folder: Path | None = None) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_unsigned_field("n", fast=True)
        builder.add_text_field("text", tokenizer_name="words", index_option="freq")
        self._schema = builder.build()
        self._index = tantivy.Index(self._schema, str(folder) if folder else None)
        self._index.register_tokenizer("words", _analyzer(""))
        self._index.config_reader("manual")

    def change(
        self, added: Iterable[tuple[int, str]], removed: Iterable[tuple[int, int]] = ()
    ) -> None:
        """Remove ranges of numbers, then add texts, all in one commit."""
        writer = self._index.writer(_HEAP, 1)
        try:
            for first, last in removed:
                span = Query.range_query(self._schema, "n", FieldType.Unsigned, first, last)
                writer.delete_documents_by_query(span)
            for number, text in added:
                document = tantivy.Document()
                document.add_unsigned("n", number)
                document.add_text("text", spaced(text))
                writer.add_document(document)
            writer.commit()
        finally:
            writer.wait_merging_threads()  # also frees tantivy's own lock
        self.reload()

    def reload(self) -> None:
        self._index.reload()

    def scores(self, query: str, depth: int) -> Scores:
        searcher = self._index.searcher()
        words = terms(query)
        if len(words) > _MOST_TERMS:  # a pasted page: its rarest words say the most
            counts = {word: searcher.doc_freq("text", word) for word in words}
            words = sorted(filter(counts.get, words), key=counts.__getitem__)[:_MOST_TERMS]
        if not words or not searcher.num_docs:
            return {}
        any_word = Query.boolean_query(
            [(Occur.Should, Query.term_query(self._schema, "text", w, "freq")) for w in words]
        )
        # Not counting the matches lets tantivy skip blocks that cannot reach the top.
        hits = searcher.search(any_word, min(depth, searcher.num_docs), count=False).hits
        numbers = searcher.fast_field_values("n", [address for _, address in hits])
        return {int(n or 0): score for n, (score, _) in zip(numbers, hits, strict=True)}
