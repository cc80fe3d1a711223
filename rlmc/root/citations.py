"""Look up in the input the quotes that a root's answer holds.

An operator checks a quote only against the text that it was given, and the root's code may have
made that text, or the quote itself. So every citation is found again in the input.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.quote_search import find
from rlmc.ir.quotes import Quote, inside, is_written_quote, replacing, texts_in
from rlmc.ir.values import jsonable
from rlmc.sources.places import PLACE, Place
from rlmc.sources.source import Source

MOST_CITED = 100
_LEAST_EMBEDDED = 12  # characters. A shorter quote could be in a longer text by chance.
_IN_QUOTATION_MARKS = re.compile(r'(?:"([^"\n]*)"|“([^”\n]*)”)')
_LEAST_WORDS = 5  # fewer in quotation marks are more likely a label or a title


@dataclass(frozen=True)
class Cited:
    value: Any
    """The answer, with each `Quote` object in it given its true place."""
    citations: list[Quote]
    missing: list[Quote]


def cite(value: Any, inputs: Mapping[str, Source], known: Sequence[Quote]) -> Cited:
    """`known` are the quotes that the code has been given, whose words the answer may repeat."""
    typed, leaves = list(inside(value, Quote)), list(_leaves(jsonable(value)))
    written = [leaf for leaf in leaves if isinstance(leaf, Quote)]
    claimed = dict.fromkeys([*typed, *written, *(_repeated(leaves, known) if known else ())])
    if isinstance(value, str):
        spans = (straight or curly for straight, curly in _IN_QUOTATION_MARKS.findall(value))
        long = [span.strip(" .,") for span in spans if len(span.split()) >= _LEAST_WORDS]
        claimed |= {Quote(span): None for span in long if not any(span in q.text for q in claimed)}
    wanted = list(dict.fromkeys([*typed, *islice(claimed, MOST_CITED)]))
    found = locate(wanted, inputs)
    citations = list(dict.fromkeys(found[quote] for quote in wanted if quote in found))
    missing = [quote for quote in wanted if quote not in found]
    placed = replacing(value, Quote, lambda quote: found.get(quote, quote)) if typed else value
    return Cited(placed, citations[:MOST_CITED], missing)


def locate(quotes: Iterable[Quote], inputs: Mapping[str, Source]) -> dict[Quote, Quote]:
    """Each that is in the input, at the place that it claims if it is there, or else its first."""
    found: dict[Quote, Quote] = {}
    pending = dict.fromkeys(quotes)
    for text, place in _texts(inputs) if pending else ():
        for quote in list(pending):
            is_its_file = quote.file in (None, place.file)
            start = -1
            if quote.offset is not None and place.offset is not None:
                start = quote.offset - place.offset
            if is_its_file and start >= 0 and quote.text and text.startswith(quote.text, start):
                span, is_settled = (start, start + len(quote.text)), True
            elif quote in found and not (quote.file and is_its_file and start < len(text)):
                continue
            elif searched := find(quote.text, text):
                span, is_settled = searched, is_its_file and start < len(text)
            else:
                continue
            # A table's quote has only a file. The first line with its words may be another row's.
            is_of_a_row = quote.file and is_its_file and quote.offset is None
            at = Place(place.file) if is_of_a_row else place.at(text, span[0])
            found[quote] = Quote(text[slice(*span)], at.file, at.page, at.line, at.offset)
            if is_settled:
                del pending[quote]
        if not pending:
            break
    return found


def as_dicts(value: Any) -> Any:
    """The value as the sandbox holds it."""
    return replacing(value, Quote, dataclasses.asdict)


def _texts(inputs: Mapping[str, Source]) -> Iterator[tuple[str, Place]]:
    for source in inputs.values():
        try:
            table = source.documents()
        except Refused:  # one is too long for a row
            table = source.chunks(2000, 200, None)
        yield from ((row["text"] or "", row[PLACE]) for row in table.read_with([PLACE]))
        if source.kind == "table":  # a cell may differ from its raw text, which escapes it
            for row in source.rows().read_with([PLACE]):
                cells = jsonable([cell for name, cell in row.items() if name != PLACE])
                yield from ((text, row.get(PLACE) or Place()) for text in texts_in(cells))


def _leaves(value: Any) -> Iterator[Any]:
    """The scalars and the quotes of a JSON value, in order."""
    if is_written_quote(value):
        yield Quote(**{**value, "file": value["file"] or None})
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield value


def _repeated(leaves: Sequence[Any], known: Sequence[Quote]) -> Iterator[Quote]:
    """The known quotes whose words are in the answer's own text."""
    given = {leaf.text for leaf in leaves if isinstance(leaf, Quote)}
    whole = "\n".join(leaf for leaf in leaves if isinstance(leaf, str))
    quoted = (q for q in known if len(q.text) >= _LEAST_EMBEDDED and q.text not in given)
    return islice((quote for quote in quoted if quote.text in whole), MOST_CITED)
