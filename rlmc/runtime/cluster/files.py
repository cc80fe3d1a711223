"""Files that the workers parse and scan. Their rows come back in order, a few pages ahead."""

import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, islice, starmap
from typing import Any

from rlmc.errors import Error, Refused
from rlmc.ir.rows import Row, Schema
from rlmc.notices import add_notes
from rlmc.runtime import loop
from rlmc.runtime.cluster.connection import ClusterConnection, Worker
from rlmc.runtime.cluster.worker import TaskLost, WorkerState
from rlmc.runtime.streams import batches
from rlmc.sources.document import Document
from rlmc.sources.file import File
from rlmc.sources.files import Files
from rlmc.sources.formats import format_of, ocr, read_table
from rlmc.sources.ocr_cache import OcrCache, current_ocr_cache
from rlmc.sources.places import text_origins
from rlmc.sources.source import Table

PAGE_BYTES = 4_000_000
_PART_BYTES = 2_000_000  # small files travel together, since a task costs milliseconds
_MOST_AHEAD = 32


class FileNotShared(Error):
    """A worker does not have the same file under the same path."""


@dataclass(frozen=True)
class FileView:
    """One view of one file. Calling it reads the rows on this machine."""

    file: File
    stamp: tuple[int, int]
    view: str
    arguments: tuple[Any, ...]
    origins: tuple[str, ...] = ()
    ocr_cache: OcrCache = field(default_factory=current_ocr_cache)

    def table(self) -> Table:
        if self.view == "rows":
            return read_table(self.file, *self.arguments)
        table: Table = getattr(Files([self.file]), self.view)(*self.arguments)
        return table

    def __call__(self) -> Iterator[Row]:
        return self.read(self.table())

    def read(self, table: Table) -> Iterator[Row]:
        """Other files of the input may have an origin, such as `page`, that this one lacks."""
        lacking = dict.fromkeys(name for name in self.origins if name not in table.origins)
        rows = table.read_with(self.origins)
        return (row | lacking for row in rows) if lacking else rows


Part = list[FileView]


class RemoteFiles(Files):
    """What a worker cannot see, or does not finish, is read on this machine."""

    def __init__(self, source: Files, connection: ClusterConnection) -> None:
        super().__init__(source.files, source.notes)
        self._connection = connection
        self._has_read_scans = False

    def lines(self) -> Table:
        return self._text("lines")

    def documents(self) -> Table:
        return self._text("documents")

    def chunks(self, tokens: int, overlap: int, at: str | None) -> Table:
        return self._text("chunks", tokens, overlap, at)

    def grep(self, pattern: str, around: int, ignore_case: bool) -> Table:
        return self._text("grep", pattern, around, ignore_case)

    def _documents(self) -> Iterator[Document]:
        """Other views are made on this machine, but from what the workers' OCR has read."""
        scans = [f for f in self.files if f.options.ocr and format_of(f).parts == "pages"]
        if not self._has_read_scans:
            readings = [FileView(file, file.stamp, "documents", ()) for file in scans]
            for part, _, found in self._prefetch(readings, _scanned) if scans else ():
                for reading, texts in zip(part, self._result(found) or (), strict=False):
                    ocr.keep(reading.file, texts)
            self._has_read_scans = True
        return super()._documents()

    def _tables(self, files: list[File], as_text: frozenset[str]) -> list[Table]:
        return self._inspect(files, "rows", as_text)

    def _reader(
        self, tables: list[Table], origins: tuple[str, ...] = ()
    ) -> Callable[[], Iterator[Row]]:
        readings = [
            replace(table.read, origins=origins)
            for table in tables
            if isinstance(table.read, FileView)
        ]
        return lambda: chain.from_iterable(
            starmap(self._rows, self._prefetch(readings, _first_page))
        )

    def _text(self, view: str, *arguments: Any) -> Table:
        add_notes(*self.notes)
        tables = self._inspect(self._with_text() or self.files[:1], view, *arguments)
        count = None if tables[0].count is None else sum(table.count or 0 for table in tables)

        def read(origins: list[str]) -> Iterator[Row]:
            return self._reader(tables, tuple(origins))()

        return Table.with_origins(tables[0].schema, text_origins(self.has_pages), read, count)

    def _inspect(self, files: list[File], view: str, *arguments: Any) -> list[Table]:
        """Each file's table. A bad file is refused now, as on one machine."""
        readings = [FileView(file, file.stamp, view, arguments) for file in files]
        shapes: list[tuple[Schema, int | None]] = []
        for part, _, found in self._prefetch(readings, _shapes):
            shapes += self._result(found) or [_shape(reading.table()) for reading in part]
        pairs = zip(readings, shapes, strict=True)
        return [Table(schema, reading, count) for reading, (schema, count) in pairs]

    def _rows(self, part: Part, worker: Worker | None, page: Future[Any] | None) -> Iterator[Row]:
        count = 0
        while found := self._result(page):
            blobs, cursor = found
            page = self._start(worker, _next_page, cursor) if cursor else None
            for batch in map(pickle.loads, blobs):
                count += len(batch)
                yield from batch
            if not cursor:
                return
        yield from islice(chain.from_iterable(reading() for reading in part), count, None)

    def _prefetch(
        self, readings: Sequence[FileView], function: Callable[..., Any]
    ) -> Iterator[tuple[Part, Worker | None, Future[Any] | None]]:
        """Start `function` on a few parts at a time. Each pass gives a part the same worker."""
        workers = [] if loop.is_here() else loop.start(self._connection.open()).result()
        most = max((worker.threads for worker in workers), default=0)
        slots: list[Worker | None] = [w for n in range(most) for w in workers if w.threads > n]
        size = min(_PART_BYTES, sum(each.stamp[0] for each in readings) // (4 * len(slots) or 1))
        turns = zip(_parts(readings, size), cycle(slots or [None]))
        started = ((part, worker, self._start(worker, function, part)) for part, worker in turns)
        ahead = deque(islice(started, min(_MOST_AHEAD, 2 * len(slots) or 1)))
        try:
            while ahead:
                ahead.extend(islice(started, 1))
                yield ahead.popleft()
        finally:
            for _, _, future in ahead:
                if future:
                    future.cancel()

    def _start(self, worker: Worker | None, *call: Any) -> Future[Any] | None:
        return loop.start(self._connection.call(worker, *call)) if worker else None

    def _result(self, future: Future[Any] | None) -> Any:
        """None if this machine has to do the work."""
        try:
            return future.result() if future else None
        except FileNotShared:
            self._connection.note(
                "The workers do not see some of the files under the same path, so this machine "
                "reads those. Put them on a shared file system."
            )
        except TaskLost:
            if not self._connection.is_open:
                raise Error("The run ended while its files were being read.") from None
            self._connection.note("A worker was lost, so this machine reads its files.")
        return None


def _parts(readings: Iterable[FileView], size: int) -> Iterator[Part]:
    part: Part = []
    filled = 0
    for reading in readings:
        if part and filled + reading.stamp[0] > size:
            yield part
            part, filled = [], 0
        part.append(reading)
        filled += reading.stamp[0]
    if part:
        yield part


def _shape(table: Table) -> tuple[Schema, int | None]:
    return table.schema, table.count


# The rest runs on workers.


def _table(state: WorkerState, reading: FileView) -> Table:
    """Kept, so that a file is checked, and a PDF converted, only once."""
    file = reading.file
    key = file.path, file.name, file.options, reading.stamp, reading.view, reading.arguments
    try:
        if file.stamp != reading.stamp:
            raise FileNotShared
    except Refused:
        raise FileNotShared from None
    with _ocr_cache(state, reading).in_use():
        table: Table = state.objects.get(key) or state.objects.setdefault(key, reading.table())
    return table


def _ocr_cache(state: WorkerState, reading: FileView) -> OcrCache:
    """Each task brings a new copy. The first serves them all, as it may hold texts in memory."""
    cache: OcrCache = state.objects.setdefault(OcrCache, reading.ocr_cache)
    return cache


def _shapes(state: WorkerState, part: Part) -> list[tuple[Schema, int | None]]:
    return [_shape(_table(state, reading)) for reading in part]


def _scanned(state: WorkerState, part: Part) -> list[dict[int, str]]:
    _shapes(state, part)
    with _ocr_cache(state, part[0]).in_use():
        return [ocr.kept(reading.file) for reading in part]


def _first_page(state: WorkerState, part: Part) -> tuple[list[bytes], str | None]:
    cursor = uuid.uuid4().hex
    rows = chain.from_iterable(reading.read(_table(state, reading)) for reading in part)
    state.objects[cursor] = batches(rows)
    return _next_page(state, cursor)


def _next_page(state: WorkerState, cursor: str) -> tuple[list[bytes], str | None]:
    """Pickled batches, which take far less of the driver's memory than rows while they wait."""
    unread, blobs, size = state.objects.pop(cursor), [], 0
    for batch in unread:
        blobs.append(pickle.dumps(batch, pickle.HIGHEST_PROTOCOL))
        if (size := size + len(blobs[-1])) >= PAGE_BYTES:
            state.objects[cursor] = unread
            return blobs, cursor
    return blobs, None
