"""Read replies. Harmless variation is accepted, and nothing is guessed."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from rlmc.models.exchange import Reply
from rlmc.models.thoughts import END
from rlmc.phrases import counted

T = TypeVar("T")

_NUMBERED = (
    r"(?:[-*] )?\*{0,2}%s([0-9]{1,9})\*{0,2}(?:[:)：]\*{0,2}\s*|\.(?![0-9])\*{0,2}\s*|\s+)(.*)"
)
_ROW_LINE = re.compile(_NUMBERED % "")
_LEFT_LINE = re.compile(_NUMBERED % "[Ll]")
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,200}(\.[0-9]+)?|(\.[0-9]+))([eE][-+]?[0-9]{1,2})?")
_RIGHT_ID = re.compile(r"[Rr]([0-9]{1,9})")
_ROWS_START = re.compile(r'"rows"\s*:\s*\[|^[ \t]*\[', re.MULTILINE)
_FULL_STOP = re.compile("FULL STOP|DANDA|KHMER SIGN KHAN|MYANMAR SIGN SECTION|TIBETAN MARK SHAD")
QUOTES = "\"'`*“”„‘’«»「」 "

Reading = dict[int, T | ValueError]
"""By position in the pack: each answer, or why it cannot be read."""


class RowIdsSlipped(Exception):
    """The reply has too few ids or too many, so any answer may be under a neighbour's id."""


def numbered(reply: Reply, count: int, read: Callable[[str], T], left: bool = False) -> Reading[T]:
    """From lines such as `3 yes`. `read` raises ValueError on a bad one. Raises RowIdsSlipped."""
    # Answers follow the end of any reasoning. Numbered lines never hold that tag themselves.
    text = reply.text.rpartition(END)[2]
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
    if reply.cut_off:
        lines.pop()
    lines = [line for line in lines if line and not line.startswith("```")]
    matches = filter(None, map((_LEFT_LINE if left else _ROW_LINE).fullmatch, lines))
    entries = [(int(match[1]), match[2]) for match in matches]
    if count == len(lines) == 1:  # a lone row's reply may leave the id out
        texts = [said for number, said in entries if number == 1] + lines
        tries = [by_id([(1, said)], 1, read) for said in texts]
        return next((each for each in tries if not isinstance(each[0], ValueError)), tries[0])
    return by_id(entries, count, read, reply.cut_off)


def by_id(
    entries: Sequence[tuple[int, Any]], count: int, read: Callable[[Any], T], cut_off: bool = False
) -> Reading[T]:
    """Raises RowIdsSlipped. A gap in the ids is no slip, since later ids show the model's place."""
    seen = Counter(number for number, _ in entries)
    found: Reading[T] = {}
    readable = []
    for number, entry in entries:
        try:
            found[number] = read(entry)
            readable.append(number)
        except ValueError as error:
            found[number] = error
    ids = range(1, count + 1)
    too_many = count + 1 in seen or sum(n in ids for n in set(readable)) < len(readable)
    if too_many or not (count in seen or cut_off):
        if 2 * len(readable) < count:
            return {}  # it hardly follows the format at all
        raise RowIdsSlipped(f"it had {counted(len(entries), 'answer')} for {counted(count, 'row')}")
    return {number - 1: found[number] for number in ids if seen[number] == 1}


def folded(text: str) -> str:
    """The same for any letter case and Unicode composition, Turkish dotted and dotless i too."""
    bare = unicodedata.normalize("NFD", text).upper().casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFC", bare)


def without_full_stop(text: str) -> str:
    is_mark = text and unicodedata.category(text[-1]) == "Po"
    return text[:-1] if is_mark and _FULL_STOP.search(unicodedata.name(text[-1])) else text


def _spellings(text: str) -> Iterator[str]:
    yield (text := text.strip())
    yield (text := re.sub(r"^(?:->|=>|[-–—:=])\s+(?![0-9.])", "", text))
    yield (text := without_full_stop(text))
    yield (text := text.strip(QUOTES))
    yield without_full_stop(text)


def choice(text: str, options: Mapping[str, T]) -> T:
    for spelling in _spellings(text):
        if spelling in options:
            return options[spelling]
        for plain in (partial(unicodedata.normalize, "NFC"), folded):
            wanted = plain(spelling)
            if len(alike := [option for option in options if plain(option) == wanted]) == 1:
                return options[alike[0]]
    raise ValueError(f"{text!r:.120} is not one of the allowed answers")


def number(text: str) -> int | float:
    for spelling in _spellings(text):
        if match := _NUMBER.fullmatch(spelling):
            return float(spelling) if any(match.groups()) else int(spelling)
    raise ValueError(f"{text!r:.120} is not a plain number")


def partners(text: str, count: int) -> set[int]:
    """The positions of the right rows in `R3 R7`, or none for `none`."""
    *_, bare = _spellings(text)
    words = [word for word in re.split(r"[\s,;]+", bare) if word]
    if [word.casefold() for word in words] == ["none"]:
        return set()
    found = [int(match[1]) - 1 if (match := _RIGHT_ID.fullmatch(word)) else -1 for word in words]
    if not found or not all(0 <= position < count for position in found):
        raise ValueError(f"{text!r:.120} is neither none nor a list of the R ids")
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
        raise ValueError(f"{text!r:.120} is not one JSON object")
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
