"""The text views, for any source that can list its documents."""

import re
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice, pairwise

from rlmc.errors import Refused
from rlmc.ir.regexes import compiled
from rlmc.ir.rows import Row, Schema
from rlmc.notices import notice
from rlmc.sources.chunks import MIN_TOKENS, chunk_rows
from rlmc.sources.document import Document, line_batches, line_ends, whole
from rlmc.sources.headings import sections
from rlmc.sources.patterns import bounded_search
from rlmc.sources.places import placed, text_origins
from rlmc.sources.search import search
from rlmc.sources.source import Source, Table
from rlmc.sources.windows import window_rows

TEXT: Schema = {"text": str, "file": str, "line": int, "offset": int}
PAGE: Schema = {**TEXT, "page": int}
UNPAGED = "Only PDFs and slides have pages. Any other document is one row, whose page is None."


class TextSource(Source):
    """Building a view reads the text once, so a bad file is refused before anything is spent."""

    @abstractmethod
    def _documents(self) -> Iterator[Document]: ...

    @property
    def has_pages(self) -> bool:
        return False

    def text(self) -> str:
        return "\n".join("".join(document.blocks) for document in self._documents())

    def lines(self) -> Table:
        return self._view(TEXT, line_rows, self._count_lines())

    def documents(self) -> Table:
        count = sum(1 for _ in map(whole, self._documents()))
        return self._view(TEXT, _document_rows, count)

    def pages(self) -> Table:
        count = sum(1 for document in self._documents() for _ in page_rows(document))
        if any(not document.pages for document in self._documents()):
            notice(UNPAGED)
        return as_origins(self._view(PAGE, page_rows, count), ("line", "offset"))

    def chunks(self, tokens: int, overlap: int, at: str | None) -> Table:
        schema = chunk_schema(tokens, overlap, at)
        for document in self._documents():
            deque(document.blocks, maxlen=0)
        if at is not None and not any(_has_heading(each, at) for each in self._documents()):
            notice(f"No line matches at={at!r}, so no chunk has a heading.")
        return self._view(schema, lambda document: chunk_rows(document, tokens, overlap, at))

    def grep(self, pattern: str, around: int, ignore_case: bool) -> Table:
        regex = compiled(pattern, re.IGNORECASE if ignore_case else 0)
        self._count_lines()
        return self._view(
            {**TEXT, "match": str}, lambda text: grep_rows(text, regex, around), around=around
        )

    def grep_windows(self, pattern: str, width: int, ignore_case: bool) -> Table:
        regex = compiled(pattern, re.IGNORECASE if ignore_case else 0)
        self._count_lines()
        return self._view({**TEXT, "match": str}, lambda text: window_rows(text, regex, width))

    def search(self, query: str, k: int) -> Table:
        return search(self, query, k)

    def _count_lines(self) -> int:
        batches = chain.from_iterable(map(line_batches, self._documents()))
        return sum(len(lines) - sum(map(str.isspace, lines)) for lines in batches)

    def _view(
        self,
        schema: Schema,
        rows: Callable[[Document], Iterator[Row]],
        count: int | None = None,
        around: int = 0,
    ) -> Table:
        def read(origins: list[str]) -> Iterator[Row]:
            each = (placed(text, rows(text), origins, around) for text in self._documents())
            return chain.from_iterable(each)

        return Table.with_origins(schema, text_origins(self.has_pages), read, count)


def chunk_schema(tokens: int, overlap: int, at: str | None) -> Schema:
    """Also refuses arguments that are out of range."""
    if tokens < MIN_TOKENS or not 0 <= overlap < tokens:
        raise Refused(f"A chunk needs at least {MIN_TOKENS} tokens, and more than its overlap.")
    if at is None:
        return TEXT
    compiled(at, re.MULTILINE)
    return {**TEXT, "heading": str}


def _has_heading(document: Document, at: str) -> bool:
    return any(section.heading for section, _ in sections(document.blocks, at))


def line_rows(document: Document) -> Iterator[Row]:
    file, offset = document.file, document.offset
    for number, line in enumerate(chain.from_iterable(line_batches(document)), document.line):
        if not line.isspace():
            yield {"text": line.rstrip("\r\n"), "file": file, "line": number, "offset": offset}
        offset += len(line)


def _document_rows(document: Document) -> Iterator[Row]:
    file, _, line, offset, _ = document
    yield {"text": whole(document), "file": file, "line": line, "offset": offset}


def page_rows(document: Document) -> Iterator[Row]:
    """A page with no text has None, so that no model is asked about it."""
    text, line = whole(document), document.line
    for number, (start, end) in enumerate(pairwise([*(document.pages or [0]), len(text)]), 1):
        yield {
            "text": text[start:end].rstrip() or None,
            "file": document.file,
            "line": line,
            "offset": document.offset + start,
            "page": number if document.pages else None,
        }
        line += line_ends(text[start:end])


def as_origins(table: Table, columns: Collection[str]) -> Table:
    """Make origins of these columns, so that they appear only if they are named."""
    hidden = {name: kind for name, kind in table.schema.items() if name in columns}
    schema = {name: kind for name, kind in table.schema.items() if name not in hidden}

    def read(origins: list[str]) -> Iterator[Row]:
        return (
            {name: row[name] for name in (*schema, *origins)} for row in table.read_with(origins)
        )

    return Table.with_origins(schema, {**hidden, **table.origins}, read, table.count)


def grep_rows(document: Document, pattern: re.Pattern[str], around: int) -> Iterator[Row]:
    """`line` is the matching line. `offset` is where `text` starts, surroundings included."""
    lines = chain.from_iterable(line_batches(document))
    before: deque[str] = deque(maxlen=around)
    ahead = deque(islice(lines, around))
    offset, find = document.offset, bounded_search(pattern)
    for number, newest in enumerate(chain(lines, [""] * len(ahead)), document.line):
        ahead.append(newest)
        line = ahead.popleft()
        if match := find(line.rstrip("\r\n")):
            lead = "".join(before)
            yield {
                "text": "".join([lead, line, *ahead]).removesuffix("\n").removesuffix("\r"),
                "file": document.file,
                "line": number,
                "offset": offset - len(lead),
                "match": match[0],
            }
        before.append(line)
        offset += len(line)
