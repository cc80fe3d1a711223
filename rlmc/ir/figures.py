"""Whether an extracted number or date appears in its own quote."""

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any

from rlmc.ir.quotes import as_words, inside

Figure = int | float | Decimal | date

_KINDS: tuple[type[Figure], ...] = int, float, Decimal, date
_NUMBER = re.compile(r"[.,]?\d+(?:[.,'’]\d+|\s\d{3}\b)*")
_GROUPED = re.compile(r"\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


def figures_in(value: Any) -> list[Figure]:
    return [each for each in inside(as_words(value), _KINDS) if not isinstance(each, bool)]


def appears(figure: Figure, text: str) -> bool:
    """In digits, with either decimal mark. A date's month may be an English word.

    >>> appears(1200.5, "EUR 1.200,50"), appears(200, "EUR 1,200"), appears(30, "thirty days")
    (True, False, False)
    >>> appears(date(2024, 3, 1), "the 1st of March, 2024")
    True
    """
    if not isinstance(figure, date):
        return abs(Decimal(str(figure))) in _numbers(text)
    numbers = [int(digits) for digits in re.findall(r"(?<!\d)\d{1,4}(?!\d)", text)]
    is_named = re.search(rf"\b{_MONTHS[figure.month - 1]}", text, re.IGNORECASE)
    year = figure.year if figure.year in numbers else figure.year % 100
    wanted = [year, figure.day] if is_named else [year, figure.day, figure.month]
    return all(numbers.count(number) >= wanted.count(number) for number in wanted)


def _numbers(text: str) -> Iterator[Decimal]:
    for written in _NUMBER.findall(text):
        for each in {re.sub(r"['’\s]", "", written), *written.split()}:
            for reading in each, each.translate(str.maketrans(",.", ".,")):
                try:
                    yield Decimal(
                        reading.replace(",", "") if _GROUPED.fullmatch(reading) else reading
                    )
                except InvalidOperation:
                    continue
