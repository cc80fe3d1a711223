"""`grep` by characters: the text around each match, with windows that overlap merged."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain

from rlmc.ir.rows import Row
from rlmc.sources.document import Document, line_batches, line_ends
from rlmc.sources.patterns import bounded_matches, bounded_search

_MOST_MERGED = 10_000  # characters, or ten windows' worth if that is more


def window_rows(document: Document, pattern: re.Pattern[str], width: int) -> Iterator[Row]:
    """`line` and `offset` are where `text` starts, and `match` is its first match.

    A row that reaches the most that may be merged ends at a match, and the next goes on from there.
    """
    most = max(_MOST_MERGED, 20 * width)
    search, matches = bounded_search(pattern), bounded_matches(pattern)
    recent = _RecentLines(document.offset)
    row: Row | None = None
    end = 0  # of the open row

    def closed(row: Row, end: int) -> Row:
        return {"text": recent.between(row["offset"], end), **row}

    for number, line in enumerate(chain.from_iterable(line_batches(document)), document.line):
        at, bare = recent.end, line.rstrip("\r\n")
        recent.add(line)
        for match in matches(bare, 0) if search(bare) else ():
            first, last = at + match.start(), at + match.end()
            start = max(document.offset, first - width)
            if row and (start > end or last - row["offset"] > most):
                end = min(end, first)
                yield closed(row, end)
                row, start = None, max(start, end)
            if not row:
                top = number - line_ends(recent.between(start, first))
                row = {"file": document.file, "line": top, "offset": start, "match": match[0]}
            end = last + width
        if row and recent.end - width > end:  # no later match can reach it
            yield closed(row, end)
            row = None
        recent.forget(row["offset"] if row else recent.end - width)
    if row:
        yield closed(row, end)


class _RecentLines:
    """The end of a text, addressed by offsets in the whole."""

    def __init__(self, offset: int) -> None:
        self.end = offset
        self._lines: deque[tuple[int, str]] = deque()

    def add(self, line: str) -> None:
        self._lines.append((self.end, line))
        self.end += len(line)

    def forget(self, before: int) -> None:
        while self._lines and self._lines[0][0] + len(self._lines[0][1]) <= before:
            self._lines.popleft()

    def between(self, start: int, end: int) -> str:
        return "".join(line[max(0, start - at) : end - at] for at, line in self._lines if at < end)
