"""Warn when text that looks like amounts is put in order, since "$900" comes after "$1200"."""

import contextlib
from collections.abc import Iterator, Sequence

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.amounts import looks_like_amount
from rlmc.ir.columns import prefixed
from rlmc.ir.expressions import Call, Const, walk
from rlmc.ir.rows import Row, Schema
from rlmc.ir.terms import Term, term
from rlmc.planner.encoders import ROW_ERRORS

ROWS_SEEN = 200
_ORDERING = ("<", "<=", ">", ">=", "min", "max")


def ordered_texts(node: nodes.Node, position: int, schema: Schema) -> list[Term]:
    """What the node orders or compares in the rows of one input, and may be text."""
    parts = [part for expr in node.expressions or () for part in walk(expr)]
    compared = [
        a for p in parts if isinstance(p, Call) and p.function in _ORDERING for a in p.arguments
    ]
    found = []
    for expr in [*node.ordered, *compared]:
        with contextlib.suppress(Refused):  # it is about another input
            found.append(term(expr, _as_named(node, position, schema)))
    safe = [each for each in found if not (isinstance(each.expr, Const) or node.is_opaque)]
    return [each for each in safe if each.kind in ("text", "any")]


def warnings(node: nodes.Node, position: int, schema: Schema, rows: Sequence[Row]) -> Iterator[str]:
    for ordered in ordered_texts(node, position, schema):
        texts = []
        for row in rows[:ROWS_SEEN]:
            with contextlib.suppress(*ROW_ERRORS):
                value = ordered.evaluate(dict(_as_named(node, position, row)))
                texts += [value] if isinstance(value, str) and value.strip() else []
        amounts = list(filter(looks_like_amount, texts))
        # Digits of one length, as in postcodes, are in the same order either way.
        are_codes = all(map(str.isdigit, amounts)) and len(set(map(len, amounts))) == 1
        if 2 * len(amounts) > len(texts) and not are_codes:
            yield (
                f"{node.at}: {ordered.expr} holds text such as {amounts[0]!r:.40}, so {node.name} "
                f"orders it by its characters, with '9' above '10'. For its number, write "
                f"float({ordered.expr})."
            )


def _as_named(node: nodes.Node, position: int, columns: Schema) -> Schema:
    return prefixed(nodes.SIDES[position], columns) if isinstance(node, nodes.Pairing) else columns
