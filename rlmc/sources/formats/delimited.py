"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.sources import limits
from rlmc.sources.document import Document, line_batches, line_ends
from rlmc.sources.file import File
from rlmc.sources.formats.grid import EMPTY, SAMPLE, Grid
from rlmc.sources.formats.header import Record, unclear
from rlmc.sources.options import NONE, option
from rlmc.sources.source import Table

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\ud800"  # valid text never holds it
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's own first line
_FENCE = re.compile(r"```\w*\s*")
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,\d+\s*")
_PROSE_COMMA = re.compile(r", |(?<=\d),(?=\d)")


class _BadQuotes(Refused):
    pass


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    spaced: bool = False
    """A space follows each delimiter."""

    def records(self, name: str, lines: Iterable[str], strict: bool = True) -> Iterator[Record]:
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        line = 1
        try:
            for cells in reader:
                if cells and (cells[0].strip() or any(map(str.strip, cells))):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.too_long(f"{name}, line {line}: a cell") from None
            fault = "is never closed" if "end of data" in str(error) else "is followed by more text"
            raise _BadQuotes(
                f"{name}, line {line}: a quoted cell {fault}. Write a quote inside a cell as two. "
                f"If quotes are ordinary text in this file, pass {option('quote', NONE)}."
            ) from None


def table(file: File, as_text: frozenset[str]) -> Table:
    # The limit is shared by the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW))
    header = file.options.header or 0
    sample = list(islice(_lines(file), max(0, header - 1), header + SAMPLE))
    if not any(map(str.strip, sample)) and not any(map(str.strip, _lines(file))):
        return EMPTY
    dialect = _dialect(file, sample)
    try:
        return _read(file, dialect, as_text)
    except _BadQuotes:
        if file.options.quote is not None:
            raise
        if dialect.delimiter in ("\t", _NO_DELIMITER):  # such files often have no quoting at all
            other, how = replace(dialect, quote=None), "quotes are read as ordinary text"
        elif _escapes_quotes(file):
            other, how = replace(dialect, escape="\\"), "backslashes are read as escapes"
        else:
            raise
    found = _read(file, other, as_text)
    if not as_text:
        notice(f"{file.name} does not follow CSV's rules for quotes, so {how}.")
    return found


def _lines(file: File) -> Iterator[str]:
    batches = line_batches(Document(file.name, file.blocks(newline="")))
    # Files that were put end to end each bring their byte order mark.
    lines = map(str.removeprefix, chain.from_iterable(batches), repeat("\ufeff"))
    first = next(lines, "")
    if _FENCE.fullmatch(first):  # a Markdown code fence, as chat models write
        return chain(["\n"], ("\n" if line.strip() == "```" else line for line in lines))
    return chain(["\n" if _DECLARED.fullmatch(first) else first], lines)


def _read(file: File, dialect: _Dialect, as_text: frozenset[str]) -> Table:
    if dialect.delimiter == "\t" and dialect.quote and file.options.quote is None:
        _check_swallowed_rows(file, dialect)
    grid = Grid(
        file.name, file.options, lambda: dialect.records(file.name, _lines(file)), dialect.delimiter
    )
    return grid.table(as_text)


def _escapes_quotes(file: File) -> bool:
    """Whether the file has escaped quotes, and no backslash that escaping would lose."""
    escaped = {char for line in _lines(file) for char in re.findall(r"(?s)\\(.?)", line)}
    return '"' in escaped and escaped <= {'"', "\\"}


def _check_swallowed_rows(file: File, dialect: _Dialect) -> None:
    """In a file with no quoting, two stray quotes would make one cell of the rows between them."""
    if not any('"' in block for block in file.blocks()):
        return
    if len({line.count("\t") for line in _lines(file) if line.strip()}) > 1:
        return
    records = dialect.records(file.name, _lines(file))
    if spans := [line for line, cells in records if line_ends("".join(cells))]:
        raise Refused(
            f"{file.name}, line {spans[0]}: it is unclear whether a quote starts a cell of several "
            f"lines. If so, pass {option('quote', chr(34))}. If not, pass {option('quote', NONE)}."
        )


def _dialect(file: File, sample: list[str]) -> _Dialect:
    declared = _DECLARED.fullmatch(next(file.blocks()).partition("\n")[0])
    delimiter = file.options.delimiter or (declared[1] if declared else _delimiter(file, sample))
    delimiter = _NO_DELIMITER if delimiter in (NONE, '"') else delimiter
    split = [line.rstrip("\r\n").split(delimiter) for line in sample if delimiter in line]
    first = split[0] if split else []
    quote = file.options.quote or '"'
    if not file.options.quote and first and all(re.fullmatch(r" ?'.*'", cell) for cell in first):
        quote = "'"
    spaced = bool(split) and all(cells[1].startswith(" ") or not cells[1] for cells in split[:2])
    spaced = spaced and all(cell.startswith(" ") for cell in first[1:])
    return _Dialect(delimiter, None if quote == NONE else quote, spaced=spaced or delimiter == " ")


def _delimiter(file: File, sample: list[str]) -> str:
    """The one that cuts the most rows into the same number of cells."""
    # csv.Sniffer fails on a title above the header and on a lone column, and hides a tie.
    scores = {mark: _score(file, mark, sample) for mark in _DELIMITERS}
    best = max(scores.values())
    tied = [mark for mark in _DELIMITERS if scores[mark] == best]
    if not best or (file.format == "text" and not file.options.format and best < 0.7):
        if file.format == "text" and file.options.header is None:
            raise Refused(
                f"{file.name} does not look like a table. Read it with P.lines(), P.chunks() or "
                f"P.documents(), or pass {option('format', 'csv')}."
            )
        if not best:
            return NONE
    if "\t" in tied:
        return "\t"
    body = "".join(sample[1:])
    if len(tied) > 1 and tied[0] == "," and "," not in _PROSE_COMMA.sub("", body):
        del tied[0]
    if len(tied) > 1:
        raise Refused(
            f"{file.name}: it is unclear whether {tied[0]!r} or {tied[1]!r} separates the cells. "
            f"Pass {option('delimiter', tied[0])} or {option('delimiter', tied[1])}."
        )
    if tied == [","] and file.options.header is None:
        _check_lone_column(file, sample)
    return tied[0]


def _score(file: File, delimiter: str, sample: list[str]) -> float:
    quote = None if file.options.quote == NONE else file.options.quote or '"'
    if delimiter == quote:
        return 0
    dialect = _Dialect(delimiter, quote, spaced=True)
    records = list(dialect.records(file.name, sample, strict=False))
    widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
    if not widths:
        return 0
    ((width, count),) = widths.most_common(1)
    whole = len(records[0][1]) == 1
    if whole and (file.options.header or not _is_titled(records, width, sample)):
        return 0
    return count / len(records)


def _is_titled(records: list[Record], width: int, sample: list[str]) -> bool:
    """Whether an undivided first line may be a title, and not the name of the only column."""
    place = next(at for at, (_, cells) in enumerate(records) if len(cells) == width)
    line, widths = sample[records[place][0] - 1], [len(cells) for _, cells in records[place:]]
    if _DECIMAL_COMMA.fullmatch(line):
        return False
    # Commas in prose fall anywhere, so those must agree in number.
    regular = widths.count(width) if ", " in line else len(widths) - widths.count(1)
    return regular > max(1, 0.8 * len(widths))


def _check_lone_column(file: File, sample: list[str]) -> None:
    """A word above `this, that` may be a title, or the name of a column of prose."""
    line = next(number for number, text in enumerate(sample, 1) if text.strip())
    if "," not in sample[line - 1] and ", " in "".join(sample[line : line + 1]):
        raise unclear(file.name, line, line + 1)
