"""What `chunks` does to one row."""

from collections.abc import Iterator

from rlmc.ir import nodes
from rlmc.ir.columns import PLACE, reader
from rlmc.ir.rows import Kernel, Row
from rlmc.planner.catalog import Catalog
from rlmc.planner.origins import scanned_as
from rlmc.sources.placed import chunks_of
from rlmc.sources.places import Place


def chunker(node: nodes.Chunks, catalog: Catalog) -> Kernel:
    """A table's own `line` or `page` stays as it is. A text view's is worked out for each chunk."""
    read = reader(node.column, catalog.schema(node.child))
    scan, name = scanned_as(node.child, node.column, catalog) or (None, None)
    is_placed = scan is not None and scan.view != "rows" and name == "text"
    moving = [
        n for n in node.writes[1:] if is_placed and scanned_as(node.child, n, catalog) == (scan, n)
    ]
    one_page = scan is not None and scan.view in ("pages", "lines")

    def chunks(row: Row) -> Iterator[Row]:
        if not isinstance(text := read(row), str | None):
            raise TypeError(f"chunks needs text, not {text!r:.60}")
        page = row.get("page") if one_page else None
        whole = row.get(PLACE) or Place(None, page, row.get("line"), row.get("offset"))
        for chunk, place in chunks_of(text or "", node.tokens, node.overlap, whole):
            moved = {n: place if n == PLACE else getattr(place, n) for n in moving}
            yield row | {node.column: chunk} | moved

    return lambda row: list(chunks(row))
