"""Write rows to a database's tables, all or none.

Rows wait on disk until the run ends, so the transaction is short however slow the model is.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from rlmc.errors import Error, Refused, unknown
from rlmc.ir.rows import Row, Schema
from rlmc.notices import notice
from rlmc.sinks.sql_types import SeenValues, converter
from rlmc.sources.records import plain
from rlmc.sources.sql.database import SqlDatabase
from rlmc.sources.sql.tables import SqlColumn, TableName, resolve
from rlmc.sources.tempfiles import TempFile

IfExists = Literal["fail", "append", "replace"]

_UNDO_DDL = ("sqlite", "duckdb", "postgresql", "mssql")  # the others commit at CREATE or DROP


class DatabaseWriter:
    """Takes rows for each of `outputs`, and writes none until `commit`."""

    def __init__(
        self,
        place: str,
        table: str | None,
        outputs: Mapping[str, Schema],
        key: str | Sequence[str] | None = None,
        if_exists: IfExists | None = None,
    ) -> None:
        self._database = database = SqlDatabase(place)
        self.name = database.name
        if not (isinstance(table, str) and table):
            raise Refused("Name the table to write, with --out-table NAME (table= in Python).")
        if not isinstance(key, str | Sequence | None):
            raise Refused(f"A key is a column's name, or a list of them, not {key!r:.100}.")
        if if_exists not in (None, "fail", "append", "replace"):
            raise Refused(f"if_exists is 'fail', 'append' or 'replace', not {if_exists!r:.100}.")
        if if_exists == "replace" and database.dialect not in _UNDO_DDL:
            raise Refused(f"{database.dialect} cannot undo a DROP, so drop the table yourself.")
        if database.is_in_memory:
            raise Refused(f"{self.name} is in memory, so the rows would be lost. Name a file.")
        if database.path and not database.path.parent.is_dir():
            raise Refused(f"Cannot write {self.name}: there is no folder {database.path.parent}.")
        keys = list(dict.fromkeys([key] if isinstance(key, str) else key or ()))
        mode = if_exists or ("append" if keys else "fail")
        self._tables = {
            output: _OutputTable(f"{table}_{output}" if output else table, schema, keys, mode)
            for output, schema in outputs.items()
        }

    def check(self) -> None:
        """Refuse now what would fail after the money is spent: write no rows, and roll back."""
        self._write(Refused, "", commit=False)

    def write(self, output: str, rows: list[Row]) -> None:
        try:
            self._tables[output].add([plain(row) for row in rows])
        except OSError as error:
            raise Error(
                f"Cannot keep the rows for {self.name}: {error.strerror}. Set TMPDIR to a folder "
                "with room."
            ) from None

    def commit(self) -> dict[str, int]:
        """Returns how many rows each table was given."""
        for message in self._write(Error, " Nothing was changed.", commit=True):
            notice(message)
        return {table.name: table.count for table in self._tables.values()}

    def _write(self, kind: type[Error], advice: str, commit: bool) -> list[str]:
        def failure(cause: str) -> Error:
            return kind(f"Cannot write to {self.name}: {cause}.{advice}")

        path = self._database.path
        created = path if path and not path.exists() else None
        dry = not commit and self._database.dialect not in _UNDO_DDL
        try:
            with self._database.transaction(failure, writes=True) as connection:
                said = [m for table in self._tables.values() for m in table.write(connection, dry)]
                if commit:
                    advice = " That was at the commit, so the table has all the rows or none."
                    created = None
                    connection.commit()
        finally:
            if created:  # connecting made an empty file
                created.unlink(missing_ok=True)
        return said


class _OutputTable:
    def __init__(self, name: str, schema: Schema, key: list[str], if_exists: IfExists) -> None:
        if not schema:
            raise Refused("The result has no columns, so there is no table to write.")
        for column in key:
            if column not in schema:
                raise Refused(
                    f"The key is not in the result. {unknown('column', str(column), schema)}"
                )
        self.name, self._key, self._if_exists = name, key, if_exists
        self._values = {column: SeenValues(annotation) for column, annotation in schema.items()}
        self._rows, self.count = TempFile(), 0

    def add(self, rows: list[Row]) -> None:
        self.count += len(rows)
        if rows:
            for column, values in self._values.items():
                values.add([row.get(column) for row in rows])
            self._rows.append([[row.get(column) for column in self._values] for row in rows])

    def write(self, connection: sa.Connection, dry: bool) -> Iterator[str]:
        """Yields what the user should be told. `dry` stops before the first change."""
        name = resolve(connection, self.name)
        _check_names(connection, [name.name, *self._values])
        if (exists := name.exists(connection)) and self._if_exists == "fail":
            raise Refused(
                f"The table {self.name!r} exists already. Update its rows with --out-key COLUMN, "
                "or give --out-if-exists append or replace (key= or if_exists= in Python)."
            )
        if dry:
            return
        if exists and self._if_exists == "replace":
            name.table(connection).drop(connection)
        yield from self._extend(connection, name, exists and self._if_exists != "replace")
        columns = self._matched(name.describe(connection)[0])
        for ours, column in columns.items():
            if misfit := self._values[ours].misfit(column, connection.dialect.name):
                raise Refused(
                    f"The column {column.name!r} of {self.name!r} is {column.type}, which cannot "
                    f"hold {misfit}. Convert the values in the program, or use another column."
                )
        ordered = [columns[ours] for ours in self._values]
        table = name.table(connection, [column.name for column in ordered])
        if self._key:
            self._upsert(connection, table, ordered)
        else:
            # This inserts nothing, but fails without the permission to.
            nothing = sa.select(*[sa.null()] * len(ordered)).where(sa.false())
            connection.execute(table.insert().from_select(list(table.c), nothing))
            self._insert(connection, table, ordered)

    def _matched(self, existing: list[SqlColumn]) -> dict[str, SqlColumn]:
        """The table's column for each of ours that it has. Case matters only to tell two apart."""
        exact = {column.name: column for column in existing}
        folded = {
            name.lower(): column for name, column in exact.items() if name not in self._values
        }
        found = {ours: exact.get(ours) or folded.pop(ours.lower(), None) for ours in self._values}
        return {ours: column for ours, column in found.items() if column}

    def _extend(self, connection: sa.Connection, name: TableName, exists: bool) -> Iterator[str]:
        """Create the table, or add the columns that it lacks."""
        existing = name.describe(connection)[0] if exists else []
        matched = self._matched(existing)
        new = [ours for ours in self._values if ours not in matched]
        for column in self._key if exists else ():
            if column in new:
                known = [each.name for each in existing]
                raise Refused(
                    f"The key is not in {self.name!r}. {unknown('column', column, known)}"
                )
        types = [self._values[column].sql_type(connection.dialect.name) for column in new]
        if mixed := [column for column, kind in zip(new, types, strict=True) if not kind]:
            yield f"Written as text, because no SQL type holds all their values: {', '.join(mixed)}"
        table = name.table(connection, new, [kind or sa.Text() for kind in types])
        if not exists:
            table.append_constraint(sa.PrimaryKeyConstraint(*self._keys_of(table)))
            table.create(connection)
        elif new:
            for added in table.c:
                connection.execute(_AddColumn(added))
            yield f"Added to the table {self.name!r}: {', '.join(new)}"

    def _keys_of(self, table: sa.Table) -> list[sa.Column[Any]]:
        return [table.c[list(self._values).index(column)] for column in self._key]

    def _insert(self, connection: sa.Connection, table: sa.Table, columns: list[SqlColumn]) -> None:
        keys, insert = table.c.keys(), table.insert()
        converters = [converter(column, connection.dialect.name) for column in columns]
        for rows in self._rows.batches():
            parts = (zip(keys, converters, row, strict=True) for row in rows)
            values = [
                {key: v if v is None else convert(v) for key, convert, v in part} for part in parts
            ]
            connection.execute(insert, values)

    def _upsert(self, connection: sa.Connection, table: sa.Table, columns: list[SqlColumn]) -> None:
        """Through a temporary table, so the key needs no index and other columns no defaults."""
        name = TableName(f"rlmc_{secrets.token_hex(6)}")
        connection.execute(sa.select(table).where(sa.false()).into(name.name, temporary=True))
        staged = name.table(connection, [column.name for column in columns])
        self._insert(connection, staged, columns)
        ours, theirs = self._keys_of(staged), self._keys_of(table)
        self._check_keys(connection, ours)
        same = sa.and_(*(a == b for a, b in zip(theirs, ours, strict=True)))
        keys = {column.key for column in ours}
        if changes := {column.key: column for column in staged.c if column.key not in keys}:
            connection.execute(table.update().values(changes).where(same))
        new = sa.select(staged).outerjoin(table, same).where(theirs[0].is_(None))
        if connection.execute(new.limit(1)).first():  # an update alone needs no right to insert
            connection.execute(table.insert().from_select(list(table.c), new))
        staged.drop(connection)

    def _check_keys(self, connection: sa.Connection, key: list[sa.Column[Any]]) -> None:
        is_null = sa.or_(*(column.is_(None) for column in key))
        bad = sa.select(*key).group_by(*key).having((sa.func.count() > 1) | is_null)
        if found := connection.execute(bad.limit(1)).first():
            shown = ", ".join(f"{k} = {v!r:.100}" for k, v in zip(self._key, found, strict=True))
            problem = "A row has" if None in found else "Several rows have"
            raise Error(f"{problem} {shown}, and a key must name one row. Nothing was written.")


def _check_names(connection: sa.Connection, names: list[str]) -> None:
    most = connection.dialect.max_identifier_length
    for name in names:
        if not name or "\0" in name:
            raise Refused(f"{name!r} cannot name a table or a column. Rename it.")
        if connection.dialect.name == "postgresql" and len(name.encode()) > most:
            raise Refused(f"PostgreSQL would cut {name!r} to {most} bytes. Give it a shorter name.")


class _AddColumn(sa.schema.ExecutableDDLElement):
    def __init__(self, column: sa.Column[Any]) -> None:
        self.column = column


@compiles(_AddColumn)
def _add_column(element: _AddColumn, compiler: Any, **_: Any) -> str:
    table = compiler.preparer.format_table(element.column.table)
    return f"ALTER TABLE {table} ADD {compiler.get_column_specification(element.column)}"
