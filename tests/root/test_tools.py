"""A tool's arguments arrive in the types that it declares."""

import functools
from dataclasses import dataclass
from datetime import date

import pydantic
import pytest

from tests.root.harness import final, run_turns


class Order(pydantic.BaseModel):
    item: str
    due: date


@dataclass
class Receipt:
    weekday: int


def book(order: "Order", *counts: int, rush: bool = None, note=None, **days: date) -> Receipt:  # noqa: RUF013
    """Book an order."""
    return Receipt(order.due.weekday() + sum(counts) + sum(day.day for day in days.values()))


@pytest.mark.parametrize("tool", [book, functools.partial(book, rush=True)])
def test_arguments_become_their_types(tool):
    code = "Final = book({'item': 'a', 'due': '2024-05-01'}, '10', rush=True, start='2024-01-20')"
    assert final(code, book=tool) == {"weekday": 32}


def test_a_default_may_be_passed_whatever_its_type():
    code = "Final = book({'item': 'a', 'due': date(2024, 5, 1)}, rush=None, note=[1])"
    assert final(code, book=book) == {"weekday": 2}


def test_a_wrong_argument_never_reaches_the_tool():
    called = []

    def record(order: Order):
        called.append(order)

    [step], _ = run_turns("record({'item': 'a', 'due': 'soon'})", record=record)
    assert "order['due']: Input should be a valid date" in step.error and not called


def test_a_type_that_cannot_be_validated_is_passed_as_it_is():
    class Handle:
        pass

    def echo(a: Handle, b: "Unknown", c: int):  # noqa: F821
        return [a, b, c]

    assert final("Final = echo(1, 2, '3')", echo=echo) == [1, 2, 3]


def test_the_root_sees_the_fields(scripted):
    models = scripted("Final = 1")
    models.ask(tools=[book])
    assert '"due":{"format":"date"' in models.turns[0].prompt
    assert '"weekday"' in models.turns[0].prompt
