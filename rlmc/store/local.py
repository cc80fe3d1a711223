"""A store in a folder: the text in SQLite, and two indexes that follow it."""

import json
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.rows import Row, Schema
from rlmc.notices import add_notes, notice
from rlmc.sources.paths import STORE_FILE
from rlmc.store import ranking
from rlmc.store.backend import Backend, Progress, Totals, hit_row, schema_of, silent
from rlmc.store.database import Database, Locked, SharedConnection
from rlmc.store.embedder import Unavailable, embedder
from rlmc.store.entries import Entry, Id, Passage
from rlmc.store.keyword_folder import KeywordFolder
from rlmc.store.vectors import VectorTable
from rlmc.store.writer import LocalWriter

EMBEDDED_UP_TO = 5_000_000
"""Characters. A larger store is embedded only when that is asked for."""
_ENTRY = "d.id, d.fields, d.file, d.label"
_DEEPEST = 100_000  # passages looked through for more documents
_BLOCK = 256  # passages read at once


class LocalBackend(Backend):
    def __init__(self, folder: Path, embeddings: object, conversation: bool = False) -> None:
        if embeddings is not None and not isinstance(embeddings, bool):
            raise Refused("For a store in a folder, embeddings is True, False or None.")
        self.name = str(folder)
        self.database = Database(folder.absolute(), "conversation" if conversation else "corpus")
        self.is_conversation = self.database.fact("kind") == "conversation"
        self._keywords = KeywordFolder(self.database)
        self._vectors = VectorTable(self.database)
        self._embeddings = embeddings
        self._model_missing = ""
        self._said: set[str] = set()
        self._searching = threading.RLock()

    def totals(self) -> Totals:
        return Totals(self.database.fact("documents"), self.database.fact("characters"))

    def columns(self) -> Schema:
        return schema_of(self.database.all("SELECT * FROM columns ORDER BY rowid"))

    def stamps(self) -> dict[str, str]:
        return dict(self.database.all("SELECT * FROM files"))

    @contextmanager
    def writing(self) -> Iterator[LocalWriter]:
        with self.database.transaction() as connection:
            if self._embeddings is not None:
                connection.execute(
                    "UPDATE facts SET value = ? WHERE name = 'embeddings'", (self._embeddings,)
                )
            yield LocalWriter(connection)

    def refresh(self, progress: Progress = silent, rebuild: bool = False) -> None:
        try:
            with self.database.locked(), self._searching:
                self._keywords.catch_up(progress, rebuild)
                if rebuild:
                    self._vectors.clear()
                if self._embeds():
                    self._vectors.catch_up(progress)
        except Locked:
            if rebuild:
                raise
            # The text is stored, so a caller who was refused and tried again would store it twice.
            self._say(f"{self.name} has another writer, so a later search will index the new text.")

    def entries(self) -> Iterator[Entry]:
        with self.database.snapshot() as snapshot:
            snapshot.all("BEGIN")
            for number, *head in snapshot.stream(f"SELECT n, {_ENTRY} FROM documents d ORDER BY n"):
                yield _entry(head, _blocks(snapshot, number))

    def entry(self, id: Id) -> Entry | None:
        found = self._entries_where("d.id = ?", id)
        return found[0] if found else None

    def number_of(self, entry: Entry) -> int:
        """Entries are numbered from 1 as they are added."""
        return int(self.database.one("SELECT n FROM documents WHERE id = ?", entry.id))

    def numbered(self, first: int, last: int) -> list[Entry]:
        return self._entries_where("d.n BETWEEN ? AND ?", max(first, 0), min(last, 2**62))

    def _entries_where(self, condition: str, *values: Any) -> list[Entry]:
        found = self.database.all(
            f"SELECT d.n, {_ENTRY} FROM documents d WHERE {condition} ORDER BY d.n", *values
        )
        return [_entry(head, _blocks(self.database, number)) for number, *head in found]

    def placed_hits(self, query: str, k: int, one_per_id: bool) -> list[Row]:
        k = min(k, self.database.fact("documents")) if one_per_id else k
        if not query.strip() or not k:
            return []
        self.catch_up()
        with self._searching:
            embeds = self._embeds()
            depth = max(2 * k, ranking.DEPTH if embeds or self.is_conversation else 0)
            while True:
                keywords = self._keywords.scores(query, depth)
                cosines = self._vectors.scores(query, depth) if embeds else {}
                scores = ranking.fused(keywords, cosines)
                scores = ranking.with_neighbours(scores) if self.is_conversation else scores
                found = self._look_up(ranking.best_first(scores), k, one_per_id)
                exhausted = max(len(keywords), len(cosines)) < depth
                if len(found) == k or exhausted or depth >= _DEEPEST:
                    return found
                depth *= 8  # a few long documents held all the best passages

    def close(self) -> None:
        self.database.close()

    def destroy(self) -> None:
        """Remove the store's own files, and its folder if that leaves it empty."""
        folder = self.database.folder
        with self.database.locked():
            self.close()
            shutil.rmtree(folder / "keywords", ignore_errors=True)
            for path in sorted(folder.glob(f"{STORE_FILE}*"), reverse=True):
                path.unlink()
        (folder / "lock").unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()

    def _look_up(self, ranked: list[tuple[int, float]], k: int, one_per_id: bool) -> list[Row]:
        found: dict[object, Row] = {}
        for number, score in ranked:
            # There is no row for a neighbour past the end, or for a passage just removed.
            for text, line, offset, *head in self.database.all(
                f"SELECT p.text, p.line, p.offset, {_ENTRY} "
                "FROM passages p JOIN documents d ON d.n = p.document WHERE p.n = ?",
                number,
            ):
                row = hit_row(_entry(head, ()), Passage(text, line, offset), score)
                found.setdefault(row["id"] if one_per_id else number, row)
            if len(found) == k:
                break
        return list(found.values())

    def catch_up(self) -> None:
        """A search finishes what an append, or a killed indexer, left undone."""
        with self._searching:
            if self._keywords.is_current() and (not self._embeds() or self._vectors.is_current()):
                return
        try:
            with self.database.locked(timeout=1.0), self._searching:
                self._keywords.catch_up(self._announce, rebuild=False)
                if self._embeds() and self._vectors.backlog() > EMBEDDED_UP_TO:
                    self._say(f"Part of {self.name} is not embedded yet. `rlmc index` finishes it.")
                elif self._embeds():
                    self._vectors.catch_up(self._announce)
        except Locked:
            self._say(f"{self.name} is still being written to, so its newest text may be missed.")

    def _announce(self, stage: str, done: int, total: int) -> None:
        if total > (1000 if stage == "embeddings" else 100_000):
            self._say(f"Bringing the {stage} of {self.name} up to date: {total:,} passages.")

    def _embeds(self) -> bool:
        chosen = self.database.fact("embeddings") if self._embeddings is None else self._embeddings
        size = self.database.fact("characters")
        if chosen is None and size > EMBEDDED_UP_TO:
            self._say(
                f"{self.name} is searched by keyword only: it holds over "
                f"{EMBEDDED_UP_TO // 10**6} MB, and a CPU core embeds about 2 MB a minute. "
                "To add embeddings, pass --embeddings to `rlmc index`, or embeddings=True."
            )
            return False
        if chosen == 0 or not size:
            return False
        try:
            if not self._model_missing:
                embedder()
        except Unavailable as error:
            if self._embeddings:
                raise
            self._model_missing = f"{self.name} is searched by keyword only. {error}"
        if self._model_missing:
            self._say(self._model_missing)
        return not self._model_missing

    def _say(self, message: str) -> None:
        """Log it once, and note it in every run that it holds for."""
        (add_notes if message in self._said else notice)(message)
        self._said.add(message)


def _blocks(reader: SharedConnection, document: int) -> Iterator[str]:
    """One document's text, read only as far as it is wanted."""
    after = 0
    while True:
        rows = reader.all(
            "SELECT n, CAST(text AS BLOB) FROM passages WHERE document = ? AND n > ? "
            "ORDER BY n LIMIT ?",
            document,
            after,
            _BLOCK,
        )
        yield b"".join([text for _, text in rows]).decode("utf-8", "surrogatepass")
        if len(rows) < _BLOCK:
            return
        after = rows[-1][0]


def _entry(head: Sequence[Any], blocks: Iterable[str]) -> Entry:
    id, fields, file, label = head
    return Entry(id, blocks, json.loads(fields), file, label)
