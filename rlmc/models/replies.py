"""Read replies. Harmless variation is accepted, and nothing is guessed."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from rlmc.models.exchange import Reply

T = TypeVar("T")

_THOUGHT = re.compile(r"\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_THOUGHT_END = re.compile(r"^</think>", re.MULTILINE)  # some chat templates open the block
_NUMBERED = (
    r"(?:[-*] )?\*{0,2}%s([0-9]{1,9})\*{0,2}(?:[:)]\*{0,2}\s*|\.(?![0-9])\*{0,2}\s*|\s+)(.*)"
)
_ROW_LINE = re.compile(_NUMBERED % "")
_LEFT_LINE = re.compile(_NUMBERED % "[Ll]")
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,200}(\.[0-9]+)?|(\.[0-9]+))([eE][-+]?[0-9]{1,2})?")
_RIGHT_ID = re.compile(r"[Rr]([0-9]{1,9})")
_ROWS_START = re.compile(r'"rows"\s*:\s*\[|^[ \t]*\[', re.MULTILINE)


def without_thoughts(text: str) -> str:
    if thought := _THOUGHT.match(text):
        return text[thought.end() :]
    return _THOUGHT_END.split(text, maxsplit=1)[-1]


def numbered(
    reply: Reply, count: int, read: Callable[[str], T], left: bool = False
) -> dict[int, T]:
    """Answers by position, from lines such as `3 yes`. `read` raises ValueError on a bad one."""
    lines = [line.strip() for line in re.split(r"\r\n?|\n", reply.text)]
    if reply.cut_off:
        lines.pop()
    lines = [line for line in lines if line and not line.startswith("```")]
    matches = filter(None, map((_LEFT_LINE if left else _ROW_LINE).fullmatch, lines))
    answers = by_id(((int(match[1]), match[2]) for match in matches), count, read)
    if not answers and count == 1 and len(lines) == 1:
        return by_id([(1, lines[0])], 1, read)
    return answers


def by_id(found: Iterable[tuple[int, Any]], count: int, read: Callable[[Any], T]) -> dict[int, T]:
    entries = list(found)
    seen = Counter(number for number, _ in entries)
    if (1 not in seen and count + 1 in seen) or (0 in seen and count not in seen):
        return {}  # numbered from another start, so every answer would land on a neighbour
    answers = {}
    for number, entry in entries:
        if 1 <= number <= count and seen[number] == 1:
            try:
                answers[number - 1] = read(entry)
            except ValueError:
                continue
    return answers


def _spellings(text: str) -> Iterator[str]:
    yield (text := text.strip())
    yield (text := re.sub(r"^(?:->|=>|[-–—:=])\s+(?![0-9.])", "", text))
    yield (text := text.removesuffix("."))
    yield (text := text.strip("\"'`*“” "))
    yield text.removesuffix(".")


def choice(text: str, options: Mapping[str, T]) -> T:
    for spelling in _spellings(text):
        if spelling in options:
            return options[spelling]
        alike = [option for option in options if option.casefold() == spelling.casefold()]
        if len(alike) == 1:
            return options[alike[0]]
    raise ValueError(text)


def number(text: str) -> int | float:
    for spelling in _spellings(text):
        if match := _NUMBER.fullmatch(spelling):
            return float(spelling) if any(match.groups()) else int(spelling)
    raise ValueError(text)


def partners(text: str, count: int) -> set[int]:
    """The positions of the right rows in `R3 R7`, or none for `none`."""
    *_, bare = _spellings(text)
    words = [word for word in re.split(r"[\s,;]+", bare) if word]
    if [word.casefold() for word in words] == ["none"]:
        return set()
    found = [int(match[1]) - 1 if (match := _RIGHT_ID.fullmatch(word)) else -1 for word in words]
    if not found or not all(0 <= position < count for position in found):
        raise ValueError(text)
    return set(found)


def json_rows(text: str) -> list[Any]:
    """The whole items of every list of rows. One that was cut off is left out, never repaired."""
    rows, at = [], 0
    while start := _ROWS_START.search(text, at):
        at = start.end()
        while item := _value_at(text, at):
            row, at = item
            rows.append(row)
    return rows


def json_object(text: str) -> dict[str, Any]:
    """The one object in a reply, whatever prose or fence is around it."""
    found = _value_at(text, text.find("{")) if "{" in text else None
    if not found or "{" in text[found[1] :]:
        raise ValueError(text)
    return found[0]


def _value_at(text: str, at: int) -> tuple[dict[str, Any], int] | None:
    if not (brace := _NEXT_OBJECT.match(text, at)):
        return None
    try:
        return _DECODER.raw_decode(text, brace.end() - 1)
    except (ValueError, RecursionError):
        return None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a field is given twice")
    return fields


def _not_json(word: str) -> Any:
    raise ValueError(word)


_NEXT_OBJECT = re.compile(r"[\s,]*\{")
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unambiguous, parse_constant=_not_json)
