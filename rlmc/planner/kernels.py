"""A row's keys, and its text for a model. The executor and the estimator share these."""

import re
from collections.abc import Callable, Sequence

import regex

from rlmc.ir import nodes
from rlmc.ir.columns import reader, unprefixed
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import Task
from rlmc.ir.terms import comparable, operand
from rlmc.ir.values import identity
from rlmc.models.forms.base import payload
from rlmc.models.forms.pairs import sides

Encoder = Callable[[Row], str | None]

ROW_ERRORS = (
    *(ArithmeticError, AttributeError, LookupError, RecursionError, TimeoutError, TypeError),
    *(ValueError, re.error, regex.error),
)
"""What bad data can make an expression raise."""


def keyer(paths: Sequence[str], schema: Schema) -> Callable[[Row], str]:
    readers = [reader(path, schema) for path in paths]
    return lambda row: identity([read(row) for read in readers])


def join_keyers(node: nodes.Pairing, left: Schema, right: Schema) -> list[Encoder]:
    """Each side's hash key. A row with a None or NaN in its key has none, and matches nothing."""
    pairs = [comparable(operand(a, left), operand(b, right)) for a, b in node.equal]

    def keyer_of(side: int) -> Encoder:
        def key(row: Row) -> str | None:
            values = [pair[side].evaluate(row) for pair in pairs]
            return None if any(v is None or v != v for v in values) else identity(values)

        return key

    return [keyer_of(0), keyer_of(1)]


def encoder(inputs: Sequence[str], schema: Schema, skip_empty: bool = True) -> Encoder:
    """The text that a model is sent for a row. There is none if every input is None."""
    readers = [reader(path, schema) for path in inputs]

    def encode(row: Row) -> str | None:
        values = [read(row) for read in readers]
        empty = skip_empty and values.count(None) == len(values)
        return None if empty else payload(inputs, values)

    return encode


def side_encoders(task: Task, *schemas: Schema) -> list[Encoder]:
    named = zip(sides(task), schemas, strict=False)
    return [encoder([unprefixed(name) for name in names], schema) for names, schema in named]
