"""Find each row's most similar rows: by TF-IDF over character trigrams, and by embeddings too."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

_MOST_VISITS = 40_000  # for each query. Past it, the commonest trigrams sit out the first pass.
_SHORTLIST = 4  # times k rows are then scored in full
_QUERIES_AT_ONCE = 128
_MEANING = 2.5  # what the embeddings' cosine counts for, where that of the trigrams counts for 1

Embed = Callable[[Sequence[str]], Any]
"""Gives a matrix with a unit vector for each text."""


class Neighbours:
    """An index of rows, given as the JSON texts that a model would be sent."""

    def __init__(self, rows: Sequence[str], embed: Embed | None = None) -> None:
        self._numbers: dict[str, int] = {}
        counts = self._count(rows, learn=True)
        self._spread = np.bincount(counts.indices, minlength=counts.shape[1])
        self._weights = (np.log((1 + len(rows)) / (1 + self._spread)) + 1).astype(np.float32)
        vectors = self._weigh(counts)
        lengths = np.sqrt(vectors.multiply(vectors).sum(axis=1))
        self._rows = (sparse.diags_array(1 / np.maximum(lengths, 1e-9)) @ vectors).tocsr()
        self._postings = self._rows.T.tocsr()
        self._embed = embed
        self._embeddings = self.embedded(rows)

    def embedded(self, rows: Sequence[str]) -> Any:
        """With no embedding model, the vectors are empty."""
        if not self._embed:
            return np.zeros((len(rows), 0), np.float32)
        return self._embed([_text_of(row) for row in rows])

    def nearest(
        self, queries: Sequence[str], k: int, embeddings: Any = None
    ) -> Iterator[list[int]]:
        """For each query, the positions of the k most similar rows, best first."""
        count, most = self._rows.shape[0], _SHORTLIST * k
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = slice(start, start + _QUERIES_AT_ONCE)
            vectors = self._weigh(self._count(queries[some]))
            rough = self._rarest(vectors) @ self._postings
            meant = self.embedded(queries[some]) if embeddings is None else embeddings[some]
            cosines = meant @ self._embeddings.T if self._embed else None
            for number in range(vectors.shape[0]):
                span = slice(rough.indptr[number], rough.indptr[number + 1])
                found = rough.indices[span][_highest(rough.data[span], most)]
                if cosines is not None:
                    found = np.union1d(found, _highest(cosines[number], most))
                elif len(found) < k:  # rows that share nothing are all equally near
                    found = np.union1d(found, np.arange(min(count, 2 * k)))
                yield self._best(vectors, number, meant[number], np.sort(found), k)

    def nearest_among(
        self, query: str, embedding: Any, allowed: Sequence[int], k: int
    ) -> list[int]:
        vectors = self._weigh(self._count([query]))
        return self._best(vectors, 0, embedding, np.array(allowed, dtype=int), k)

    def _best(self, queries: Any, number: int, embedding: Any, rows: Any, k: int) -> list[int]:
        span = slice(queries.indptr[number], queries.indptr[number + 1])
        query = np.zeros(queries.shape[1], dtype=np.float32)
        query[queries.indices[span]] = queries.data[span]
        scores = self._rows[rows] @ query
        if self._embed:
            scores /= np.linalg.norm(queries.data[span]) or 1
            scores += _MEANING * (self._embeddings[rows] * embedding).sum(axis=1)
        return list(rows[np.argsort(-scores, kind="stable")[:k]].tolist())

    def _rarest(self, vectors: Any) -> Any:
        kept = vectors.copy()
        for start, stop in zip(kept.indptr, kept.indptr[1:], strict=False):
            visits = self._spread[kept.indices[start:stop]]
            order = np.argsort(visits, kind="stable")
            kept.data[start + order[1:][np.cumsum(visits[order])[1:] > _MOST_VISITS]] = 0
        kept.eliminate_zeros()
        return kept

    def _weigh(self, counts: Any) -> Any:
        counts.data = (1 + np.log(counts.data)) * self._weights[counts.indices]
        return counts

    def _count(self, rows: Sequence[str], learn: bool = False) -> Any:
        numbers, columns, counts, ends = self._numbers, array("i"), array("f"), [0]
        for row in rows:
            for trigram, count in _trigrams(row).items():
                if learn or trigram in numbers:
                    columns.append(numbers.setdefault(trigram, len(numbers)))
                    counts.append(count)
            ends.append(len(columns))
        parts = (np.array(counts), np.array(columns), np.array(ends, dtype=np.int32))
        return sparse.csr_array(parts, shape=(len(rows), len(numbers) or 1))


def _highest(scores: Any, count: int) -> Any:
    """The positions of the highest scores, in any order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.argpartition(-scores, count)[:count]


def _text_of(row: str) -> str:
    value = json.loads(row)
    cells = value.values() if isinstance(value, dict) else [value]
    return " ".join(str(cell) for cell in cells if cell is not None)


def _trigrams(row: str) -> Counter[str]:
    text = _text_of(row).casefold()
    # Without punctuation, the part numbers KX-TS108 and KXTS108 are the same word.
    words = [f" {word} " for word in re.sub(r"[^\w\s]", "", text).split()]
    return Counter([word[at : at + 3] for word in words for at in range(len(word) - 2)])
