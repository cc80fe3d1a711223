"""What `chunks` does to one row."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from rlmc.ir import nodes
from rlmc.ir.columns import PLACE, reader, side_of, unprefixed
from rlmc.ir.rows import Kernel, Row
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.sources.placed import PlacedText, chunks_of
from rlmc.sources.places import Place

Scanned = tuple[set[str], dict[str, str]]
"""The views that a column comes from, and the columns that come with it, by their names there."""

Quantifier = Callable[[Iterable[bool]], bool]
"""`all` or `any`: in which of a union's parts something must hold."""


def chunker(node: nodes.Chunks, catalog: Catalog) -> Kernel:
    """A table's own `line` or `page` stays as it is. A text view's is worked out for each chunk."""
    read = reader(node.column, catalog.schema(node.child))
    views, names = _scanned(node.child, node.column, catalog, all)
    moving, mixed = _positions(names), _mixed_positions(node, catalog)
    holder = next((name for name, scanned in names.items() if scanned == PLACE), None)

    def chunks(row: Row) -> Iterator[Row]:
        if not isinstance(text := read(row), str | None):
            raise TypeError(f"chunks needs text, not {text!r:.60}")
        own = {name: row.get(name) for name in moving}
        page = own.get("page") if views <= {"pages", "lines"} else None
        whole = (holder and row.get(holder)) or Place(
            None, page, own.get("line"), own.get("offset")
        )
        by_text = []
        if isinstance(text, PlacedText) and text.place.offset is not None:  # not a table's cell
            by_text = [name for name in mixed if row.get(name) == getattr(text.place, name)]
        for chunk, place in chunks_of(text or "", node.tokens, node.overlap, whole):
            moved = {name: getattr(place, name) for name in moving}
            if isinstance(chunk, PlacedText):
                moved |= {name: getattr(chunk.place, name) for name in by_text}
            yield row | {node.column: chunk} | moved | ({holder: place} if holder else {})

    return lambda row: list(chunks(row))


def mixed_scans(dag: Dag, catalog: Catalog) -> list[nodes.Scan]:
    """Those whose texts must carry their places, to be told from the other texts of a union."""
    cuts = [node for node in dag.find_all(nodes.Chunks) if _mixed_positions(node, catalog)]
    return nodes.find_all(nodes.Scan, *cuts)


def _positions(names: Mapping[str, str]) -> list[str]:
    return [name for name in ("line", "offset", "page") if names.get(name) == name]


def _mixed_positions(node: nodes.Chunks, catalog: Catalog) -> list[str]:
    """The columns that give the text's place in some of a union's parts, but not in all."""
    always, ever = (_scanned(node.child, node.column, catalog, holds)[1] for holds in (all, any))
    return [name for name in _positions(ever) if name not in _positions(always)]


def _scanned(node: nodes.Node, column: str, catalog: Catalog, holds: Quantifier) -> Scanned:
    """Nothing, unless the column is a text view's `text` as it was read, or only chunked."""
    if column not in (schema := catalog.schema(node)):
        return set(), {}

    def through(child: nodes.Node, carried: Mapping[str, str]) -> Scanned:
        views, names = _scanned(child, carried.get(column, ""), catalog, holds)
        return views, {new: names[old] for new, old in carried.items() if old in names}

    match node:
        case nodes.Scan() if node.view != "rows" and column == "text":
            return {node.view}, {name: name for name in schema}
        case nodes.Chunks():
            return _scanned(node.child, column, catalog, holds)
        case nodes.Unary():
            return through(node.child, node.carried(catalog.schema(node.child)))
        case nodes.Pairing():
            origins = node.origins(*catalog.inputs(node))
            side = side_of([origins[column]])
            own = {new: unprefixed(old) for new, old in origins.items() if side_of([old]) == side}
            return through(node.left if side == "left" else node.right, own)
        case nodes.Union():
            return _in_parts(node, column, catalog, holds)
    return set(), {}


def _in_parts(union: nodes.Union, column: str, catalog: Catalog, holds: Quantifier) -> Scanned:
    """A column must be the same thing in all, or any, of the parts that have it."""
    found = [_scanned(part, column, catalog, holds) for part in union.parts]
    parts = list(zip(catalog.inputs(union), (names for _, names in found), strict=True))
    names = {
        name: scanned
        for _, some in parts
        for name, scanned in some.items()
        if holds(others.get(name) == scanned for schema, others in parts if name in schema)
    }
    return {view for views, _ in found for view in views}, names if column in names else {}
