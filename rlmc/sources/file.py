"""One file: its bytes and its text."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, BinaryIO, TypeVar, cast
from weakref import WeakKeyDictionary

from rlmc.errors import Refused
from rlmc.notices import Memo
from rlmc.sources.document import BLOCK
from rlmc.sources.encoding import AS_CP1252, encoding_of, valid
from rlmc.sources.options import ReadOptions
from rlmc.sources.tempfiles import TempFile

T = TypeVar("T")

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz)$", re.IGNORECASE)
_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)=["']?([\w-]+)""", re.IGNORECASE)
_MEMOS: WeakKeyDictionary["File", dict[object, Memo[Any]]] = WeakKeyDictionary()


class Unreadable(Refused):
    """A file is damaged, encrypted or too large, which no option mends. A folder skips it."""


class File:
    format = ""
    """Its name, which `formats.format_of` fills in."""

    def __init__(
        self, path: Path | TempFile, name: str, options: ReadOptions, found: bool = False
    ) -> None:
        self._keep = path  # a copy lasts as long as it is referred to
        self.path = path.path if isinstance(path, TempFile) else path.absolute()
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
        return isinstance(self._keep, TempFile)

    @property
    def source(self) -> str | TempFile:
        """Its absolute path, or the copy, which lasts while this value does."""
        return self._keep if isinstance(self._keep, TempFile) else str(self.path)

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
        encoding = self.memo(File._encoding_name)
        with self.open() as raw, io.TextIOWrapper(raw, encoding, AS_CP1252, newline) as stream:
            block = stream.read(BLOCK).lstrip("\ufeff")
            while following := stream.read(BLOCK):
                split = block.endswith("\r") and following.startswith("\n")
                yield clean(block + following[:split])
                block = following[split:]
            yield clean(block).removesuffix("\x1a")  # the end-of-file mark of DOS

    def digest(self, prefix: str = "") -> str:
        """A hash of `prefix` and the content. Stores and caches keep it, so it must not change."""
        start = hashlib.sha256(prefix.encode())
        with self.open() as stream:
            whole = hashlib.file_digest(cast(io.BufferedReader, stream), lambda: start)
        return whole.hexdigest()[:32]

    def memo(self, compute: "Callable[[File], T]") -> T:
        """`compute(self)`, worked out again only if the file has changed."""
        memo: Memo[T] = _MEMOS.setdefault(self, {}).setdefault(compute, Memo())
        return memo.get(self.stamp, lambda: compute(self))

    def _encoding_name(self) -> str:
        return encoding_of(self.name, self._bytes, self.options.encoding, self._declared())

    def _bytes(self) -> Iterator[bytes]:
        with self.open() as stream:
            while block := stream.read(BLOCK):
                yield block

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(8192)

    def _declared(self) -> str | None:
        """The encoding that a web page or an XML file says it has."""
        match = _CHARSET.search(self.head())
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
            raise Unreadable(f"Cannot read {self.name}: {error.strerror or error}.") from None
        except (EOFError, zlib.error, lzma.LZMAError) as error:
            raise Unreadable(f"{self.name} is damaged or cut short: {error}.") from None
