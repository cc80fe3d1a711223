"""Find the files that a path, a folder, a glob or `-` stands for."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.sources.confinement import expand, is_allowed
from rlmc.sources.encoding import valid
from rlmc.sources.file import File
from rlmc.sources.formats import BINARY, check_format, identify
from rlmc.sources.options import ReadOptions, option
from rlmc.sources.registry import PICTURE
from rlmc.sources.skipping import skipped
from rlmc.sources.tempfiles import TempFile

STDIN = "-"
STORE_FILE = "rlmc-store.sqlite"


def find(word: str, options: ReadOptions) -> list[File]:
    check_format(options.format)
    if word == STDIN:
        if sys.stdin is None:
            raise Refused("Standard input is closed. Pipe something in, or name a file.")
        return [_named(TempFile.of_bytes(sys.stdin.buffer, "standard input"), "<stdin>", options)]
    if not word:
        raise Refused("The input's path is empty.")
    if not os.path.lexists(word):
        word = os.path.expanduser(word)
    if os.path.isdir(word):
        return _gather(word, [Path(word)], options)
    if os.path.isfile(word):
        return [_named(Path(word), word, options)]
    if os.path.exists(word):  # a pipe, such as a shell's <(...)
        return [_named(_copy_of_pipe(word), word, options)]
    if matches := expand(word) if "\0" not in word else []:
        return _gather(word, matches, options)
    raise Refused(_missing(word))


def _named(path: Path | TempFile, name: str, options: ReadOptions) -> File:
    file = File(path, valid(name), options)
    if not options.format and identify(file) == BINARY:
        raise Refused(
            f"{file.name} is a binary file in no format that rlmc reads. Save it as text, "
            f"or, if it is text, pass {option('format', 'text')}."
        )
    return file


def _copy_of_pipe(word: str) -> TempFile:
    try:
        with open(word, "rb") as stream:
            return TempFile.of_bytes(stream, word)
    except OSError as error:
        raise Refused(f"Cannot read {word}: {error.strerror}.") from None


def _gather(word: str, roots: list[Path], options: ReadOptions) -> list[File]:
    hidden: list[str] = []
    walked: set[Path] = set()
    paths = sorted({path for root in sorted(roots) for path in _walk(root, hidden, walked)})
    files, binary, dead = [], [], []
    for path in paths:
        name = valid(str(path))
        if not path.is_file():
            dead.append(name)
        # An option must not make text of a picture, so each file is judged without them.
        elif (format := identify(File(path, name, ReadOptions(), found=True))) == BINARY:
            binary.append(name)
        else:
            files.append(file := File(path, name, options, found=True))
            if format == PICTURE:
                file.format = PICTURE
    skipped(word, "hidden item", hidden)
    skipped(word, "binary file", binary)
    skipped(word, "dead link or device", dead)
    return files


def _walk(path: Path, hidden: list[str], walked: set[Path]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    if path.resolve() in walked:  # a link that leads back, or a folder that a glob found twice
        return
    walked.add(path.resolve())
    try:
        children = sorted(path.iterdir())
    except OSError as error:
        raise Refused(f"Cannot read the folder {path}: {error.strerror}.") from None
    for child in children:
        if child.name.startswith((".", "~$")):  # ~$ marks the lock of an open workbook
            hidden.append(valid(str(child)))
        elif not is_allowed(child):
            notice(f"Skipped {valid(str(child))}, which is a link that leads out of the folders.")
        elif os.path.exists(child / STORE_FILE):
            notice(f"Skipped {valid(str(child))}, which is a store.")
        else:
            yield from _walk(child, hidden, walked)


def _missing(word: str) -> str:
    if "://" in word:
        return f"{word} is an address, and rlmc reads files. Download it first."
    if "\n" in word or len(word) > 1000:
        return f"There is no file {word[:40]!r}... To run on a text, pass the string itself."
    if any(mark in word for mark in "*?["):
        return f"No file matches {word}."
    import difflib

    folder, name = os.path.split(word)
    try:
        nearest = difflib.get_close_matches(name, os.listdir(folder or "."), n=1, cutoff=0.75)
    except (OSError, ValueError):
        nearest = []
    hint = f" Did you mean {os.path.join(folder, nearest[0])}?" if nearest else ""
    return f"There is no file or folder {word}.{hint}"
