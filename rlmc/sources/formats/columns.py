"""Decide which columns of text are numbers: all of a column's values, with nothing lost."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from rlmc.sources.options import option

_END = "\x1e"  # a batch of cells is joined by this and matched at once, which is much quicker
_GAPS = "'\u00a0\u202f\u2019"  # between thousands, in Switzerland and France


def _spelling(point: str, thousands: str) -> str:
    start, gap = "-?[1-9][0-9]{0,2}", thousands + _GAPS
    return "|".join(
        [
            rf"-?(?:0|[1-9][0-9]*+)?[{point}][0-9]++(?:[eE][-+]?[0-9]{{1,3}})?",
            r"-?[1-9][eE][-+][0-9]{1,3}",  # 12E3 is more often a code than a number
            r"0|-?[1-9][0-9]*+",
            rf"{start}(?:[ {gap}][0-9]{{3}})+[{point}][0-9]++",
            rf"{start}(?:[{gap}][0-9]{{3}}){{1,2}}",  # one group more may be an IP address
        ]
    )


def _every_cell(cell: str) -> re.Pattern[str]:
    return re.compile(rf"(?:[ \t]*+(?:{cell})?[ \t]*+{_END})*+")


_SHORT_INTEGERS = _every_cell("0|-?[1-9][0-9]{0,14}")
_SPELLINGS = {".": _every_cell(_spelling(".", ",")), ",": _every_cell(_spelling(",", "."))}
_FRACTIONS = {mark: re.compile(rf"[{mark}]([0-9]++)(?![eE])") for mark in ".,"}
_RISKY = re.compile(rf"[^{_END}]{{16}}|[eE]")  # a float holds any 15 digits
_AS_PYTHON = {
    ".": str.maketrans("", "", ", " + _GAPS),
    ",": str.maketrans(",", ".", ". " + _GAPS),
}
_DIGITS = re.compile(rf"\s*[-+]?[.,]?[0-9][0-9.,{_GAPS}]*(?:[eE][-+]?[0-9]+)?\s*")


def is_numeric(cell: str) -> bool:
    """Whether a cell looks like a number, though it may have to stay text."""
    return bool(_DIGITS.fullmatch(cell))


class TypedCell(str):
    """The text of a workbook's cell that holds a date, a time or a truth value."""

    value: Any


class Parser(NamedTuple):
    kind: Any
    parse: Callable[[Any], Any] | None = None
    doubt: str = ""
    """Why the column stays text, if the user might expect numbers."""


class _NumberSurvey:
    """What a column holds if its decimal mark is `mark`."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.fractional = self.beyond_float = False
        self.respelled = False  # some cell has a thousands mark or a decimal comma
        self.padded = False  # some fraction ends in a zero, as 1.50 does
        self.places: set[int] = set()  # the fractions' lengths

    def accepts(self, cells: Sequence[str], joined: str) -> bool:
        if not _SPELLINGS[self.mark].fullmatch(joined):
            return False
        fractions = set(_FRACTIONS[self.mark].findall(joined))
        self.places.update(map(len, fractions))
        self.padded |= any(len(digits) > 1 and digits[-1] == "0" for digits in fractions)
        self.fractional |= bool(fractions) or "e" in joined or "E" in joined
        self.respelled |= joined.translate(_AS_PYTHON[self.mark]) != joined
        return not _RISKY.search(joined) or all(map(self._exact, filter(_RISKY.search, cells)))

    def parser(self) -> Parser:
        kind, table = float if self.fractional else int, _AS_PYTHON[self.mark]
        if self.fractional and self.beyond_float:
            return Parser(str)
        return Parser(kind, (lambda cell: kind(cell.translate(table))) if self.respelled else kind)

    def _exact(self, cell: str) -> bool:
        text = cell.translate(_AS_PYTHON[self.mark]).strip() or "0"
        exact = Decimal(repr(float(text))) == Decimal(text)
        self.beyond_float |= not exact
        return Decimal(text).copy_abs() < 2**63 if text.lstrip("-").isdigit() else exact


class ColumnSurvey:
    """Is shown all of a column's cells, and then says how to parse them."""

    def __init__(self) -> None:
        self.filled = False
        self._numbers = {mark: _NumberSurvey(mark) for mark in ".,"}
        self._kinds: set[type] = set()
        self._marked = ""  # a number with a point or a comma in it
        self._stray = ""  # a word among numbers

    @property
    def marks(self) -> set[str]:
        """The decimal marks under which every value is a number."""
        return set(self._numbers)

    def see(self, cells: Sequence[str]) -> None:
        if self._kinds or (not self.filled and TypedCell in map(type, cells)):
            self._kinds |= {type(getattr(cell, "value", "")) for cell in cells if cell.strip()}
        if self._numbers:
            self._read_numbers(cells)
        self.filled = self.filled or any(map(str.strip, cells))

    def parser(self, marks: set[str], delimiter: str | None, is_given: bool) -> Parser:
        """`marks` are the possible decimal marks. `is_given` is whether the user named one."""
        if not self.filled:
            return Parser(Any, lambda cell: None)
        if self._kinds == {date, datetime}:  # midnight comes as a bare date
            return Parser(datetime, datetime.fromisoformat)
        if len(self._kinds) == 1:
            return Parser(next(iter(self._kinds)), lambda cell: cell.value)
        if not self._numbers:
            return Parser(str, doubt=self._stray and f"{self._stray[:40]!r} is not a number.")
        possible = self.marks & marks
        if len(possible) == 2 and delimiter != ";" and "," not in self._marked:
            possible = {"."}  # where 1.234 is a thousand, the delimiter is a semicolon
        elif possible == {","} and delimiter in (",", None) and not is_given:
            possible = set()  # a quoted "1,2" may as well be a list
        mark = "." if "." in (possible or self.marks) else ","
        numbers = self._numbers[mark]
        if not possible:
            doubt = f"may have a decimal {'point' if mark == '.' else 'comma'}"
        elif is_given:
            return numbers.parser()
        elif self._marked and len(possible) == 2:
            doubt = "may have a decimal mark or a thousands mark"
        elif mark == "." and numbers.padded and len(numbers.places) > 1:
            # 1.50 beside 2.25 is a price, but 1.10 beside 1.9 may be a version.
            doubt = "or a value near it would lose a trailing zero that may matter"
        else:
            return numbers.parser()
        fix = f"To read it as numbers, name the decimal mark, as in {option('decimal', mark)}."
        return Parser(str, doubt=f"{self._marked!r} {doubt}. {fix}")

    def _read_numbers(self, cells: Sequence[str]) -> None:
        joined = _END.join(cells) + _END
        if joined.count(_END) != len(cells):
            self._numbers = {}
        elif not _SHORT_INTEGERS.fullmatch(joined):
            self._numbers = {m: r for m, r in self._numbers.items() if r.accepts(cells, joined)}
            if not self._numbers:
                filled = [cell for cell in cells if cell.strip()]
                words = [cell for cell in filled if not is_numeric(cell)]
                if words and (self.filled or len(words) <= len(filled) / 3):
                    self._stray = words[0]
            elif not self._marked:
                self._marked = next((c.strip() for c in cells if "." in c or "," in c), "")
