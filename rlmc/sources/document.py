"""A text of any length, as a stream of blocks."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rlmc.sources import limits

BLOCK = 1 << 16
LINE_END = re.compile(r"\r\n?|\n")


class Document(NamedTuple):
    file: str | None
    blocks: Iterable[str]
    """The text, cut anywhere but inside a CRLF. It may be readable only once."""
    line: int = 1
    offset: int = 0
    pages: Sequence[int] = ()
    """The offset at which each page or slide starts, if it has any."""

    @property
    def name(self) -> str:
        return self.file or "The input"


def blocks_of(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + BLOCK + text.startswith("\r\n", start + BLOCK - 1)
        yield text[start:end]
        start = end


def in_sequence(texts: Iterable[str], file: str | None = None) -> Iterator[Document]:
    """Documents that are numbered as if joined by line breaks."""
    line, offset = 1, 0
    for text in texts:
        yield Document(file, (text,) if len(text) < BLOCK else blocks_of(text), line, offset)
        line += line_ends(text) + (not text.endswith("\r"))
        offset += len(text) + 1


def line_ends(text: str) -> int:
    feeds = text.count("\n")
    return feeds + text.count("\r") - text.count("\r\n") if "\r" in text else feeds


def line_batches(document: Document) -> Iterator[list[str]]:
    """Whole lines with their endings, many at a time, which is what makes reading quick."""
    unfinished: list[str] = []
    waiting, number = 0, document.line
    for block in document.blocks:
        if "\n" in block or "\r" in block:
            lines = io.StringIO(block, newline="").readlines()
            block = "" if lines[-1].endswith(("\n", "\r")) else lines.pop()
            if waiting + len(lines[0]) > limits.MAX_ROW:
                raise limits.too_long(f"{document.name}, line {number}")
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished, waiting, number = [], 0, number + len(lines)
            yield lines
        unfinished.append(block)
        waiting += len(block)
        if waiting > limits.MAX_ROW:
            raise limits.too_long(f"{document.name}, line {number}")
    if waiting:
        yield ["".join(unfinished)]


def whole(document: Document) -> str:
    blocks, size = [], 0
    for block in document.blocks:
        blocks.append(block)
        size += len(block)
        if size > limits.MAX_ROW:
            raise limits.too_long(document.name)
    return "".join(blocks)
