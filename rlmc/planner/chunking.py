"""What `chunks` does to one row."""

from collections.abc import Iterator, Mapping

from rlmc.ir import nodes
from rlmc.ir.columns import PLACE, reader, side_of, unprefixed
from rlmc.ir.rows import Kernel, Row
from rlmc.planner.catalog import Catalog
from rlmc.sources.placed import chunks_of
from rlmc.sources.places import Place

Scanned = tuple[set[str], dict[str, str]]
"""The views that a column comes from, and the columns that come with it, by their names there."""


def chunker(node: nodes.Chunks, catalog: Catalog) -> Kernel:
    """A table's own `line` or `page` stays as it is. A text view's is worked out for each chunk."""
    read = reader(node.column, catalog.schema(node.child))
    views, names = _scanned(node.child, node.column, catalog)
    if "rows" in views or names.get(node.column) != "text":
        names = {}
    moving = [name for name in ("line", "offset", "page") if names.get(name) == name]
    holder = next((name for name, scanned in names.items() if scanned == PLACE), None)

    def chunks(row: Row) -> Iterator[Row]:
        if not isinstance(text := read(row), str | None):
            raise TypeError(f"chunks needs text, not {text!r:.60}")
        own = {name: row.get(name) for name in moving}
        page = own.get("page") if views <= {"pages", "lines"} else None
        whole = (holder and row.get(holder)) or Place(
            None, page, own.get("line"), own.get("offset")
        )
        for chunk, place in chunks_of(text or "", node.tokens, node.overlap, whole):
            moved = {name: getattr(place, name) for name in moving}
            yield row | {node.column: chunk} | moved | ({holder: place} if holder else {})

    return lambda row: list(chunks(row))


def _scanned(node: nodes.Node, column: str, catalog: Catalog) -> Scanned:
    """Nothing, unless the column is as an input gave it, or only chunked."""
    if column not in (schema := catalog.schema(node)):
        return set(), {}

    def through(child: nodes.Node, carried: Mapping[str, str]) -> Scanned:
        views, names = _scanned(child, carried.get(column, ""), catalog)
        return views, {new: names[old] for new, old in carried.items() if old in names}

    match node:
        case nodes.Scan():
            return {node.view}, {name: name for name in schema}
        case nodes.Chunks():
            return _scanned(node.child, column, catalog)
        case nodes.Unary():
            return through(node.child, node.carried(catalog.schema(node.child)))
        case nodes.Pairing():
            origins = node.origins(*catalog.inputs(node))
            side = side_of([origins[column]])
            own = {new: unprefixed(old) for new, old in origins.items() if side_of([old]) == side}
            return through(node.left if side == "left" else node.right, own)
        case nodes.Union():
            return _in_all(node, column, catalog)
    return set(), {}


def _in_all(union: nodes.Union, column: str, catalog: Catalog) -> Scanned:
    """A column must be the same thing in every part that has it."""
    found = [_scanned(part, column, catalog) for part in union.parts]
    parts = list(zip(catalog.inputs(union), (names for _, names in found), strict=True))
    names = {
        name: scanned
        for _, some in parts
        for name, scanned in some.items()
        if all(others.get(name) == scanned for schema, others in parts if name in schema)
    }
    return {view for views, _ in found for view in views}, names
