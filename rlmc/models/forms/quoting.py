"""What a model is told about quotes, and the test that each must pass."""

from collections.abc import Callable, Iterable

from rlmc.ir.quote_search import Span, find
from rlmc.ir.quotes import Quote
from rlmc.ir.values import encode

RULE = (
    "Each quote is one unbroken passage of the input, copied word for word. It is checked, so "
    "leave nothing out of it and correct nothing."
)

Quotable = Callable[[Quote], Iterable[str | Quote]]
"""Gives the texts in which to look for a quote, likeliest first."""


def located(quote: Quote, quotable: Quotable) -> tuple[str | Quote, Span]:
    """The first text that holds the quote, and where. Raises ValueError, worded for the model."""
    if not quote.text.strip():
        raise ValueError("a quote is empty. Copy a passage word for word")
    for source in quotable(quote):
        if span := find(quote.text, _text(source)):
            return source, span
    shown = encode(quote.text if len(quote.text) <= 200 else f"{quote.text[:200]}…")
    raise ValueError(f"the quote {shown} is not in the text. Copy one passage word for word")


def _text(source: str | Quote) -> str:
    return source.text if isinstance(source, Quote) else source
