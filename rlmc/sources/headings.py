"""Cut a stream of text at its headings."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from rlmc.sources.patterns import bounded_matches

_REACH = 4096  # how far a pattern may look to either side
_LONGEST = 200  # a longer line is text that starts with a heading, not a heading
_LINE = re.compile(r"[^\r\n]*")
_SPACE = re.compile(r"\s*")
_MARKUP = re.compile(r"(?:\A|(?<=[\r\n]))(?:[^\w\r\n]|_){0,20}\Z")


class Section(NamedTuple):
    number: int
    heading: str | None


def sections(blocks: Iterable[str], at: str) -> Iterator[tuple[Section, str]]:
    """Pass all the text on, each piece with the section that it is in."""
    matches, section = bounded_matches(re.compile(at, re.MULTILINE)), Section(0, None)
    text, sent, searched = "", 0, 0
    for block in chain(blocks, [None]):
        text += block or ""
        settled = len(text) if block is None else len(text) - _REACH
        for match in matches(text, searched):
            if match.start() >= settled:
                break
            start, heading = _heading(text, match)
            searched = match.end()
            if heading and start >= sent:
                yield section, text[sent:start]
                section, sent = Section(section.number + 1, heading), start
        searched = max(searched, settled)
        # A heading found later may reach back to the start of its line.
        safe = max(sent, settled if block is None else settled - _LONGEST)
        yield section, text[sent:safe]
        dropped = max(0, safe - _REACH)
        text, sent, searched = text[dropped:], safe - dropped, searched - dropped


def _heading(text: str, match: re.Match[str]) -> tuple[int, str]:
    """Where a section starts, with any `##` before the match, and its heading's line."""
    start = _end(_SPACE, text, match.start())
    if markup := _MARKUP.search(text, max(0, start - 20), start):
        start = markup.start()
    line = text[start : _end(_LINE, text, start)].strip()
    return start, line if len(line) <= _LONGEST else match[0].strip() or line[:_LONGEST]


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start, start + 2 * _LONGEST)
    assert match, "the pattern can match nothing"
    return match.end()
