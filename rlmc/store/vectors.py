"""A local store's embeddings: kept in SQLite, and compared exactly."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rlmc.sources.keywords import Scores
from rlmc.store.backend import Progress
from rlmc.store.database import Database
from rlmc.store.embedder import DIMENSIONS, Vectors, embedder
from rlmc.store.keyword_folder import indexed_texts, position_of

_STEP = 128  # passages a commit
_BLOCK = 20_000  # vectors compared at once
_KEPT = 10  # blocks that stay in memory between searches: 300 MB

Block = tuple[NDArray[np.int64], Vectors]


class VectorTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._blocks: list[Block] = []
        self._removals = 0

    def is_current(self) -> bool:
        last: int = self._database.one("SELECT ifnull(max(n), 0) FROM passages")
        return self._embedded() >= last

    def backlog(self) -> int:
        """The characters still to embed. A great many are undercounted."""
        waiting = "SELECT text FROM passages WHERE n > ? LIMIT 100000"
        sql = f"SELECT total(length(text)) FROM ({waiting})"
        return int(self._database.one(sql, self._embedded()))

    def catch_up(self, progress: Progress) -> None:
        """The caller holds the store's lock."""
        start, end = self._embedded(), position_of(self._database).passages
        for after in range(start, end, _STEP):
            batch = dict(indexed_texts(self._database, after, after + _STEP))
            if batch:
                vectors = embedder().many(list(batch.values())).astype("<f2")
                with self._database.transaction() as connection:
                    rows = zip(batch, map(np.ndarray.tobytes, vectors), strict=True)
                    connection.executemany("INSERT INTO vectors VALUES (?, ?)", rows)
                progress("embeddings", min(after + _STEP, end) - start, end - start)

    def clear(self) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM vectors")
        self._blocks = []

    def scores(self, query: str, depth: int) -> Scores:
        """The cosines of the nearest passages. Blank passages are near to nothing."""
        wanted = embedder().one(query)
        best: Scores = {}
        for numbers, vectors in self._all():
            # Unlike `@`, this starts no BLAS threads, which stall when the cores are busy.
            cosines = np.einsum("ij,j->i", vectors, wanted)
            top = np.argpartition(-cosines, min(depth, len(cosines) - 1))[:depth]
            top = top[cosines[top] != 0]
            best.update(zip(numbers[top].tolist(), cosines[top].tolist(), strict=True))
        return dict(sorted(best.items(), key=lambda item: -item[1])[:depth])

    def _embedded(self) -> int:
        return int(self._database.one("SELECT ifnull(max(passage), 0) FROM vectors"))

    def _all(self) -> Iterator[Block]:
        removals = self._database.highest("removals")
        if removals != self._removals:
            self._blocks, self._removals = [], removals
        yield from self._blocks
        loaded = int(self._blocks[-1][0][-1]) if self._blocks else 0
        while batch := self._database.all(
            "SELECT * FROM vectors WHERE passage > ? ORDER BY 1 LIMIT ?", loaded, _BLOCK
        ):
            numbers, blobs = zip(*batch, strict=True)
            vectors = np.frombuffer(b"".join(blobs), "<f2").reshape(-1, DIMENSIONS)
            block = np.array(numbers, np.int64), vectors.astype(np.float32)
            self._keep(block)
            yield block
            loaded = numbers[-1]

    def _keep(self, block: Block) -> None:
        if len(self._blocks) == _KEPT:
            return
        if self._blocks and len(self._blocks[-1][0]) < _BLOCK:
            numbers, vectors = self._blocks.pop()
            block = np.concatenate([numbers, block[0]]), np.concatenate([vectors, block[1]])
        self._blocks.append(block)
