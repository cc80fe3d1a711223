"""The folders that the server was started with. It reads and writes nothing outside them."""

import glob
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from rlmc.errors import Refused, unknown
from rlmc.inputs import load
from rlmc.sources.confinement import confined_to
from rlmc.sources.files import Files
from rlmc.sources.source import Source
from rlmc.sources.sql import file_dialect
from rlmc.store.addresses import is_store

# A list of its own, so that a new option of `load` cannot open a way out of the folders.
_READING = ("format", "encoding", "delimiter", "quote", "header", "decimal", "sheet", "key")
_OPTIONS = (*_READING, "table")


class Folders:
    def __init__(self, paths: Iterable[str]) -> None:
        self.roots = [Path(os.path.realpath(os.path.expanduser(path))) for path in paths]
        self._places: WeakKeyDictionary[Source, Path] = WeakKeyDictionary()
        for root in self.roots:
            if not os.path.isdir(root):
                raise Refused(
                    f"There is no folder {root}. Name the folders that the agent may use."
                )

    def __str__(self) -> str:
        return ", ".join(map(str, self.roots))

    def holds(self, path: Path) -> bool:
        """Whether the path is inside, once every link is followed."""
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(root) for root in self.roots)

    def load(self, word: str, options: Mapping[str, Any]) -> Source:
        """A file, a folder, a glob, a store or a table of a SQLite file."""
        for name, value in options.items():
            if name not in _OPTIONS:
                raise Refused(unknown("option", name, _OPTIONS))
            if not isinstance(value, str) and name not in ("header", "sheet"):
                raise Refused(f"The option {name} is text, not {value!r:.50}.")
        path = self._locate(word)
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise Refused(f"{word} is a pipe or a device. Open a file, a folder or a glob.")
        if (dialect := file_dialect(str(path))) not in (None, "sqlite"):
            raise Refused(
                f"{word} is a {dialect} database, whose views can read any file. Export the table "
                "to CSV or Parquet, and open that."
            )
        if is_store(path):
            self._require_inside(path.rglob("*"))
        with confined_to(self.holds):
            source = load(str(path), **options)
        self._places[source] = path
        if isinstance(source, Files):
            if not source.files:
                raise Refused(f"{word} holds no file that can be read. The folders are: {self}")
            for file in source.files if len(self.roots) == 1 else ():
                file.name = file.name.removeprefix(os.path.join(self.roots[0], ""))
        return source

    def stamps(self, inputs: Iterable[Source]) -> list[object]:
        """Changes when an input does. Refuses a file that has become a link that leads out."""
        stamps: list[object] = []
        for source in inputs:
            files = source.files if isinstance(source, Files) else []
            self._require_inside([file.path for file in files] or [self._places[source]])
            stamps.append([file.stamp for file in files] or source.size)
        return stamps

    def new_file(self, word: str) -> Path:
        path = self._locate(word, exists=lambda path: os.path.isdir(path.parent))
        real = Path(os.path.realpath(path))
        inner = [real.relative_to(root) for root in self.roots if real.is_relative_to(root)]
        if all(any(part.startswith(".") for part in each.parts) for each in inner):
            raise Refused(f"Cannot save to {word}: hidden files and folders hold settings.")
        if os.path.lexists(path):
            raise Refused(f"{word} exists, and nothing is overwritten. Choose a new name.")
        if not os.path.isdir(path.parent):
            raise Refused(
                f"Cannot save to {word}: its folder does not exist. Choose one that does."
            )
        return path

    def _locate(self, word: str, exists: Any = None) -> Path:
        """A relative path starts at one of the folders, or else at the working folder."""
        if not word or "\0" in word or len(word) > 4000 or "://" in word:
            raise Refused(f"{word!r:.100} is not a path. The folders are: {self}")
        paths = [base / os.path.expanduser(word) for base in (*self.roots, Path.cwd())]
        # `..` is resolved first, or after a wildcard it could climb out from wherever that led.
        inside = [each for each in map(Path, map(os.path.normpath, paths)) if self.holds(each)]
        if not inside:
            raise self._outside(word)
        return next(filter(exists or _has_matches, inside), inside[0])

    def _require_inside(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if not self.holds(path):
                raise self._outside(str(path))

    def _outside(self, word: str) -> Refused:
        return Refused(
            f"{word} is outside this server's folders, or is a link that leads out. Use a path in: "
            f"{self}. Only the person who starts the server can add a folder."
        )


def _has_matches(path: Path) -> bool:
    """For a glob, whether the folder before its first wildcard exists."""
    if os.path.lexists(path) or not glob.has_magic(str(path)):
        return os.path.lexists(path)
    return os.path.isdir(next(each for each in path.parents if not glob.has_magic(str(each))))
