"""`P.search` on an input that is not a store: by keyword, through an index made on the spot."""

import functools
from collections.abc import Iterator

from rlmc.ir.rows import Row
from rlmc.sources.source import Source, Table
from rlmc.sources.store.keywords import Keywords
from rlmc.sources.store.ranking import best_first, fused

_TOKENS = 300


def search(source: Source, query: str, k: int) -> Table:
    chunks = source.chunks(_TOKENS, 0, None)

    @functools.cache
    def ranked() -> list[Row]:
        index = Keywords()
        index.change((number, row["text"]) for number, row in enumerate(chunks.read()))
        scores = dict(best_first(fused(index.scores(query, k), {}))) if k else {}
        # Reading the input again costs less than keeping all of it.
        rows: dict[int, Row] = {}
        for number, row in zip(range(max(scores, default=-1) + 1), chunks.read(), strict=False):
            if number in scores:
                rows[number] = row
        return [{**rows[number], "score": round(score, 6)} for number, score in scores.items()]

    def read() -> Iterator[Row]:
        yield from ranked()

    return Table({**chunks.schema, "score": float}, read)
