"""Write an answer, which may be any plain value, to a file."""

import json
import os
from pathlib import Path
from typing import Any

from rlmc.errors import Error, Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import jsonable
from rlmc.sinks import check_writable, open_writer
from rlmc.sources.records import table_of
from rlmc.temporary import atomic_write

_TEXT = (".txt", ".md")


def check_path(path: Path) -> None:
    """Refuse now what would otherwise fail after the money is spent."""
    if path.suffix.lower() not in _TEXT:
        check_writable(path)
    elif os.path.isdir(path) or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise Refused(f"Cannot write {path}: name a file in a folder that you can write to.")


def _is_table(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(row, dict) for row in value)


def as_rows(value: Any) -> list[Row]:
    """One for each item of a list, or else a single one. Any but a dict is the column `value`."""
    return [
        {str(name): cell for name, cell in item.items()}
        if isinstance(item, dict)
        else {"value": item}
        for item in (value if isinstance(value, list | tuple) else [value])
    ]


def parts_for(path: Path, value: Any) -> dict[Any, Any]:
    """What goes in each file, by name. Most formats hold one table, so a dict of them is split."""
    has_tables = isinstance(value, dict) and value and all(map(_is_table, value.values()))
    return value if has_tables and path.suffix.lower() not in (".json", *_TEXT) else {"": value}


def write_value(path: Path, value: Any) -> int | None:
    """Returns the number of rows, or None if a .json or text file got the value as it is."""
    suffix = path.suffix.lower()
    if suffix in _TEXT or (suffix == ".json" and not _is_table(value)):
        is_text = suffix in _TEXT and isinstance(value, str)
        text = value if is_text else json.dumps(jsonable(value), ensure_ascii=False, indent=2)
        try:
            with atomic_write(path) as file:
                file.write(f"{text.rstrip(chr(10))}\n".encode())
        except OSError as error:
            raise Error(f"Cannot write {path}: {error.strerror}.") from None
        return None
    rows = as_rows(value)
    table = table_of(rows.__iter__)
    with open_writer(path, table.schema) as writer:
        writer.write(list(table.read()))
    return len(rows)
