"""A row's keys, and its text for a model. The executor and the estimator share these."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import regex

from rlmc.ir import nodes
from rlmc.ir.columns import reader, unprefixed
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import Task
from rlmc.ir.terms import comparable, operand
from rlmc.ir.values import identity
from rlmc.models.forms.base import payload, sides

Encoder = Callable[[Row], str | None]

ROW_ERRORS = (
    *(ArithmeticError, AttributeError, LookupError, RecursionError, TimeoutError, TypeError),
    *(ValueError, re.error, regex.error),
)
"""What bad data can make an expression raise."""


def is_none(value: Any) -> bool:
    return value is None


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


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


def encoder(
    inputs: Sequence[str], schema: Schema, empty: Callable[[Any], bool] = is_none
) -> Encoder:
    """The text that a model is sent for a row. There is none if every input is `empty`."""
    readers = [reader(path, schema) for path in inputs]

    def encode(row: Row) -> str | None:
        values = [read(row) for read in readers]
        return None if all(map(empty, values)) else payload(inputs, values)

    return encode


def side_encoders(task: Task, *schemas: Schema) -> list[Encoder]:
    """A model would take two blank rows for the same, so neither is sent."""
    named = zip(sides(task), schemas, strict=False)
    return [encoder([*map(unprefixed, names)], schema, is_blank) for names, schema in named]
