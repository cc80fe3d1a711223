"""Regular expressions with a time limit, since a model's patterns run in this process too."""

import functools
import re
from collections.abc import Callable
from typing import Any

from rlmc.errors import Error

SECONDS = 2.0  # for one line, or for one block of text
_SHORT = 500  # characters


@functools.lru_cache(32)
def bounded_search(pattern: re.Pattern[str]) -> Callable[[str], Any]:
    """`pattern.search` with a time limit."""
    timed, source = _timed(pattern), pattern.pattern
    # A timed search is ten times slower, so patterns that can hardly backtrack go without.
    repeats = len(re.findall(r"[*+{]|(?<![(*+])\?", source))
    tame = repeats <= 2 and source.count("(") <= 4 and not re.search(r"\)\s*[*+{]|\(\?\w*x", source)

    def search(line: str) -> Any:
        if tame and len(line) < _SHORT:
            return pattern.search(line)
        try:
            return timed.search(line, timeout=SECONDS + len(line) / 1e6)
        except TimeoutError:
            raise _too_slow(pattern) from None

    return search


@functools.lru_cache(32)
def bounded_matches(pattern: re.Pattern[str]) -> Callable[[str, int], list[Any]]:
    """`pattern.finditer` with a time limit."""
    timed = _timed(pattern)

    def matches(text: str, start: int) -> list[Any]:
        try:
            return list(timed.finditer(text, start, timeout=SECONDS))
        except TimeoutError:
            raise _too_slow(pattern) from None

    return matches


def _timed(pattern: re.Pattern[str]) -> Any:
    import regex

    return regex.compile(pattern.pattern, pattern.flags & (re.IGNORECASE | re.MULTILINE))


def _too_slow(pattern: re.Pattern[str]) -> Error:
    return Error(
        f"The pattern {pattern.pattern!r} took more than {SECONDS:g} seconds on one piece of text. "
        "Simplify it: a repeat inside a repeat, as in (a+)+, is the usual cause."
    )
