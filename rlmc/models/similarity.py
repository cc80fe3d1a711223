"""Find each row's most similar rows, by TF-IDF over character trigrams. No model is needed."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

_MOST_VISITS = 40_000  # for each query. Past it, the commonest trigrams sit out the first pass.
_SHORTLIST = 4  # times k rows are then scored in full
_QUERIES_AT_ONCE = 128


class Neighbours:
    """An index of rows, given as the JSON texts that a model would be sent."""

    def __init__(self, rows: Sequence[str]) -> None:
        self._numbers: dict[str, int] = {}
        counts = self._count(rows, learn=True)
        self._spread = np.bincount(counts.indices, minlength=counts.shape[1])
        self._weights = (np.log((1 + len(rows)) / (1 + self._spread)) + 1).astype(np.float32)
        vectors = self._weigh(counts)
        lengths = np.sqrt(vectors.multiply(vectors).sum(axis=1))
        self._rows = (sparse.diags_array(1 / np.maximum(lengths, 1e-9)) @ vectors).tocsr()
        self._postings = self._rows.T.tocsr()

    def nearest(self, queries: Sequence[str], k: int) -> Iterator[list[int]]:
        """For each query, the positions of the k most similar rows, best first."""
        count = self._rows.shape[0]
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            vectors = self._weigh(self._count(queries[start : start + _QUERIES_AT_ONCE]))
            rough = self._rarest(vectors) @ self._postings
            for number in range(vectors.shape[0]):
                span = slice(rough.indptr[number], rough.indptr[number + 1])
                found, scores = rough.indices[span], rough.data[span]
                if len(found) > _SHORTLIST * k:
                    found = found[np.argpartition(-scores, _SHORTLIST * k)[: _SHORTLIST * k]]
                elif len(found) < k:  # rows that share nothing are all equally near
                    found = np.union1d(found, np.arange(min(count, 2 * k)))
                yield self._best(vectors, number, np.sort(found), k)

    def nearest_among(self, query: str, allowed: Sequence[int], k: int) -> list[int]:
        return self._best(self._weigh(self._count([query])), 0, np.array(allowed, dtype=int), k)

    def _best(self, queries: Any, number: int, rows: Any, k: int) -> list[int]:
        span = slice(queries.indptr[number], queries.indptr[number + 1])
        query = np.zeros(queries.shape[1], dtype=np.float32)
        query[queries.indices[span]] = queries.data[span]
        scores = self._rows[rows] @ query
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


def _trigrams(row: str) -> Counter[str]:
    value = json.loads(row)
    cells = value.values() if isinstance(value, dict) else [value]
    text = " ".join(str(cell) for cell in cells if cell is not None).casefold()
    # Without punctuation, the part numbers KX-TS108 and KXTS108 are the same word.
    words = [f" {word} " for word in re.sub(r"[^\w\s]", "", text).split()]
    return Counter([word[at : at + 3] for word in words for at in range(len(word) - 2)])
