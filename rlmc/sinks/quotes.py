"""Spread each quote over columns that a person can read, for CSV files and workbooks.

`proof` becomes `proof.text`, `proof.file`, `proof.page` and `proof.line`, which are the names that
an expression uses. A list has one line in each of those cells for each of its items.
"""

from collections.abc import Iterator
from typing import Any

from rlmc.ir.functions import field
from rlmc.ir.quotes import Quote, readable
from rlmc.ir.rows import Row, Schema
from rlmc.ir.types import bare, fields_of, item_of, kind_of
from rlmc.ir.values import as_text

_SHOWN = ("text", "file", "page", "line")

FieldPath = tuple[str, ...]


class QuoteColumns:
    def __init__(self, schema: Schema) -> None:
        self._paths: dict[str, FieldPath] = {}
        for column, annotation in schema.items():
            found = list(_leaves(annotation, ()))
            is_evidenced = bare(item_of(schema.get(f"{column}_quote"))) is Quote
            if any(is_quote for _, is_quote in found) or is_evidenced:
                names = {".".join((column, *path)): (column, *path) for path, _ in found}
                self._paths |= {
                    n: path for n, path in names.items() if n == column or n not in schema
                }
            else:
                self._paths[column] = ()
        self.schema: Schema = {name: schema.get(name, Any) for name in self._paths}

    def spread(self, row: Row) -> Row:
        """Where a column's type is not known, a quote and its place share a cell."""
        if not self._paths:
            return {name: readable(value) for name, value in row.items()}
        return {
            name: _cell_at(row.get(path[0]), path[1:], "\n") if path else readable(row.get(name))
            for name, path in self._paths.items()
        }


def _leaves(annotation: Any, within: tuple[Any, ...]) -> Iterator[tuple[FieldPath, bool]]:
    """The path to each value inside a type, and whether that is part of a quote."""
    kind = bare(annotation)
    if kind is Quote:
        yield from (((name,), True) for name in _SHOWN)
    elif kind_of(kind) == "list":
        yield from _leaves(item_of(kind), within)
    elif (fields := fields_of(kind)) and kind not in within:
        for name, part in fields.items():
            for path, is_quote in _leaves(part, (*within, kind)):
                yield (name, *path), is_quote
    else:
        yield (), False


def _cell_at(value: Any, path: FieldPath, separator: str) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        cells = [_cell_at(item, path, " | ") for item in value]
        lines = ["" if cell is None else " ".join(as_text(cell).split()) for cell in cells]
        return separator.join(lines) if any(lines) else None
    if value is None or not path:
        return readable(value)
    return _cell_at(field(value, path[0]), path[1:], separator)
