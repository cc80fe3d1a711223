"""Decide which columns of text are numbers: all of a column's values, with nothing lost."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

_END = "\x1e"  # a batch of cells is joined by this and matched at once, which is much quicker
_GAPS = "' \u00a0\u202f\u2019"
_WHOLE = "(?:0|[1-9][0-9]*+)"


def _spelling(point: str, group: str) -> str:
    point, group = re.escape(point), f"[{group}{_GAPS[0]}{_GAPS[2:]}]"
    power = "[eE][-+]?[0-9]{1,3}"
    return (
        rf"-?{_WHOLE}?{point}[0-9]++(?:{power})?"
        rf"|-?[1-9][eE][-+][0-9]{{1,3}}"  # 12E3 is more often a code than a number
        rf"|0|-?[1-9][0-9]*+"
        rf"|-?[1-9][0-9]{{0,2}}(?:(?:{group}| )[0-9]{{3}})+{point}[0-9]++"
        rf"|-?[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}}){{1,2}}"  # three groups may be an IP address
    )


def _all(cell: str) -> re.Pattern[str]:
    return re.compile(rf"(?:[ \t]*+(?:{cell})?[ \t]*+{_END})*+")


_SHORT_INTEGERS = _all("0|-?[1-9][0-9]{0,14}")
_SPELLINGS = {".": _all(_spelling(".", ",")), ",": _all(_spelling(",", "."))}
_FRACTION = {mark: re.compile(rf"\{mark}([0-9]+)") for mark in ".,"}
_RISKY = re.compile(rf"[^{_END}]{{16}}|[eE]")
_AS_PYTHON = {
    ".": str.maketrans("", "", "," + _GAPS),
    ",": str.maketrans(",", ".", "." + _GAPS),
}
_NUMBER = re.compile(f"{_spelling('.', ',')}|{_spelling(',', '.')}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


class _Reading:
    """What a column holds if its decimal mark is `mark`."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.fractional = self.grouped = self.padded = self.beyond_float = False
        self.places: set[int] = set()

    def accepts(self, cells: Sequence[str], joined: str) -> bool:
        if not _SPELLINGS[self.mark].fullmatch(joined):
            return False
        fractions = set(_FRACTION[self.mark].findall(joined))
        self.places.update(map(len, fractions))
        self.padded |= any(len(digits) > 1 and digits[-1] == "0" for digits in fractions)
        self.fractional |= bool(fractions) or "e" in joined or "E" in joined
        self.grouped |= len(joined.translate(_AS_PYTHON[self.mark])) < len(joined)
        if _RISKY.search(joined) and not all(map(self._exact, filter(_RISKY.search, cells))):
            return False
        return not (self.fractional and self.beyond_float)

    def _exact(self, cell: str) -> bool:
        text = cell.translate(_AS_PYTHON[self.mark]).strip()
        if not text:
            return True
        exact = Decimal(repr(float(text))) == Decimal(text)
        self.beyond_float |= not exact
        return abs(Decimal(text)) < 2**63 if text.lstrip("-").isdigit() else exact

    @property
    def zeros_matter(self) -> bool:
        """1.50 beside 2.25 is a price, but 1.10 beside 1.9 may be a version."""
        return self.padded and len(self.places) > 1


class Column:
    """Watches a column's cells go by."""

    def __init__(self) -> None:
        self.filled = False
        self.example = ""
        """A value with a mark in it, if the column may be numbers."""
        self._readings = {mark: _Reading(mark) for mark in ".,"}

    def see(self, cells: Sequence[str]) -> None:
        if self.filled and not self._readings:
            return
        self.filled = self.filled or any(map(str.strip, cells))
        joined = _END.join(cells) + _END
        if joined.count(_END) != len(cells):
            self._readings = {}
        elif not _SHORT_INTEGERS.fullmatch(joined):
            self._readings = {m: r for m, r in self._readings.items() if r.accepts(cells, joined)}
            if self._readings and not self.example:
                self.example = next((c.strip() for c in cells if "." in c or "," in c), "")

    @property
    def marks(self) -> set[str]:
        """The decimal marks under which every value is a number."""
        return set(self._readings)

    def zeros_matter(self, mark: str) -> bool:
        return self._readings[mark].zeros_matter

    def parser(self, mark: str) -> tuple[type, Callable[[str], Any]]:
        reading, table = self._readings[mark], _AS_PYTHON[mark]
        kind = float if reading.fractional else int
        if reading.grouped or (mark == "," and reading.fractional):
            return kind, lambda cell: kind(cell.translate(table))
        return kind, kind
