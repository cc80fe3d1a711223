"""A local store's keyword index, kept up to date with the text in SQLite."""

import ctypes
import json
import platform
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from rlmc.errors import Error
from rlmc.notices import notice
from rlmc.sources.keywords import Keywords, Scores, scores
from rlmc.store.backend import Progress
from rlmc.store.database import Database
from rlmc.temporary import atomic_write

_SHARD = 150_000  # passages
_STEP = 50_000  # passages in one commit; a killed indexer loses no more than this
_M_MXFAST, _M_TRIM_THRESHOLD = 1, -1
_ANALYSIS = 1  # raise this when texts are split into terms differently


class IndexPosition(NamedTuple):
    """The numbers of the last passage and the last removal that an index has taken in."""

    passages: int = 0
    removals: int = 0


def position_of(database: Database) -> IndexPosition:
    return IndexPosition(database.highest("passages"), database.highest("removals"))


def indexed_texts(database: Database, after: int, upto: int) -> Iterator[tuple[int, str]]:
    """The passages in a range of numbers, as the indexes see them."""
    with database.snapshot() as snapshot:
        for number, label, text in snapshot.stream(
            "SELECT p.n, d.label, p.text FROM passages p JOIN documents d ON d.n = p.document "
            "WHERE p.n > ? AND p.n <= ? ORDER BY p.n",
            after,
            upto,
        ):
            yield number, f"{label}: {text}" if label else text


class KeywordFolder:
    """The index is in shards of consecutive passages. Merging its parts takes as much memory as
    they fill on disk, so one index would need ever more of it as the corpus grew."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.folder / "keywords"
        self._identity = [database.fact("identity"), _ANALYSIS, _SHARD]
        self._shards: list[Keywords] = []
        self._seen = IndexPosition()
        self._fault: str | None = None

    def is_current(self) -> bool:
        """Whether all the text is indexed. Loads what other processes have indexed."""
        wanted = position_of(self._database)
        if self._seen != wanted:
            self._open()
        return self._seen == wanted

    def scores(self, query: str, depth: int) -> Scores:
        try:
            return scores(self._shards, query, depth)
        except ValueError as error:
            raise self._broken(error) from None

    def catch_up(self, progress: Progress, rebuild: bool) -> None:
        """The caller holds the store's lock."""
        wanted = position_of(self._database)
        self._open()
        # An index that is ahead of the text belongs to a later copy of the store.
        ahead = self._seen.passages > wanted.passages or self._seen.removals > wanted.removals
        if rebuild or ahead or not self._shards:
            self._start_again()
        start = self._seen.passages
        try:
            self._remove(wanted.removals)
            while (after := self._seen.passages) < wanted.passages:
                if wanted.passages - start > _STEP:
                    _return_memory()
                upto = min(after - after % _STEP + _STEP, wanted.passages)
                added = indexed_texts(self._database, after, upto)
                # A killed process may have committed these without marking them.
                unmarked = [(after + 1, 2**63)]
                shard = self._shard(after // _SHARD)
                shard.change(_with_progress(added, progress, start, wanted.passages), unmarked)
                self._save(IndexPosition(upto, wanted.removals))
        except ValueError as error:
            raise self._broken(error) from None

    def _remove(self, upto: int) -> None:
        if upto == self._seen.removals:
            return
        spans: list[tuple[int, int]] = []
        for first, last in self._database.all(
            "SELECT first, last FROM removals WHERE n > ? ORDER BY first", self._seen.removals
        ):
            joins = spans and spans[-1][1] + 1 == first
            spans.append((spans.pop()[0] if joins else first, last))
        for at, shard in enumerate(self._shards):
            if own := [s for s in spans if s[1] > at * _SHARD and s[0] <= (at + 1) * _SHARD]:
                shard.change((), own)
        self._save(self._seen._replace(removals=upto))

    def _shard(self, at: int) -> Keywords:
        if at == len(self._shards):
            (self._folder / str(at)).mkdir(exist_ok=True)
            self._shards.append(Keywords(self._folder / str(at)))
        return self._shards[at]

    def _open(self) -> None:
        self._shards, self._seen, self._fault = [], IndexPosition(), None
        try:
            saved = json.loads((self._folder / "mark.json").read_bytes())
            if saved["identity"] != self._identity:
                raise ValueError("it was made from other text, or by another version")
            mark = IndexPosition(*saved["mark"])
            folders = [self._folder / str(n // _SHARD) for n in range(0, mark.passages, _SHARD)]
            if not all((folder / "meta.json").exists() for folder in folders):
                raise ValueError("part of it is missing")
            self._shards, self._seen = [Keywords(folder) for folder in folders], mark
        except (OSError, ValueError, KeyError, TypeError) as error:
            self._fault = str(error) if (self._folder / "mark.json").exists() else None

    def _start_again(self) -> None:
        if self._fault:
            notice(f"The keyword index in {self._folder} is being rebuilt: {self._fault}")
        (self._folder / "mark.json").unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        self._shards = []
        self._save(IndexPosition())

    def _save(self, mark: IndexPosition) -> None:
        with atomic_write(self._folder / "mark.json", durable=False) as file:
            file.write(json.dumps({"identity": self._identity, "mark": mark}).encode())
        self._seen = mark

    def _broken(self, error: ValueError) -> Error:
        return Error(
            f"The keyword index in {self._folder} failed: {error}. The text is safe: "
            f"`rlmc index {self._database.folder} --rebuild` makes the index again."
        )


def _return_memory() -> None:
    """Each commit runs on new threads, and glibc keeps 60 MB for each, which comes to a gigabyte.
    The settings that stop it hold for the whole process, so only a large job asks for them."""
    if platform.libc_ver()[0] == "glibc":
        allocator = ctypes.CDLL(None)
        allocator.mallopt(_M_MXFAST, 0)
        allocator.mallopt(_M_TRIM_THRESHOLD, 2 << 20)
        allocator.malloc_trim(0)


def _with_progress(
    passages: Iterator[tuple[int, str]], progress: Progress, start: int, end: int
) -> Iterator[tuple[int, str]]:
    for passage in passages:
        yield passage
        if passage[0] % 1000 == 0 or passage[0] == end:
            progress("keywords", passage[0] - start, end - start)
