"""A table or a query as a program's input."""

import json
import queue
import threading
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any

import sqlalchemy as sa

from rlmc.errors import Error, Refused, unknown
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.phrases import counted
from rlmc.sources.options import option
from rlmc.sources.records import plain, table_of
from rlmc.sources.source import Source, Table
from rlmc.sources.sql.database import SqlDatabase
from rlmc.sources.sql.tables import SqlColumn, TableName, resolve, table_names
from rlmc.sources.tempfiles import TempFile
from rlmc.sources.values import Items

_STREAM = {"stream_results": True, "max_row_buffer": 500}
_BATCH = 500
# SQLite has no such types. It stores them as numbers and text.
_PARSERS: dict[Any, Callable[[Any], Any]] = {
    bool: {0: False, 1: True}.__getitem__,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
}


def open_database(place: str, table: str | None, sql: str | None) -> Source:
    database = SqlDatabase(place)
    if table is not None and sql is not None:
        raise Refused("Give either a table or a query, not both.")
    for given in table, sql:
        if given is not None and not (isinstance(given, str) and given.strip()):
            raise Refused(f"A table's name or a query is some text, not {given!r:.100}.")
    if database.path and not database.path.is_file():  # connecting would create it
        raise Refused(f"There is no database file {database.path}.")
    return TableSource(database, table) if sql is None else QuerySource(database, sql)


class _DatabaseSource(Source):
    """Each view reads the database anew. As text, a row is a line of JSON."""

    def __init__(self, database: SqlDatabase) -> None:
        self._database = database

    def __repr__(self) -> str:
        return f"<input: {self._database.name}>"

    @cached_property
    def size(self) -> int:
        table = self.rows()
        sample = [len(encode(row)) + 1 for row in islice(table.read(), _BATCH)]
        return sum(sample) * (table.count or 0) // max(1, len(sample))

    @property
    def kind(self) -> str:
        return "table"

    def describe(self) -> str:
        table = self.rows()
        return f"{counted(table.count or 0, 'row')} with the columns {', '.join(table.schema)}"

    def lines(self) -> Table:
        return self._copy().lines()

    def chunks(self, tokens: int, overlap: int, at: str | None) -> Table:
        return self._copy().chunks(tokens, overlap, at)

    def documents(self) -> Table:
        return self._copy().documents()

    def pages(self) -> Table:
        return self._copy().pages()

    def grep(self, pattern: str, around: int, ignore_case: bool) -> Table:
        return self._copy().grep(pattern, around, ignore_case)

    def grep_windows(self, pattern: str, width: int, ignore_case: bool) -> Table:
        return self._copy().grep_windows(pattern, width, ignore_case)

    def search(self, query: str, k: int) -> Table:
        return self._copy().search(query, k)

    def _copy(self) -> Items:
        """These views make several passes, which must see the same rows."""
        return Items.of(self.rows().read())

    def _reading(self, kind: type[Error] = Refused) -> AbstractContextManager[sa.Connection]:
        name = self._database.name
        return self._database.transaction(lambda cause: kind(f"Cannot read {name}: {cause}."))


class QuerySource(_DatabaseSource):
    """The query runs once, as it was written, since it may be slow or differ each time."""

    def __init__(self, database: SqlDatabase, sql: str) -> None:
        super().__init__(database)
        self._sql = sql

    def rows(self) -> Table:
        with self._reading() as connection:
            options = {**_STREAM, "no_parameters": True}  # so that % and : are not placeholders
            result = connection.exec_driver_sql(self._sql, execution_options=options)
            if not result.returns_rows:
                raise Refused("The query gives no rows. Write a SELECT.")
            names = list(result.keys())
            if twice := [name for name in names if names.count(name) > 1]:
                raise Refused(f"The query has two columns called {twice[0]!r}. Name them with AS.")
            copy = TempFile.of_batches(_batches(result, names, {}))
        return table_of(copy.items, "The query", columns=names)


class TableSource(_DatabaseSource):
    def __init__(self, database: SqlDatabase, name: str | None) -> None:
        super().__init__(database)
        with self._reading() as connection:
            self._name = self._find(connection, name)

    def _find(self, connection: sa.Connection, name: str | None) -> TableName:
        if name is not None and (found := resolve(connection, name)).exists(connection):
            return found
        names = table_names(connection)
        if name is not None:
            raise Refused(f"{self._database.name}: {unknown('table', name, names)}")
        if not names:
            raise Refused(f"{self._database.name} has no tables.")
        if len(names) > 1:
            raise Refused(
                f"{self._database.name} has the tables {', '.join(names)}. Choose one, as in "
                f"{option('table', names[0])}, or give a query with --sql."
            )
        return resolve(connection, names[0])

    def rows(self) -> Table:
        with self._reading() as connection:
            columns, key = self._name.describe(connection)
            count = connection.scalar(
                sa.select(sa.func.count()).select_from(self._name.table(connection))
            )

        def read(wanted: Collection[str]) -> Iterator[Row]:
            """The key comes too, so that a failed row can be told from the others."""
            chosen = [each for each in columns if each.name in wanted or each.name in key]
            return _copied_ahead(self._select(chosen or columns[:1], key))

        schema = {column.name: self._annotation(column) for column in columns}
        return Table(schema, lambda: read(schema), count, read_columns=read)

    def _annotation(self, column: SqlColumn) -> Any:
        if self._database.dialect == "sqlite" and column.annotation is Decimal:
            return Any  # it is stored as a float, and it stands for any type that SQLite lacks
        return {list: list[Any], dict: dict[str, Any]}.get(column.annotation, column.annotation)

    def _select(
        self, columns: Sequence[SqlColumn], key: Sequence[str]
    ) -> Generator[list[Row], None, None]:
        """One statement, so one consistent read. The order is fixed, so a rerun packs alike."""
        names, dialect = [column.name for column in columns], self._database.dialect
        parsers = {each.name: parse for each in columns if (parse := _parser(each, dialect))}
        with self._reading(Error) as connection:
            table = self._name.table(connection, names)
            order: list[Any] = [table.c[names.index(name)] for name in key]
            if dialect == "duckdb":  # it keeps rows in order, and would sort them in memory
                order = []
            elif dialect == "sqlite" and not key:  # or an index may give the rows in its order
                is_table = self._name.name in sa.inspect(connection).get_table_names()
                order = [sa.literal_column("_rowid_")] if is_table else []
            result = connection.execute(
                sa.select(table).order_by(*order), execution_options=_STREAM
            )
            yield from _batches(result, names, parsers)


def _parser(column: SqlColumn, dialect: str) -> Callable[[Any], Any] | None:
    if column.is_json:
        return None if dialect in ("postgresql", "duckdb") else json.loads
    return _PARSERS.get(column.annotation) if dialect == "sqlite" else None


def _batches(
    result: sa.CursorResult[Any], names: Sequence[str], parsers: dict[str, Callable[[Any], Any]]
) -> Iterator[list[Row]]:
    for found in result.partitions(_BATCH):
        rows = [dict(zip(names, values, strict=True)) for values in found]
        for name, parse in parsers.items():
            for row in rows:
                row[name] = _parsed(row[name], parse)
        yield [{name: _plain_cell(value) for name, value in row.items()} for row in rows]


def _parsed(value: Any, parse: Callable[[Any], Any]) -> Any:
    """SQLite lets a column hold anything, so a value that is not of its type stays as it is."""
    try:
        return parse(value)
    except (KeyError, RecursionError, TypeError, ValueError):
        return value


def _plain_cell(value: Any) -> Any:
    return bytes(value) if type(value) is memoryview else plain(value)


def _copied_ahead(batches: Generator[list[Row], None, None]) -> Iterator[Row]:
    """A thread copies the rows to disk as fast as they come, until the reader stops.

    At a model's pace, the read would keep its transaction open for hours, and block writers.
    """
    copy, ready = TempFile(), queue.SimpleQueue[bool | BaseException]()
    stopped = threading.Event()

    def work() -> None:
        try:
            with closing(batches):
                for batch in batches:
                    copy.append(batch)
                    ready.put(True)
                    if stopped.is_set():
                        break
            ready.put(False)
        except OSError as error:
            ready.put(Error(f"Cannot copy the table to disk: {error.strerror}. Set TMPDIR."))
        except BaseException as error:  # noqa: BLE001 (the reader raises it)
            ready.put(error)

    thread = threading.Thread(target=work, name="rlmc-database", daemon=True)
    thread.start()
    try:
        copied = copy.batches()
        while news := ready.get():
            if isinstance(news, BaseException):
                raise news
            yield from next(copied)
    finally:
        stopped.set()
        thread.join(1)  # so that its lock is usually gone before anything is written
