"""A local store's keyword index, kept level with the text in SQLite."""

import json
import logging
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from rlmc.errors import Error
from rlmc.sources.store.database import Database
from rlmc.sources.store.keywords import Keywords, Scores
from rlmc.sources.store.shelf import Progress

_STEP = 100_000  # passages a commit, which is the most that a killed indexer does again
_ANALYSIS = 1  # raise this when texts are split into terms differently


class Mark(NamedTuple):
    """How far an index has got."""

    passages: int = 0
    removals: int = 0


def mark_of(database: Database) -> Mark:
    return Mark(database.highest("passages"), database.highest("removals"))


def searchable(database: Database, after: int, upto: int) -> Iterator[tuple[int, str]]:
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
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.folder / "keywords"
        self._identity = [database.fact("identity"), _ANALYSIS]
        self._index: Keywords | None = None
        self._seen = Mark()

    def level(self) -> bool:
        """Take in what other processes have indexed, and say whether that is everything."""
        wanted = mark_of(self._database)
        if self._seen != wanted:
            self._open()
        return self._seen == wanted

    def scores(self, query: str, depth: int) -> Scores:
        try:
            return self._index.scores(query, depth) if self._index else {}
        except ValueError as error:
            raise self._broken(error) from None

    def catch_up(self, progress: Progress, rebuild: bool) -> None:
        """The caller holds the store's lock."""
        wanted = mark_of(self._database)
        self._open()
        # An index that is ahead of the text belongs to a later copy of the store.
        ahead = self._seen.passages > wanted.passages or self._seen.removals > wanted.removals
        try:
            index = self._start_again() if rebuild or ahead or not self._index else self._index
            start = self._seen.passages
            while self._seen != wanted:
                upto = min(self._seen.passages + _STEP, wanted.passages)
                added = searchable(self._database, self._seen.passages, upto)
                index.change(_shown(added, progress, start, wanted.passages), self._stale())
                self._save(Mark(upto, wanted.removals))
        except ValueError as error:
            raise self._broken(error) from None

    def _stale(self) -> list[tuple[int, int]]:
        """What was removed, and whatever a killed process committed but did not mark."""
        passages, removals = self._seen
        removed = self._database.all(
            "SELECT first, last FROM removals WHERE n > ? AND first <= ? ORDER BY first",
            removals,
            passages,
        )
        spans: list[tuple[int, int]] = []
        for first, last in [*removed, (passages + 1, 2**63)]:
            joins = spans and spans[-1][1] + 1 == first
            spans.append((spans.pop()[0] if joins else first, last))
        return spans

    def _open(self) -> None:
        try:
            saved = json.loads((self._folder / "mark.json").read_bytes())
            if saved["identity"] != self._identity or not (self._folder / "meta.json").exists():
                raise ValueError("it was not made from this text")
            self._index = self._index or Keywords(self._folder)
            self._index.reload()
            self._seen = Mark(*saved["mark"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            if (self._folder / "mark.json").exists():
                logging.getLogger("rlmc").warning(
                    "The keyword index in %s will be rebuilt: %s", self._folder, error
                )
            self._index, self._seen = None, Mark()

    def _start_again(self) -> Keywords:
        (self._folder / "mark.json").unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        self._index = Keywords(self._folder)
        self._save(Mark())
        return self._index

    def _save(self, mark: Mark) -> None:
        draft = self._folder / "mark.draft"
        draft.write_text(json.dumps({"identity": self._identity, "mark": mark}))
        draft.replace(self._folder / "mark.json")
        self._seen = mark

    def _broken(self, error: ValueError) -> Error:
        return Error(
            f"The keyword index in {self._folder} failed: {error}. The text is safe: "
            f"`rlmc index {self._database.folder} --rebuild` makes the index again."
        )


def _shown(
    passages: Iterator[tuple[int, str]], progress: Progress, start: int, end: int
) -> Iterator[tuple[int, str]]:
    for passage in passages:
        yield passage
        if passage[0] % 1000 == 0 or passage[0] == end:
            progress("keywords", passage[0] - start, end - start)
