"""`P.search` on an input that is not a store: by keyword, through an index made on the spot."""

import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.sources.source import Source, Table

_TOKENS = 300


def search(source: Source, query: str, k: int) -> Table:
    """A table is searched by the row, in all of its columns. Text is searched by the chunk."""
    if source.kind == "table":
        with suppress(Refused):
            return _best(source.rows(), _values, query, k)
    return _best(source.chunks(_TOKENS, 0, None), itemgetter("text"), query, k)


def beside_score(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Rename a user's own `score` column to `given_score`, as each hit has a `score` too."""
    return {"given_score" if name == "score" else name: value for name, value in columns.items()}


def _best(table: Table, text_of: Callable[[Row], str], query: str, k: int) -> Table:
    @functools.cache
    def ranked(*origins: str) -> list[Row]:
        from rlmc.sources.keywords import Keywords

        index = Keywords()
        index.change(enumerate(map(text_of, table.read())))
        found = sorted(index.scores(query, k).items(), key=lambda hit: (-hit[1], hit[0]))
        scores = {number: score / found[0][1] for number, score in found}
        # Reading the input again costs less than keeping all of it.
        again = enumerate(islice(table.read_with(origins), max(scores, default=-1) + 1))
        rows = {number: row for number, row in again if number in scores}
        return [
            {"text": text_of(rows[number]), **beside_score(rows[number]), "score": round(score, 6)}
            for number, score in scores.items()
        ]

    schema = {"text": str, **beside_score(table.schema), "score": float}
    return Table.with_origins(schema, table.origins, lambda origins: iter(ranked(*origins)))


def _values(row: Row) -> str:
    values = (value for value in row.values() if value is not None)
    return "\n".join(value if isinstance(value, str) else encode(value) for value in values)
