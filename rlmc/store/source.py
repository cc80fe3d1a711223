"""A store as a program's `P`. No view reads the corpus until its rows are wanted."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from rlmc.errors import Refused
from rlmc.ir.regexes import compiled
from rlmc.ir.rows import Row, Schema
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.sources import views
from rlmc.sources.chunks import chunk_rows
from rlmc.sources.document import Document, line_ends, whole
from rlmc.sources.places import placed, text_origins
from rlmc.sources.search import beside_score
from rlmc.sources.source import Source, Table
from rlmc.sources.windows import window_rows
from rlmc.store.backend import Backend, check_search
from rlmc.store.entries import PAGES, Entry, Id, visible_fields
from rlmc.store.grep import grep_rows, prefilter_for


class StoreSource(Source):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __repr__(self) -> str:
        return f"<input: the store {self._backend.name}>"

    @property
    def size(self) -> int:
        return self._backend.totals().characters

    @property
    def kind(self) -> str:
        return "store"

    def describe(self) -> str:
        documents, characters = self._backend.totals()
        return (
            f"a store of {counted(documents, 'document')}, {counted(characters, 'character')} "
            f"in all, with the columns {', '.join(self._schema(views.TEXT))}"
        )

    def lines(self) -> Table:
        return self._view(views.TEXT, views.line_rows)

    def chunks(self, tokens: int, overlap: int, at: str | None) -> Table:
        schema = views.chunk_schema(tokens, overlap, at)
        return self._view(schema, lambda document: chunk_rows(document, tokens, overlap, at))

    def documents(self) -> Table:
        table = self._view(views.TEXT, lambda document: iter([_span_row(document)]))
        return replace(table, count=self._backend.totals().documents)

    def pages(self) -> Table:
        if not self._has_pages():
            notice(views.UNPAGED)
        return views.as_origins(self._view(views.PAGE, views.page_rows), ("line", "offset"))

    def rows(self) -> Table:
        hidden = {"file", "line", "offset"} - self._backend.columns().keys()
        return views.as_origins(self.documents(), hidden)

    def grep(self, pattern: str, around: int, ignore_case: bool) -> Table:
        exact = compiled(pattern, re.IGNORECASE if ignore_case else 0)
        prefilter = prefilter_for(exact)
        schema = {**views.TEXT, "match": str}

        def rows(document: Document) -> Iterator[Row]:
            if prefilter is None:
                return views.grep_rows(document, exact, around)
            return grep_rows(document, exact, prefilter, around)

        return self._view(schema, rows, own="match", around=around)

    def grep_windows(self, pattern: str, width: int, ignore_case: bool) -> Table:
        regex = compiled(pattern, re.IGNORECASE if ignore_case else 0)
        schema = {**views.TEXT, "match": str}
        return self._view(schema, lambda text: window_rows(text, regex, width), own="match")

    def search(self, query: str, k: int) -> Table:
        """Unlike `Store.search`, this may give several passages of one long document."""
        check_search(query, k)
        schema = {**beside_score(self._schema(views.TEXT)), "score": float}
        hits = functools.cache(lambda: self._backend.placed_hits(query, k, one_per_id=False))

        def read(origins: list[str]) -> Iterator[Row]:
            return ({name: hit.get(name) for name in (*schema, *origins)} for hit in hits())

        return Table.with_origins(schema, text_origins(self._has_pages()), read)

    def read(self, id: Id, start: int, end: int | None) -> Table:
        if self._backend.find(id) is None:
            raise Refused(f"The store has no document with the id {id!r}. Each hit has an `id`.")
        table = self._view(
            views.TEXT,
            lambda document: iter([_span_row(document, start, end)]),
            lambda: filter(None, [self._backend.find(id)]),
        )
        return replace(table, count=1)

    def _has_pages(self) -> bool:
        return PAGES in self._backend.columns()

    def _schema(self, view: Schema) -> Schema:
        columns = visible_fields(self._backend.columns())
        return {"id": columns["id"], **view, **columns}

    def _view(
        self,
        view: Schema,
        rows: Callable[[Document], Iterator[Row]],
        entries: Callable[[], Iterator[Entry]] | None = None,
        own: str = "text",
        around: int = 0,
    ) -> Table:
        """Each row also gets its document's id and fields. No field hides the column `own`."""
        schema = {**self._schema(view), own: view[own]}
        blank = dict.fromkeys(schema)

        def read(origins: list[str]) -> Iterator[Row]:
            for entry in (entries or self._backend.entries)():
                fields = {k: v for k, v in entry.fields.items() if k in blank and k != own}
                document = Document(entry.file, entry.blocks, pages=entry.pages)
                for row in placed(document, rows(document), origins, around):
                    yield blank | row | fields | {"id": entry.id}

        return Table.with_origins(schema, text_origins(self._has_pages()), read)


def _span_row(document: Document, start: int = 0, end: int | None = None) -> Row:
    """A span of characters, read without loading what follows it."""
    line = 1

    def blocks() -> Iterator[str]:
        nonlocal line
        at = 0
        for block in document.blocks:
            skipped = max(start - at, 0)
            line += line_ends(block[:skipped])
            yield block[skipped : None if end is None else end - at]
            at += len(block)
            if end is not None and at >= end:
                return

    text = whole(document._replace(blocks=blocks()))
    return {"text": text, "file": document.file, "line": line, "offset": start}
