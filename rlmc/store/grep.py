"""Python's regular expressions at the speed of a DFA.

RE2 runs a looser form of the pattern to find the lines that might match, and `re` decides. So the
syntax and the results are exactly those of `grep` on any other input.
"""

import functools
import re
from collections.abc import Iterator
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import re2

from rlmc.ir.rows import Row
from rlmc.sources import limits
from rlmc.sources.document import LINE_END, Document, line_ends
from rlmc.sources.encoding import encodable
from rlmc.sources.patterns import bounded_search

_ANYTHING = r"[^\r\n]*"
_MOST_REPEATS = 16  # counting higher makes the automaton large and saves little
_MOST_RANGES = 24


def prefilter_for(pattern: re.Pattern[str]) -> Any:
    """An RE2 pattern that is found once in every line that `pattern` matches, if one would help."""
    parsed = _parser.parse(pattern.pattern, pattern.flags)
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 64 << 20
    try:
        prefilter = re2.compile(f"(?:{_loosened(parsed, parsed.state.flags)}){_ANYTHING}", options)
    except (re2.error, RecursionError):
        return None
    return None if prefilter.search("") else prefilter


def _loosened(items: Any, flags: int) -> str:
    return "".join(_item(operation, value, flags) for operation, value in items)


def _item(operation: Any, value: Any, flags: int) -> str:
    match operation.name:
        case "LITERAL" | "NOT_LITERAL" | "ANY":
            return _characters(operation, value, flags)
        case "IN":
            return _characters(operation, tuple(value), flags)
        case "BRANCH":
            return f"(?:{'|'.join(_loosened(branch, flags) for branch in value[1])})"
        case "SUBPATTERN":
            _, added, removed, items = value
            return f"(?:{_loosened(items, _compiler._combine_flags(flags, added, removed))})"
        case "ATOMIC_GROUP":
            return f"(?:{_loosened(value, flags)})"
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, most, items = value
            bounds = f"{min(least, _MOST_REPEATS)},{most if most <= _MOST_REPEATS else ''}"
            return f"(?:{_loosened(items, flags)}){{{bounds}}}"
        case "AT" | "ASSERT" | "ASSERT_NOT":  # these only ever rule a match out
            return ""
    return _ANYTHING


@functools.lru_cache(1024)
def _characters(operation: Any, value: Any, flags: int) -> str:
    """Ask `re` which characters it takes here, as RE2 has other ideas of case, \\w and \\d."""
    if operation.name == "LITERAL" and not flags & re.IGNORECASE:
        ranges = [(value, value)]
    else:
        state = _parser.State()
        state.flags = flags
        one = _parser.SubPattern(state, [(operation, value)])
        run = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, one))])
        found = _compiler.compile(run, flags).finditer(_every_character())
        ranges = [(match.start(), match.end() - 1) for match in found]
    if len(ranges) > _MOST_RANGES:
        ranges = [span for span in ranges if span[0] < 0x80] + [(0x80, 0x10FFFF)]
    if any(first <= 0xDFFF and last >= 0xD800 for first, last in ranges):
        ranges.append((0xFFFD, 0xFFFD))  # which is how RE2 is shown a lone surrogate
    within_a_line = [
        rf"\x{{{max(first, low):x}}}-\x{{{min(last, high):x}}}"
        for first, last in ranges
        for low, high in ((0, 9), (11, 12), (14, 0x10FFFF))
        if first <= high and last >= low
    ]
    return f"[{''.join(within_a_line)}]" if within_a_line else r"[^\x00-\x{10ffff}]"


@functools.cache
def _every_character() -> str:
    return "".join("".join(map(chr, range(at, at + 4096))) for at in range(0, 0x110000, 4096))


def grep_rows(
    document: Document, exact: re.Pattern[str], prefilter: Any, around: int
) -> Iterator[Row]:
    confirm = bounded_search(exact)
    for text, start, end, line, offset in _windows(document, around):
        counted = 0
        for found in prefilter.finditer(encodable(text[start:end])):
            first, last = _back(text, start + found.start(), 0), start + found.end()
            if match := confirm(text[first:last]):
                line += line_ends(text[counted:first])
                counted, lead = first, _back(text, first, around)
                shown = text[lead : _forward(text, last, around + 1)]
                yield {
                    "text": shown.removesuffix("\n").removesuffix("\r"),
                    "file": document.file,
                    "line": line,
                    "offset": offset + lead,
                    "match": match[0],
                }


def _windows(document: Document, around: int) -> Iterator[tuple[str, int, int, int, int]]:
    """A text, the span of whole lines to search in it, and the line and offset where it begins.

    The text has `around` lines on each side of the span, where the document does.
    """
    text, start, line, offset = "", 0, document.line, document.offset
    for block in document.blocks:
        if (end := _back(text, len(text), around)) > start:
            yield text, start, end, line, offset
            kept = _back(text, end, around)
            line, offset = line + line_ends(text[:kept]), offset + kept
            text, start = text[kept:], end - kept
        elif len(text) - start > limits.MAX_ROW:
            raise limits.too_long(f"{document.name}, near line {line}")
        text += block
    yield text, start, len(text), line, offset


def _back(text: str, at: int, lines: int) -> int:
    """The start of the line that is `lines` before the one that holds `at`."""
    while True:
        feed = text.rfind("\n", 0, at)
        at = max(feed, text.rfind("\r", feed + 1, at)) + 1
        if not (lines and at):
            return at
        at -= 2 if text.endswith("\r\n", 0, at) else 1
        lines -= 1


def _forward(text: str, at: int, lines: int) -> int:
    """The place just after the next `lines` line ends."""
    for _ in range(lines):
        if (found := LINE_END.search(text, at)) is None:
            return len(text)
        at = found.end()
    return at
