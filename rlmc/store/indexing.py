"""Update a store from files: take in new and changed ones, and drop deleted ones."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from rlmc.errors import Refused
from rlmc.ir.values import encode
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.sources.encoding import valid
from rlmc.sources.file import File
from rlmc.sources.files import Files
from rlmc.sources.formats import format_of, having_text, read_documents
from rlmc.sources.options import ReadOptions
from rlmc.sources.paths import STDIN, find
from rlmc.sources.source import Table
from rlmc.store.addresses import is_store
from rlmc.store.backend import Backend, EntryWriter, IndexedFile, Progress
from rlmc.store.entries import PAGES, Entry, Id, entry_of


@dataclass
class Indexed:
    """How many files were added, changed, left as they were, and removed."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0
    removed: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """The reason, by file. What the store already had of such a file is kept."""


def take_files(
    backend: Backend, words: list[str], options: ReadOptions, text_column: str, progress: Progress
) -> Indexed:
    result = Indexed()
    with backend.writing() as writer:
        stamps = backend.stamps()
        gone = {path for word in words for path in _deleted(word, stamps)}
        files = _listed(words, options, stamps)
        for path in gone:
            writer.forget(path)
        result.removed = len(gone)
        indexer = _Indexer(writer, stamps, text_column, result)
        for done, (path, file) in enumerate(files.items()):
            progress("files", done, len(files))
            indexer.take(path, file)
        progress("files", len(files), len(files))
    return result


def _listed(words: list[str], options: ReadOptions, stamps: dict[str, str]) -> dict[str, File]:
    """The files by absolute path. Piped input has none, so a digest of it stands in."""
    files: dict[str, File] = {}
    for word in words:
        if is_store(Path(word)):
            raise Refused(f"{word} is a store. Name the store first, and then the files to index.")
        try:
            found = having_text(find(word, options))
        except Refused:
            if os.path.exists(word) or not _deleted(word, stamps):
                raise
            continue  # all that it named has been deleted
        for file in found:
            piped = word == STDIN or _is_pipe(word)
            path = f"piped:{file.digest()}" if piped else valid(_located(str(file.path)))
            files.setdefault(path, file)
    return files


def _is_pipe(word: str) -> bool:
    return os.path.exists(word) and not (os.path.isdir(word) or os.path.isfile(word))


def _located(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _deleted(word: str, stamps: dict[str, str]) -> list[str]:
    """The indexed files that `word` would name if they still existed."""
    root = _located(word)
    if os.path.isfile(root):  # a shell may have named thousands
        return []
    # `glob.translate` needs Python 3.13, and in `fnmatch` a * crosses folders.
    parts = re.split(r"(\*\*/|\*|\?|\[[^]]+\])", Path(root).as_posix())
    wild = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
    glob = "".join(wild.get(p, "[^/]") if n % 2 else re.escape(p) for n, p in enumerate(parts))
    literal = re.escape(Path(root).as_posix().rstrip("/"))
    either = literal if os.path.lexists(root) else f"{literal}|{glob}"
    named = re.compile(f"(?s)(?:{either})(?:/.*)?")
    return [
        path for path in stamps if named.fullmatch(path.replace(os.sep, "/")) and _is_gone(path)
    ]


def _is_gone(path: str) -> bool:
    """A file that cannot be reached, or whose name is not valid text, may still be there."""
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return "\ufffd" not in path and not path.startswith("piped:")
    except OSError:
        pass
    return False


@dataclass
class _Indexer:
    writer: EntryWriter
    stamps: dict[str, str]
    text_column: str
    result: Indexed

    def take(self, path: str, file: File) -> None:
        try:
            self._take(path, file)
        except Refused as refusal:
            self.result.failed[file.name] = str(refusal)
            notice(f"Not indexed: {refusal}")

    def _take(self, path: str, file: File) -> None:
        """A stamp has two digests: of the file's size and times, and of its content."""
        # Stored stamps depend on this text, so any change to it has every file read again.
        *options, has_ocr = vars(file.options).values()
        settings = ascii((*options, self.text_column))
        if has_ocr and format_of(file).parts == "pages":
            settings += " with OCR"
        if format_of(file).parts in ("pages", "messages"):
            settings += " in parts"  # so that what an earlier rlmc took in whole is read again
        status = _status_digest(file, settings)
        old_status, _, old_digest = self.stamps.get(path, "").partition(" ")
        if status == old_status:
            self.result.unchanged += 1
            return
        digest = file.digest(settings)
        origin = IndexedFile(path, f"{status} {digest}")
        if digest == old_digest:
            self.writer.stamp(origin)
            self.result.unchanged += 1
            return
        with self.writer.replacing(origin):
            self._put(file, origin)
        self.result.changed += bool(old_status)
        self.result.added += not old_status

    def _put(self, file: File, origin: IndexedFile) -> None:
        table = self._table(file)
        if table is None:
            is_numbered = format_of(file).parts == "messages" and file.format != "eml"
            for number, document in enumerate(read_documents(file), 1):
                part = f"#{number}" if is_numbered else ""
                name = file.name if self._is_free(file.name + part, origin) else origin.path
                fields = {PAGES: list(document.pages)} if document.pages else {}
                self.writer.put(Entry(name + part, document.blocks, fields, file.name), origin)
            return
        renamed = 0
        for number, entry in enumerate(self._rows(file, table), 1):
            if entry.id is None or not self._is_free(entry.id, origin):
                kept = {} if entry.id is None else {"given_id": entry.id}
                renamed += bool(kept)
                short = f"{file.name}#{number}"
                id = short if self._is_free(short, origin) else f"{origin.path}#{number}"
                entry = replace(entry, id=id, fields=entry.fields | kept)
            self.writer.put(entry, origin)
        if renamed:
            notice(
                f"The ids of {counted(renamed, 'row')} in {file.name} were taken. Each is stored "
                f"as {file.name}#ROW, with its own id in the field given_id."
            )

    def _is_free(self, id: Id, origin: IndexedFile) -> bool:
        """A file that has moved takes its ids with it."""
        holder = self.writer.holder(id)
        if holder and Path(holder).name == Path(origin.path).name and _is_gone(holder):
            self.writer.forget(holder)
            self.result.removed += 1
            return True
        return holder is None

    def _table(self, file: File) -> Table | None:
        """A table with a text column is a document per row. Any other file is one document."""
        if not format_of(file).is_table:
            return None
        try:
            table = Files([file]).rows()
        except Refused as refusal:
            notice(f"{file.name} is indexed as one text, not as rows. {refusal}")
            return None
        if self.text_column not in table.schema and table.count and file.format != "json":
            notice(
                f"{file.name} has no column {self.text_column!r}, so it is indexed as one text. "
                f"For a document a row, give --text-column one of: {', '.join(table.schema)}."
            )
        return table if self.text_column in table.schema else None

    def _rows(self, file: File, table: Table) -> Iterator[Entry]:
        for number, row in enumerate(table.read(), 1):
            fields = dict(row)
            text = fields.pop(self.text_column)
            if "text" in fields:
                fields["given_text"] = fields.pop("text")
            fields["text"] = text if text is None or isinstance(text, str) else encode(text)
            if isinstance(fields.get("id"), float | list | dict):
                fields["id"] = encode(fields["id"])
            fields["id"] = None if fields.get("id") == "" else fields.get("id")
            yield replace(entry_of(fields, f"Row {number} of {file.name}"), file=file.name)


def _status_digest(file: File, settings: str) -> str:
    """Unlike the time of modification, the time of the last change cannot be set back."""
    try:
        facts = file.stamp, file.path.stat().st_ctime_ns, settings
    except OSError as error:  # it has gone since it was listed
        raise Refused(f"Cannot read {file.name}: {error.strerror}.") from None
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
