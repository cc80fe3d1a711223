"""Make a source of whatever a user passes as a program's input."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

from rlmc.errors import Refused
from rlmc.notices import notes_to
from rlmc.sources.cursors import of_cursor
from rlmc.sources.files import Files
from rlmc.sources.options import ReadOptions
from rlmc.sources.paths import STDIN, find
from rlmc.sources.source import Source
from rlmc.sources.sql import is_database
from rlmc.sources.values import Items, Text
from rlmc.store.store import Searchable, source_at

PathLike = str | os.PathLike[str]


def load(
    path: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    key: str | None = None,
    table: str | None = None,
    sql: str | None = None,
    ocr: bool = False,
) -> Source:
    """Open a file, a folder, a glob, `-` for stdin, a list of those, a store or a database.

    The options are needed only where a file is ambiguous, and a message then names the one to use.

    Args:
        format: such as text, csv, jsonl or xlsx, whatever the suffix. `rlmc run --help` lists all.
        encoding: any that Python knows.
        delimiter: the character between cells, or "none" for one column.
        quote: the character around cells, or "none" if quotes are ordinary text.
        header: the line that names the columns, counted from 1, or 0 if there is none.
        decimal: "." or ",".
        sheet: a workbook's sheet by name or number, or a page's table by number, from 1.
        key: the key of a JSON object that holds the rows.
        table: a table or view of a database, which is a SQLAlchemy URL or a SQLite or DuckDB file.
        sql: a query on that database, in place of `table`.
        ocr: read the words in pictures, and in the pages of a PDF that have no text.

    >>> import pathlib, rlmc
    >>> _ = pathlib.Path("prices.csv").write_text("item;price\\nrope;1,50\\n")
    >>> rlmc.run(lambda P: P.rows(), rlmc.load("prices.csv")).value
    [{'item': 'rope', 'price': 1.5}]
    """
    options = ReadOptions(format, encoding, delimiter, quote, header, decimal, sheet, key, ocr)
    several = isinstance(path, Iterable) and not isinstance(path, str | bytes)
    words = [_word(one) for one in path] if several else [_word(path)]  # type: ignore[union-attr]
    if words.count(STDIN) > 1:
        raise Refused("Standard input can be given only once.")
    is_named = table is not None or sql is not None
    for word in words:
        if is_database(word, may_be_new=is_named) and (is_named or "://" in word or not format):
            from rlmc.sources.sql.source import open_database

            if len(words) > 1:
                raise Refused("A database must be an input of its own. Give each input a name.")
            return open_database(word, table, sql)
        if is_named:
            raise Refused(f"{word} is not a database, so it takes no table or sql.")
        if (store := source_at(word)) is not None:
            if len(words) > 1:
                raise Refused(f"{word} is a store, so it must be an input of its own.")
            return store
    with notes_to([]) as notes:
        return Files([file for word in words for file in find(word, options)], notes)


def as_source(value: Any) -> Source:
    if isinstance(value, Source):
        return value
    if isinstance(value, Searchable):
        return value._source()
    if isinstance(value, str):
        if re.fullmatch(r"(sqlite|duckdb|postgres(ql)?|mysql)(\+\w+)?://\S+", value):
            raise Refused("A string is read as text. Open a database's URL with rlmc.load(URL).")
        return Text(value)
    if isinstance(value, os.PathLike):
        return load(value)
    if isinstance(value, list | tuple) and value and all(isinstance(v, PurePath) for v in value):
        return load(value)
    if frame := Items.of_frame(value) or of_cursor(value):
        return frame
    if isinstance(value, io.TextIOBase):
        return Text(value.read())
    is_one = isinstance(value, bytes | bytearray | io.IOBase | Mapping)
    if is_one or hasattr(type(value), "model_dump") or not isinstance(value, Iterable):
        raise Refused(
            f"A value of type {type(value).__name__} cannot be an input. Pass a string, a Path, "
            "rlmc.load(...), a list of strings, dicts or pydantic models, a DataFrame, a cursor or "
            "a store."
        )
    if isinstance(value, Iterator):  # such as Path.glob, whose order is arbitrary
        start = list(islice(value, 1))
        value = chain(start, value)
        if start and isinstance(start[0], PurePath):
            return load(sorted(value))
    return Items.of(value)


def bind(P: Any) -> dict[str, Source]:
    """A mapping gives named inputs. Anything else is the one input, whose name is empty."""
    if not isinstance(P, Mapping):
        return {"": as_source(P)}
    sources = {}
    for name, value in P.items():
        if not isinstance(name, str):
            raise Refused(f"An input's name is a string, not {name!r}.")
        try:
            sources[name] = as_source(value)
        except Refused as refusal:
            raise Refused(f"Input {name!r}: {refusal}") from None
    return sources


def _word(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise Refused(f"rlmc.load takes paths, not a value of type {type(path).__name__}.")
    return os.fsdecode(path)
