"""BM25 over numbered texts, with tantivy."""

import functools
import heapq
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import tantivy
from tantivy import FieldType, Filter, Occur, Query

from rlmc.sources.encoding import encodable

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


@functools.cache
def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_unsigned_field("n", fast=True)
    builder.add_text_field("text", tokenizer_name="words", index_option="freq")
    builder.add_boolean_field("any", indexed=True)  # counts texts as BM25 does: removed ones too
    return builder.build()


class Keywords:
    """An index in a folder, or else in memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self._index = tantivy.Index(_schema(), str(folder) if folder else None)
        self._index.register_tokenizer("words", _analyzer(""))
        self._index.config_reader("manual")

    def change(
        self, added: Iterable[tuple[int, str]], removed: Iterable[tuple[int, int]] = ()
    ) -> None:
        """Remove ranges of numbers, then add texts, all in one commit."""
        writer = self._index.writer(_HEAP, 1)
        try:
            for first, last in removed:
                span = Query.range_query(_schema(), "n", FieldType.Unsigned, first, last)
                writer.delete_documents_by_query(span)
            for number, text in added:
                document = tantivy.Document()
                document.add_unsigned("n", number)
                document.add_boolean("any", True)
                document.add_text("text", spaced(text))
                writer.add_document(document)
            writer.commit()
        finally:
            writer.wait_merging_threads()  # also frees tantivy's own lock
        self._index.reload()

    def scores(self, query: str, depth: int) -> Scores:
        return scores([self], query, depth)


def scores(indexes: Iterable[Keywords], query: str, depth: int) -> Scores:
    """The best of several indexes, with each word weighed by how rare it is in all of them."""
    searchers = [index._index.searcher() for index in indexes]
    sizes = [searcher.doc_freq("any", True) for searcher in searchers]
    counts = {word: [one.doc_freq("text", word) for one in searchers] for word in terms(query)}
    rarity = {word: _rarity(sum(each), sum(sizes)) for word, each in counts.items() if any(each)}
    words = heapq.nlargest(_MOST_TERMS, rarity, rarity.__getitem__)  # a query may be a whole page
    found: Scores = {}
    for at, searcher in enumerate(searchers):
        boosts = {word: rarity[word] / _rarity(counts[word][at], sizes[at]) for word in words}
        found |= _top(searcher, boosts, min(depth, searcher.num_docs))
    return dict(heapq.nlargest(depth, found.items(), key=lambda item: item[1]))


def _rarity(count: int, size: int) -> float:
    """BM25's inverse document frequency, as tantivy has it."""
    return math.log(1 + (size - count + 0.5) / (count + 0.5))


def _top(searcher: tantivy.Searcher, boosts: dict[str, float], depth: int) -> Scores:
    if not (boosts and depth):
        return {}
    any_word = [
        (
            Occur.Should,
            Query.boost_query(Query.term_query(_schema(), "text", word, "freq"), boost),
        )
        for word, boost in boosts.items()
    ]
    # Not counting the matches lets tantivy skip blocks that cannot reach the top.
    hits = searcher.search(Query.boolean_query(any_word), depth, count=False).hits
    numbers = searcher.fast_field_values("n", [address for _, address in hits])
    return {int(n or 0): score for n, (score, _) in zip(numbers, hits, strict=True)}
