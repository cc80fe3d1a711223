"""Give the quotes in an answer their places. One answer can serve rows in many places."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from rlmc.ir.quote_search import skeleton
from rlmc.ir.quotes import Quote, inside
from rlmc.ir.rows import Row
from rlmc.models.forms.quoting import Quotable
from rlmc.planner.quoting import Texts, placed
from rlmc.runtime.outcomes import Unanswered


def placed_in(answer: Row, rows: Sequence[Row], texts: Texts) -> Row | Unanswered:
    return _placed(answer, lambda _: (text for row in rows for text in texts(row)))


def _placed(answer: Row, quotable: Quotable) -> Row | Unanswered:
    try:
        return placed(answer, quotable)
    except ValueError as error:  # it was checked when it came, but perhaps against other rows
        return Unanswered(f"the answer was rejected: {error}", "unreadable")


class GroupQuotes:
    """The quotes of one reduce. At every level of its tree they come from the group's own rows."""

    def __init__(self, rows: Callable[[], Iterable[Row]], texts: Texts) -> None:
        self._rows, self._texts = rows, texts
        self._known: dict[str, Quote] = {}

    def quotable(self, quote: Quote) -> Iterator[str | Quote]:
        """Most quotes are handed up as they were, so the rows are seldom read again."""
        if known := self._known.get(skeleton(quote.text)):
            yield known
        for row in self._rows():
            yield from self._texts(row)

    def from_rows(self, answer: Row, rows: Sequence[Row]) -> Row | Unanswered:
        """For the answer about some of the group's rows."""
        found = placed_in(answer, rows, self._texts)
        for quote in inside(found, Quote):
            self._known.setdefault(skeleton(quote.text), quote)
        return found

    def from_answers(self, answer: Row, answers: Sequence[Row]) -> Row | Unanswered:
        """For the answer that combines these."""
        return _placed(answer, lambda quote: chain(inside(answers, Quote), self.quotable(quote)))
