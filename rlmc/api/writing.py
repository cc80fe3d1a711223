"""A result's rows in a file, or in a table of a database."""

import os
from collections.abc import Sequence
from typing import Literal

from rlmc.errors import Refused
from rlmc.ir.rows import Row, Schema
from rlmc.sinks import open_writer
from rlmc.sources.records import batched
from rlmc.sources.sql import is_database


def write(
    rows: list[Row],
    schema: Schema,
    place: str | os.PathLike[str],
    table: str | None,
    key: str | Sequence[str] | None,
    if_exists: Literal["fail", "append", "replace"] | None,
) -> None:
    if not isinstance(place, str | os.PathLike):
        raise Refused(f"Rows go to a path or a database's URL, not to a {type(place).__name__}.")
    schema = {**dict.fromkeys(name for row in rows for name in row), **schema}
    if is_database(place := os.fsdecode(place)):
        from rlmc.sinks.database import DatabaseWriter

        writer = DatabaseWriter(place, table, {"": schema}, key, if_exists)
        for batch in batched(rows):
            writer.write("", batch)
        writer.commit()
    elif table is not None or key or if_exists:
        raise Refused(
            f"{place} is not a database, so it takes no table, key or if_exists. Give a URL, or a "
            "file whose name ends in .db, .sqlite or .duckdb."
        )
    else:
        with open_writer(place, schema) as file:
            for batch in batched(rows):
                file.write(batch)
