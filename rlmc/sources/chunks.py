"""Cut text into pieces that fit a number of tokens, at the best boundary in reach."""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from rlmc.ir.rows import Row
from rlmc.sources.document import Document, line_ends
from rlmc.sources.headings import sections
from rlmc.sources.sentences import sentence_marks
from rlmc.tokens import count_tokens

MIN_TOKENS = 4  # one character can take as many
_WIDEST = 16  # characters a token: the most that a chunk is allowed, which bounds the buffer
_PEEK = 64  # what follows a boundary tells whether it is one

_STOP = r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\bMrs)(?<!\be\.g)(?<!\bi\.e)"
_CLOSE = r"[\"'”’»)\]_*」』）]*+"
_PARAGRAPH = re.compile(r"(?=(?>\r\n|\r|\n)[ \t]*+[\r\n])|(?=\f)")
_LINE = re.compile(r"(?=[\r\n])")
_WORD = re.compile(r"(?<=\S)(?=\s)")
_WRAPPED = re.compile(r"[\r\n][a-z]")


@functools.cache
def _sentence_ends() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The end of any sentence, and the end of one that also ends its line."""
    marks, before_space = sentence_marks(), ".!?…．﹒"
    return (
        re.compile(rf"{_STOP}[{before_space}]{_CLOSE}(?=\s++[^a-z])|[{marks}]{_CLOSE}"),
        re.compile(rf"{_STOP}[{before_space}{marks}]{_CLOSE}(?=[ \t]*+[\r\n])"),
    )


def chunk_rows(document: Document, tokens: int, overlap: int, at: str | None) -> Iterator[Row]:
    """Only white space between chunks is left out."""
    if at is None:
        yield from _chunks(_Cursor(document), tokens, overlap)
        return
    for section, pieces in groupby(sections(document.blocks, at), itemgetter(0)):
        cursor = _Cursor(document._replace(blocks=map(itemgetter(1), pieces)))
        for row in _chunks(cursor, tokens, overlap):
            yield {**row, "heading": section.heading}
        document = document._replace(line=cursor.line, offset=cursor.offset)


class _Cursor:
    """A place in a document, and the text just ahead of it."""

    def __init__(self, document: Document) -> None:
        self.file, blocks, self.line, self.offset, _ = document
        self._blocks, self._text, self._at = iter(blocks), "", 0
        self._after_return = False

    def peek(self, size: int) -> str:
        while len(self._text) - self._at < size and (block := next(self._blocks, None)) is not None:
            self._text, self._at = self._text[self._at :] + block, 0
        return self._text[self._at : self._at + size]

    def skip(self, size: int) -> None:
        if passed := self.peek(size):
            self.line += line_ends(passed) - (self._after_return and passed[0] == "\n")
            self._after_return = passed[-1] == "\r"
            self.offset += size
            self._at += size


def _chunks(cursor: _Cursor, tokens: int, overlap: int) -> Iterator[Row]:
    reach, repeated = tokens * _WIDEST, 0
    while window := cursor.peek(reach + _PEEK):
        if not repeated and (blank := _blank(window)):
            cursor.skip(blank)
            continue
        end = _chunk_end(window, tokens, repeated)
        text = window[:end].rstrip()
        if len(text) <= repeated:  # the overlap, or an indent, leaves no room for anything new
            cursor.skip(repeated or len(window) - len(window.lstrip()))
            repeated = 0
            continue
        yield {"text": text, "file": cursor.file, "line": cursor.line, "offset": cursor.offset}
        repeated = _overlap(text, overlap)
        cursor.skip(len(text) - repeated)


def _blank(window: str) -> int:
    """The white space to skip. A line keeps its indent."""
    space = window[: len(window) - len(window.lstrip())]
    if "\n" in space or "\r" in space:
        return max(space.rfind("\n"), space.rfind("\r")) + 1
    return 1 if space == " " else 0


def _chunk_end(window: str, tokens: int, after: int) -> int:
    end = _fit(window, tokens)
    # Counts do not always grow with length, so the chunk itself is counted.
    while end > after:
        if end < len(window):
            end = _boundary(window, after, end)
        if count_tokens(window[:end].rstrip()) <= tokens:
            break
        end = min(end - 1, len(window[:end].rstrip()) * 9 // 10)
    return end


def _fit(window: str, tokens: int) -> int:
    """About the longest start of the window that fits, found by proportion."""
    most = min(len(window), tokens * _WIDEST)
    size = min(most, tokens * 4)
    for _ in range(3):
        used = count_tokens(window[:size])
        size = max(1, min(most, size * tokens // used))
        if size == most or 0.6 * tokens <= used <= 1.5 * tokens:
            break
    if len(window) <= min(most, 2 * size) and count_tokens(window.rstrip()) <= tokens:
        return len(window)
    return size if size < len(window) else max(1, size - 1)


def _boundary(window: str, after: int, end: int) -> int:
    """The last boundary of the best kind that leaves the chunk at least half full."""
    half = (after + end) // 2
    # In a log or a list a line end matters more than a sentence end. In wrapped prose it does not.
    wrapped = len(_WRAPPED.findall(window, 0, end)) > line_ends(window[:end]) / 4
    sentence, sentence_and_line = _sentence_ends()
    choices = [
        (_PARAGRAPH, half),
        (sentence_and_line if wrapped else _LINE, half),
        (sentence, half),
        (_PARAGRAPH, after),
        (sentence, after),
        (_LINE, half),
        (_WORD, after),
    ]
    for pattern, start in choices:
        for place in reversed(list(_ends(pattern, window, start, end))):
            if window[after:place].strip():
                return place
    return end


def _ends(pattern: re.Pattern[str], text: str, start: int, end: int) -> Iterable[int]:
    found = pattern.finditer(text, start, end + _PEEK)
    return (match.end() for match in found if match.end() <= end)


def _overlap(text: str, tokens: int) -> int:
    """How much of a chunk's end opens the next one: whole sentences, or else whole words."""
    if not tokens:
        return 0
    size = min(len(text) - 1, tokens * _WIDEST)
    while size > 0 and (used := count_tokens(text[-size:])) > tokens:
        size = min(size - 1, size * tokens // used)
    start = max(len(text) - size - 1, len(text) - len(text.lstrip()))
    for pattern in _sentence_ends()[0], _LINE, _WORD:
        for place in _ends(pattern, text, start, len(text) - 1):
            tail = text[place:].lstrip()
            if count_tokens(tail) <= tokens:
                return len(tail)
    return size if len(text.split()) == 1 else 0
