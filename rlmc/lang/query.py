"""A lazy, immutable query."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NoReturn, Self, TypeVar

from rlmc.display import as_html
from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.lang.aggregates import aggregate
from rlmc.lang.arguments import count_of, names_of
from rlmc.lang.builder import located, no_operator
from rlmc.lang.expressions import Expression
from rlmc.lang.locations import caller
from rlmc.lang.plain import PlainOperators
from rlmc.lang.semantic import SemanticOperators
from rlmc.lang.windows import windowed

AnyQuery = TypeVar("AnyQuery", bound="Query")


class Query(SemanticOperators, PlainOperators):
    """Rows that have not been computed yet. Building one reads no data and spends nothing.

    >>> def long_lines(P) -> rlmc.Query:
    ...     return P.lines().where("len(text) > 3").select("text")
    >>> rlmc.run(long_lines, ["owl", "heron"]).value
    [{'text': 'heron'}]
    """

    def group_by(self, *columns: str) -> "Groups[Self]":
        """Group the rows. Groups come in first-seen order.

        >>> program = lambda P: P.lines().group_by("text").agg(n="count()")
        >>> rlmc.run(program, ["owl", "wren", "owl"]).value
        [{'text': 'owl', 'n': 2}, {'text': 'wren', 'n': 1}]
        """
        return Groups(self, columns)

    def agg(self, /, **columns: str) -> Self:
        """One row of aggregates over all the rows, such as `n="count()"`.

        >>> rlmc.run(lambda P: P.rows().agg(total="sum(n)"), [{"n": 2}, {"n": 1}]).value
        [{'total': 3}]
        """
        return self.group_by().agg(**columns)

    @located
    def count(self) -> Self:
        """The number of rows, as a single value.

        >>> rlmc.run(lambda P: P.lines().count(), ["owl", "wren"]).value
        2
        """
        return self._then(nodes.Value(self.agg(count="count()")._node, "count"))

    _repr_html_ = as_html

    def __bool__(self) -> NoReturn:
        raise Refused(f"{caller()}: A query has no value until it is run, so `if` cannot test it.")

    def __iter__(self) -> NoReturn:
        raise Refused(f"{caller()}: A query has no rows until it is run. Return it instead.")

    if not TYPE_CHECKING:  # so that an editor marks a misspelt operator
        __getattr__ = no_operator


@dataclass(frozen=True)
class Groups(Generic[AnyQuery]):
    _query: AnyQuery
    _by: Sequence[str]

    @located
    def agg(self, /, **columns: str) -> AnyQuery:
        """One row for each group, with aggregates such as `n="count()"`.

        >>> program = lambda P: P.rows().group_by("k").agg(most="max(n)")
        >>> rlmc.run(program, [{"k": "a", "n": 2}, {"k": "a", "n": 5}]).value
        [{'k': 'a', 'most': 5}]
        """
        query = self._query
        return query._then(aggregate(query._rows, names_of(self._by), query._columns(columns)))

    @located
    def derive(self, /, **columns: Expression) -> AnyQuery:
        """Add columns that use the group: aggregates, `row_number()`, `lag(x)`, `lead(x)`.

        Every row keeps its place.

        >>> program = lambda P: P.rows().group_by("k").derive(share="n / sum(n)").select("share")
        >>> rlmc.run(program, [{"k": "a", "n": 1}, {"k": "b", "n": 5}, {"k": "a", "n": 3}]).value
        [{'share': 0.25}, {'share': 1.0}, {'share': 0.75}]
        """
        query = self._query
        return query._then(windowed(query._rows, names_of(self._by), query._columns(columns)))

    @located
    def limit(self, n: int, /) -> AnyQuery:
        """The first `n` rows of each group, in their places.

        >>> program = lambda P: P.rows().sort("n", descending=True).group_by("k").limit(1)
        >>> rlmc.run(program, [{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "a", "n": 3}]).value
        [{'k': 'a', 'n': 3}, {'k': 'b', 'n': 2}]
        """
        query = self._query
        size = count_of("limit", query._value(n), least=0)
        return query._then(nodes.GroupLimit(query._rows, names_of(self._by), size))

    if not TYPE_CHECKING:
        __getattr__ = no_operator
