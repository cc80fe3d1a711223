"""Find the row that names the columns, below any titles."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from rlmc.errors import Refused
from rlmc.sources.formats.columns import is_numeric
from rlmc.sources.options import option

Record = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""

_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})\b")
_YEAR = re.compile(r"\s*(19|20)\d\d\s*")
_MOST_TITLES = 30


def used_width(cells: Sequence[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def find_header(name: str, sample: list[Record]) -> int:
    """The header's place in a sample of non-blank rows. Refuses if that is ambiguous."""
    place = _below_titles(name, sample)
    _check_rival(name, sample[place:])
    line, cells = sample[place]
    if value := _data_in(cells, [row for _, row in sample[place + 1 :]]):
        raise Refused(
            f"{name}, line {line}: it is unclear whether this line names the columns, because "
            f"{value[:40]!r} looks like the data below it. If it does, pass "
            f"{option('header', line)}. If there is no header, pass {option('header', 0)}."
        )
    return place


def column_names(cells: Sequence[str], width: int, numbers: Sequence[int] = ()) -> list[str]:
    """Trim the names, number the unnamed columns, and tell repeated ones apart."""
    given = [" ".join(cell.replace("\ufeff", "").split()) for cell in cells]
    given += [""] * (width - len(given))
    taken, names, copies = set(given), dict[str, None](), Counter[str]()
    for number, wanted in zip(numbers or range(1, width + 1), given[:width], strict=False):
        name = stem = wanted or f"column_{number}"
        while name in names or (name != wanted and name in taken):
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        names[name] = None
    return list(names)


def _below_titles(name: str, sample: list[Record]) -> int:
    widths = [used_width(cells) for _, cells in sample]
    usual, written = _commonest(widths), _commonest([len(cells) for _, cells in sample])
    if len(sample[0][1]) < written:  # the table's last columns count even if they are mostly empty
        usual = max(used_width(cells) for _, cells in sample if len(cells) == written)
    if max(widths) == 1:
        return int(_lone_column_has_title(sample))
    wide = (
        place
        for place, (_, cells) in enumerate(sample[:_MOST_TITLES])
        if used_width(cells) >= usual and not _is_title(cells, usual)
    )
    place = next(wide, 0)
    if place == 0 or all(_is_title(cells, usual, sure=True) for _, cells in sample[:place]):
        return place
    (line, cells), below = sample[place], [row for _, row in sample[place + 1 :]]
    if any(map(_is_value, cells)):  # this is data, so the header is above, and has unnamed columns
        return next((at for at in range(place) if not _is_title(sample[at][1], usual, True)), 0)
    if line - sample[place - 1][0] > 1 or _names_values(cells, below):
        return place
    raise unclear(name, sample[0][0], line)


def _lone_column_has_title(sample: list[Record]) -> bool:
    """True if a phrase is followed by the only blank line and then by one word."""
    gaps = [below - above > 1 for (above, _), (below, _) in pairwise(sample)]
    spaces = [" " in cells[0].strip() for _, cells in sample[:2]]
    return len(gaps) > 1 and gaps[0] and not any(gaps[1:]) and spaces == [True, False]


def _commonest(widths: list[int]) -> int:
    return Counter(sorted(widths, reverse=True)).most_common(1)[0][0]


def _check_rival(name: str, sample: list[Record]) -> None:
    """Refuse if a later row, wider or below a blank line, could be the header instead."""
    first, header = sample[0]
    for place, ((above, _), (line, cells)) in enumerate(pairwise(sample[:6]), 1):
        set_apart = line - above > 1 or used_width(cells) > used_width(header)
        if set_apart and cells != header and not any(map(_is_value, cells)):
            below = [row for _, row in sample[place + 1 :]]
            prose = place == 1 and _is_prose(header) and not _is_prose(cells)
            if _filled(cells) >= used_width(header) and (prose or _names_values(cells, below)):
                raise unclear(name, first, line)


def unclear(name: str, one: int, other: int) -> Refused:
    return Refused(
        f"{name}: it is unclear whether line {one} or line {other} names the columns. "
        f"Pass {option('header', one)} or {option('header', other)}."
    )


def _is_prose(cells: list[str]) -> bool:
    return len(cells) > 1 and " " in cells[0].strip() and cells[1].startswith(" ")


def _is_title(cells: list[str], usual: int, sure: bool = False) -> bool:
    """A comment, or one phrase. In a narrow table one word may be a header with a name missing."""
    first = cells[0].strip()
    if first.startswith("#") and (used_width(cells) < usual or _is_prose(cells)):
        return True
    if _filled(cells) > 1 or (not first and usual <= 2):
        return False
    return not sure or usual > 2 or " " in first


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_value(cell: str) -> bool:
    return is_numeric(cell) or bool(_DATE.match(cell))


def _column(rows: list[list[str]], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row) and row[column].strip()]


def _holds_values(rows: list[list[str]], column: int) -> bool:
    cells = _column(rows, column)
    return bool(cells) and sum(map(_is_value, cells)) >= 0.8 * len(cells)


def _names_values(cells: list[str], below: list[list[str]]) -> bool:
    """A word above numbers or dates is a column's name."""
    return any(
        cell.strip() and not _is_value(cell) and _holds_values(below, column)
        for column, cell in enumerate(cells)
    )


def _data_in(cells: list[str], below: list[list[str]]) -> str | None:
    """A cell of the supposed header that is more like data than like a name."""
    below = [row for row in below if row != cells]
    if _names_values(cells, below):
        return None
    years = [cell for cell in cells if _YEAR.fullmatch(cell)]
    for column, cell in enumerate(cells):
        values = _column(below, column)
        if len(years) > 1 and cell in years and not (values and all(map(_YEAR.fullmatch, values))):
            continue  # a column for each year
        if _is_value(cell) and (not below or _holds_values(below, column)):
            return cell
        if values.count(cell) > 1:
            return cell
    return None
