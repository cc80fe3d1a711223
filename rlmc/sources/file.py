"""One file: its format, its bytes and its text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, BinaryIO, TypeVar
from weakref import WeakKeyDictionary

from rlmc.errors import Refused
from rlmc.notices import Memo
from rlmc.sources.document import BLOCK
from rlmc.sources.encoding import Encoding, detect, is_binary, valid
from rlmc.sources.options import Options
from rlmc.sources.spool import Spool

T = TypeVar("T")

BINARY = "binary"
TABLES = ("csv", "json", "jsonl", "parquet", "xlsx")

_SUFFIXES = {
    "csv": ".csv .tsv .tab .psv",
    "json": ".json",
    "jsonl": ".jsonl .ndjson",
    "parquet": ".parquet .pq",
    "xlsx": ".xlsx .xlsm .xlsb .xls .ods",
    "markdown": ".md .markdown",
    "html": ".html .htm .xhtml",
    "pdf": ".pdf",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz)$", re.IGNORECASE)
_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_SIGNATURES = {
    "pdf": rb"%PDF-\d",
    "parquet": rb"PAR1\x15",
    "xlsx": rb"(?s)PK\x03\x04.*xl/(workbook|worksheets|_rels|theme|styles)",
}
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)
_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)=["']?([\w-]+)""", re.IGNORECASE)
_MEMOS: WeakKeyDictionary["File", dict[object, Memo[Any]]] = WeakKeyDictionary()


class File:
    def __init__(
        self, path: Path | Spool, name: str, options: Options, found: bool = False
    ) -> None:
        self._keep = path  # a spool lasts as long as it is referred to
        self.path = path.path if isinstance(path, Spool) else path.absolute()
        self.name, self.options = name, options
        self.found = found
        """Whether a folder or a glob gave this file, and not the user by name."""
        self.suffix = PurePath(_COMPRESSED.sub("", name)).suffix.lower()

    @property
    def stamp(self) -> tuple[int, int]:
        """The size and the time of the last change."""
        with self._reading():
            status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    @property
    def is_temporary(self) -> bool:
        """Whether this is a private copy of a stream, such as standard input."""
        return isinstance(self._keep, Spool)

    @property
    def is_table(self) -> bool:
        return self.format in TABLES

    @cached_property
    def format(self) -> str:
        if self.options.format:
            return self.options.format
        head = self._head()
        for name, signature in _SIGNATURES.items():
            if re.match(signature, head):
                return name
        by_name = _FORMATS.get(self.suffix, "text")
        binary = is_binary(head)
        if by_name == "xlsx" and not binary:  # many systems export text under this name
            return "html" if b"<table" in head.lower() else "csv"
        if by_name in ("xlsx", "parquet", "pdf"):
            return by_name if head else "text"
        if binary and not self.options.encoding:
            return BINARY
        return "html" if not self.suffix and _HTML.match(head) else by_name

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The bytes, decompressed."""
        with self._reading(), self.path.open("rb") as raw:
            start = raw.peek(10)
            for signature, opener in _OPENERS.items():
                if re.match(signature, start):
                    with opener(raw) as inner:
                        yield inner
                    return
            yield raw

    def blocks(self, newline: str | None = None) -> Iterator[str]:
        """The text, with no byte order mark. `newline` is as for `open`."""
        clean = valid if self.options.encoding else str  # a few codecs let lone surrogates through
        with self._text(newline) as stream:
            block = stream.read(BLOCK).lstrip("\ufeff")
            while following := stream.read(BLOCK):
                split = block.endswith("\r") and following.startswith("\n")
                yield clean(block + following[:split])
                block = following[split:]
            yield clean(block).removesuffix("\x1a")  # the end-of-file mark of DOS

    def memo(self, compute: "Callable[[File], T]") -> T:
        """`compute(self)`, worked out again only if the file has changed."""
        memo: Memo[T] = _MEMOS.setdefault(self, {}).setdefault(compute, Memo())
        return memo.get(self.stamp, lambda: compute(self))

    def _detect(self) -> Encoding:
        return detect(self.name, self._bytes, self.options.encoding, self._declared())

    def _bytes(self) -> Iterator[bytes]:
        with self.open() as stream:
            while block := stream.read(BLOCK):
                yield block

    def _head(self) -> bytes:
        with self.open() as stream:
            return stream.read(8192)

    @contextmanager
    def _text(self, newline: str | None) -> Iterator[io.TextIOWrapper]:
        encoding = self.memo(File._detect)
        with (
            self.open() as stream,
            io.TextIOWrapper(stream, encoding.name, encoding.errors, newline) as text,
        ):
            yield text

    def _declared(self) -> str | None:
        """The encoding that a web page or an XML file says it has."""
        match = _CHARSET.search(self._head())
        try:
            name = codecs.lookup(match[1].decode()).name if match else None
            b"a".decode(name or "ascii", "ignore")  # some codecs are not for text
        except (LookupError, UnicodeError):
            return None
        return "cp1252" if name == "iso8859-1" else name  # as browsers do

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Refused(f"Cannot read {self.name}: {error.strerror or error}.") from None
        except (EOFError, zlib.error, lzma.LZMAError) as error:
            raise Refused(f"{self.name} is damaged or cut short: {error}.") from None
        except UnicodeDecodeError:
            raise Refused(f"{self.name} changed while it was being read. Run again.") from None
