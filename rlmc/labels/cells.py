"""What a spreadsheet does to a value, so that a cell can be matched with the value that it was.

A value and a cell each have keys, and match if they share one. The first key is the text. The
others allow only for changes that a spreadsheet makes: 007 can become 7, but 7 never becomes 007.
"""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from rlmc.ir.values import as_text
from rlmc.sinks.text import unguarded
from rlmc.sinks.workbook import MAX_CELL

_LONGEST_RETYPED = 40  # characters
_NEARLY_FULL = MAX_CELL - 1000  # line ends may have been converted after a cell was cut
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ufeff]")
_TRUTHS = {"TRUE": True, "FALSE": False, "WAHR": True, "FALSCH": False, "VRAI": True, "FAUX": False}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_NUMBERS = {
    point: re.compile(
        rf"-?(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{gap} '][0-9]{{3}})+)([{point}][0-9]+)?"
        r"([eE][-+]?[0-9]{1,3})?"
    )
    for point, gap in (".,", ",.")
}
_PLAIN_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]*[1-9])?([eE][-+][0-9]+)?")
_MOMENT = re.compile(
    r"([0-9]{1,4})([-/.])([0-9]{1,2})\2([0-9]{1,4})"
    r"(?:[T ]([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,][0-9]+)?)?(?: ?([AP])M)?)?"
)
_WITH_MONTH = re.compile(r"([0-9]+[- ][A-Za-z]+|[A-Za-z]+ [0-9]+,?)[- ][0-9]+")
_ORDERS = ("ymd", "dmy", "mdy")


def tidy(value: Any) -> str:
    """A value's text, without what spreadsheets add or lose: spacing, line ends and the guard."""
    text = "" if value is None else unguarded(as_text(value))
    return " ".join(unicodedata.normalize("NFC", _CONTROLS.sub("", text)).split())


class Cells:
    """One column of a table. Together, its cells tell how its numbers and dates are written."""

    def __init__(self, cells: Sequence[Any], is_inferred: bool) -> None:
        texts = [tidy(cell) for cell in cells if isinstance(cell, str)]
        short = [text for text in texts if len(text) <= _LONGEST_RETYPED]
        self._points = _agreed([set(_numbers(text)) for text in short]) or set(_NUMBERS)
        self._orders = _agreed([set(_moments(text)) for text in short]) or set(_ORDERS)
        # A spreadsheet retypes a whole column, so one 007 shows that a 7 was written as 7.
        self._may_be_retyped = is_inferred and all(
            _PLAIN_NUMBER.fullmatch(text) for text in short if _NUMBER.fullmatch(text)
        )
        self._cuts = sorted({len(start) for cell in cells if (start := _start_if_cut(cell))})

    def meanings(self, cell: Any) -> list[Decimal | datetime]:
        """The numbers or moments that a cell may stand for. 01/02/2024 can have two."""
        if len(text := tidy(cell)) > _LONGEST_RETYPED:
            return []
        if isinstance(cell, int | float | Decimal):
            return [Decimal(text)] if _NUMBER.fullmatch(text) else []
        orders = _ORDERS if isinstance(cell, date) else self._orders
        numbers = [number for point, number in _numbers(text).items() if point in self._points]
        moments = [moment for order, moment in _moments(text).items() if order in orders]
        return list(dict.fromkeys([*numbers, *moments]))

    def keys_of_cell(self, cell: Any, may_guess: bool = False) -> list[Hashable]:
        """With `may_guess`, an ambiguous cell has the keys of all its meanings, and else none."""
        text = tidy(cell)
        keys: list[Hashable] = [text]
        if start := _start_if_cut(cell):
            keys.append(("start", start))
        if text.upper() in _TRUTHS:
            keys.append(("truth", _TRUTHS[text.upper()]))
        if written := _as_written(text):
            keys.append(written)
        meanings = self.meanings(cell)
        for meaning in meanings if may_guess or len(meanings) == 1 else ():
            if isinstance(meaning, datetime):
                has_seconds = text.count(":") != 1
                keys.append(("moment" if has_seconds else "minute", meaning))
                continue
            keys.append(("number", meaning))
            if self._may_be_retyped or not isinstance(cell, str):
                keys.append(("retyped", meaning))
        return keys

    def keys_of_value(self, value: Any) -> list[Hashable]:
        """For a JSON value that this column may hold."""
        text = tidy(value)
        keys: list[Hashable] = [text]
        if len(text) > _LONGEST_RETYPED:
            return keys + [("start", text[:cut]) for cut in self._cuts if cut < len(text)]
        if text.lower() in ("true", "false"):
            keys.append(("truth", text.lower() == "true"))
            if isinstance(value, bool):  # LibreOffice saves it as 1 or 0 in its own format
                keys.append(("number", Decimal(value)))
        elif _NUMBER.fullmatch(text):
            # A spreadsheet keeps 15 digits, and writes fewer of a fraction to a CSV file.
            kind = "retyped" if isinstance(value, str) else "number"
            styles = ("g", ".15g", ".10g", ".9f") if "." in text else ("g", ".15g")
            keys += [(kind, Decimal(format(Decimal(text), style))) for style in styles]
        elif moment := _moments(text).get("ymd"):
            keys += [("moment", moment), ("minute", moment.replace(second=0))]
        elif written := _as_written(text):
            keys.append(written)
        return list(dict.fromkeys(keys))


def _agreed(readings: list[set[str]]) -> set[str]:
    """The ways of writing under which every cell that has a reading has one."""
    some = [each for each in readings if each]
    return set.intersection(*some) if some else set()


def _start_if_cut(cell: Any) -> str:
    """Excel counts in UTF-16, and may cut a character in two."""
    if not isinstance(cell, str) or len(cell) < _NEARLY_FULL // 2:
        return ""
    units = len(cell.encode("utf-16-le", "surrogatepass")) // 2
    return tidy(cell)[:-1] if _NEARLY_FULL <= units <= MAX_CELL else ""


def _numbers(text: str) -> dict[str, Decimal]:
    """By decimal mark."""
    return {
        point: Decimal(re.sub(rf"[^-+0-9eE{point}]", "", text).replace(",", "."))
        for point, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def _moments(text: str) -> dict[str, datetime]:
    """By the order of year, month and day."""
    if not (found := _MOMENT.fullmatch(text)):
        return dict.fromkeys(_ORDERS[1:], day) if (day := _spelt_out(text)) else {}
    first, mark, second, third, *_ = found.groups()
    orders = ["ymd"] if len(first) > 2 else ["dmy"] if mark == "." else ["dmy", "mdy"]
    moments = {}
    for order in orders:
        parts = dict(zip(order, (first, second, third), strict=True))
        with suppress(ValueError):
            moments[order] = datetime(
                _year(parts["y"]), int(parts["m"]), int(parts["d"]), *_clock(found)
            )
    return moments


def _spelt_out(text: str) -> datetime | None:
    """Such as 25-Jan-24 or January 25, 2024."""
    if _WITH_MONTH.fullmatch(text):
        for style in "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y":
            with suppress(ValueError):
                return datetime.strptime(re.sub(r"\W+", " ", text), style)
    return None


def _as_written(text: str) -> Hashable:
    """01/02/2024 is saved as 1/2/2024 or 01/02/24, whichever of the two dates it is."""
    found = _MOMENT.fullmatch(text)
    if not found or len(found[1]) > 2 or len(found[4]) not in (2, 4) or not _moments(text):
        return None
    return "written", int(found[1]), int(found[3]), _year(found[4]), _clock(found)


def _year(digits: str) -> int:
    """Two digits are read as spreadsheets read them. One or three are no year, as in 1.2.3."""
    if len(digits) == 2:
        return int(digits) + (2000 if int(digits) < 30 else 1900)
    return int(digits) if len(digits) == 4 else 0


def _clock(found: re.Match[str]) -> tuple[int, int, int]:
    hour, minute, second = (int(part or 0) for part in found.group(5, 6, 7))
    return hour % 12 + 12 * (found[8] == "P") if found[8] else hour, minute, second
