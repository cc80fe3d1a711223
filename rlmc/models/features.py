"""What the learned cheap model sees of a row or a pair: its words, and perhaps its meaning."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

Texts = tuple[str, ...]
"""A row's text, or those of a pair's two sides."""
Matrix = Any
"""A sparse matrix, with a row for each row or pair."""

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Chinese characters
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_DIGITS = str.maketrans("123456789", "0" * 9)
_MOST_TERMS = 200_000
_START = "<s>"


class Words:
    """TF-IDF of the words and pairs of words that occur in at least two of the given rows."""

    def __init__(self, rows: Sequence[Texts]) -> None:
        self._vectorizer = TfidfVectorizer(
            analyzer=_terms, min_df=2, max_features=_MOST_TERMS, binary=True, dtype=np.float32
        )
        texts = list(dict.fromkeys(text for row in rows for text in row))
        self._vectorizer.fit([*texts, "", ""])  # so that at least the start of a text is a term

    def __call__(self, rows: Sequence[Texts]) -> Matrix:
        sides = []
        for texts in zip(*rows, strict=True):
            numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
            sides.append(self._vectorizer.transform(numbers)[[numbers[text] for text in texts]])
        return of_sides(sides)


def of_sides(sides: Sequence[Any]) -> Matrix:
    """A row's vector. For a pair: what its sides share, how much that is, and what each has."""
    if len(sides) == 1:
        return sparse.csr_matrix(sides[0])
    left, right = map(sparse.csr_matrix, sides)
    shared = left.multiply(right)
    return beside(shared, sparse.csr_matrix(shared.sum(axis=1)) * 2, (left + right) / 4)


def beside(*matrices: Matrix) -> Matrix:
    return sparse.hstack(matrices, format="csr")


def _terms(text: str) -> list[str]:
    """A number counts by its shape too, so that all telephone numbers or times look alike."""
    words = _TOKEN.findall(text := text.lower())
    shapes = [_START, *_TOKEN.findall(text.translate(_DIGITS))]
    return [*words, *shapes, *map(" ".join, pairwise(shapes))]
