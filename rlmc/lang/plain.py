"""The operators that cost nothing."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Literal, Self

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.expressions import Ref
from rlmc.ir.patterns import LinePattern
from rlmc.lang.arguments import count_of, error_mode, keys_of, names_of
from rlmc.lang.builder import Builder, located, rows_of
from rlmc.lang.expressions import Expression
from rlmc.lang.joins import check_kind
from rlmc.lang.subqueries import with_constants
from rlmc.lang.windows import windowed


class PlainOperators(Builder):
    @located
    def where(self, condition: Expression, /) -> Self:
        """Keep the rows for which the condition is true.

        >>> rlmc.run(lambda P: P.rows().where("n < 2"), [{"n": 2}, {"n": 1}, {"n": 2}]).value
        [{'n': 1}]
        """
        return self._then(nodes.Where(self._rows, self._read(condition)))

    @located
    def derive(self, /, **columns: Expression | Builder) -> Self:
        """Add or replace columns. Each may use the ones before it.

        A query that gives a single value becomes a column, which a model is sent once a request.

        `row_number()`, `lag(x)` and `lead(x)` go by the order of the rows.

        >>> rlmc.run(lambda P: P.rows().derive(twice="2 * n"), [{"n": 2}]).value
        [{'n': 2, 'twice': 4}]
        """
        node = self._rows
        for is_query, some in groupby(columns.items(), lambda each: isinstance(each[1], Builder)):
            if is_query:
                node = with_constants(node, dict(some))
            else:
                node = windowed(node, None, self._columns(dict(some)))
        return self._then(node)

    @located
    def select(self, /, *names: str, **columns: Expression) -> Self:
        """Keep only these columns.

        >>> rlmc.run(lambda P: P.lines().select("text", size="len(text)"), "owl").value
        [{'text': 'owl', 'size': 3}]
        """
        kept = tuple((name, Ref(name)) for name in names_of(names))
        if not kept and not columns:
            raise Refused("select needs at least one column.")
        return self._then(nodes.Select(self._rows, kept + self._columns(columns)))

    @located
    def rename(self, /, **names: str) -> Self:
        """Rename columns, as in `new="old"`.

        >>> rlmc.run(lambda P: P.rows().rename(price="Unit price"), [{"Unit price": 2}]).value
        [{'price': 2}]
        """
        old = names_of(list(names.values()))
        if not old or len(set(old)) < len(old):
            raise Refused('rename takes one new name for each column, as in rename(new="old").')
        return self._then(nodes.Rename(self._rows, tuple(zip(old, names, strict=True))))

    @located
    def drop(self, /, *columns: str) -> Self:
        """Keep all columns but these.

        >>> rlmc.run(lambda P: P.rows().drop("b"), [{"a": 1, "b": 2}]).value
        [{'a': 1}]
        """
        if not columns:
            raise Refused("drop needs at least one column.")
        return self._then(nodes.Drop(self._rows, names_of(columns)))

    @located
    def chunks(self, column: str, /, tokens: int = 300, overlap: int = 0) -> Self:
        """One row for each chunk of a text column.

        The chunk replaces the column. A row whose text is None or blank gives none.

        >>> program = lambda P: P.rows().chunks("body", tokens=4)
        >>> rlmc.run(program, [{"id": 1, "body": "One owl. Two cats."}]).value
        [{'id': 1, 'body': 'One owl.'}, {'id': 1, 'body': 'Two cats.'}]
        """
        [column], size = names_of([column]), count_of("tokens", tokens, least=4)
        if count_of("overlap", overlap, least=0) >= size:
            raise Refused(f"overlap ({overlap}) must be less than tokens ({tokens}).")
        return self._then(nodes.Chunks(self._rows, column, size, overlap))

    @located
    def parse(self, pattern: str, /, **types: Any) -> Self:
        """Fill the pattern's `{fields}` from `text`. A row that does not match has failed.

        >>> program = lambda P: P.lines().parse("{n} {bird}s", n=int).select("n", "bird")
        >>> rlmc.run(program, "3 owls").value
        [{'n': 3, 'bird': 'owl'}]
        """
        on_error = error_mode(types.pop("on_error", None)) or "fail"
        LinePattern(pattern, types)
        return self._then(nodes.Parse(self._rows, pattern, tuple(types.items()), on_error))

    @located
    def explode(self, column: str, /, *others: str) -> Self:
        """One row for each item of a list column. Several lists are paired item by item.

        >>> rlmc.run(lambda P: P.rows().explode("n"), [{"n": [1, 2]}, {"n": []}]).value
        [{'n': 1}, {'n': 2}]
        """
        [column], rest = names_of([column]), names_of(others)
        return self._then(nodes.Explode(self._rows, column, rest))

    @located
    def distinct(self, *columns: str) -> Self:
        """The first row with each value of these columns, or of all columns.

        >>> rlmc.run(lambda P: P.rows().distinct("n"), [{"n": 2}, {"n": 1}, {"n": 2}]).value
        [{'n': 2}, {'n': 1}]
        """
        return self._then(nodes.Distinct(self._rows, names_of(columns)))

    @located
    def sort(self, *keys: Expression, descending: bool | Sequence[bool] = False) -> Self:
        """A stable sort. None comes last in either direction.

        >>> rlmc.run(lambda P: P.rows().sort("n"), [{"n": 2}, {"n": 1}, {"n": 2}]).value
        [{'n': 1}, {'n': 2}, {'n': 2}]
        """
        directions = descending if isinstance(descending, Sequence) else [descending] * len(keys)
        if not keys or len(directions) != len(keys):
            raise Refused("sort needs a key, and descending is one bool or one for each key.")
        order = tuple(zip(map(self._read, keys), map(bool, directions), strict=True))
        return self._then(nodes.Sort(self._rows, order))

    @located
    def limit(self, n: int, /) -> Self:
        """The first `n` rows. Only as much is read as they need.

        >>> rlmc.run(lambda P: P.rows().limit(1), [{"n": 2}, {"n": 1}, {"n": 2}]).value
        [{'n': 2}]
        """
        return self._then(nodes.Limit(self._rows, count_of("limit", self._value(n), least=0)))

    @located
    def sample(self, n: int, /, seed: int | None = None) -> Self:
        """`n` rows drawn at random, in input order.

        With no `seed`, the run's is used.

        >>> rlmc.run(lambda P: P.rows().sample(2).count(), [{"n": 2}, {"n": 1}, {"n": 2}]).value
        2
        """
        seed = seed if seed is None else count_of("seed", self._value(seed), least=0)
        size = count_of("sample", self._value(n), least=0)
        return self._then(nodes.Sample(self._rows, size, seed))

    @located
    def join(
        self,
        other: Builder,
        /,
        on: Expression | Sequence[str],
        how: Literal["inner", "left", "outer", "semi", "anti"] = "inner",
    ) -> Self:
        """Join on shared key columns, or on an expression over `left.x` and `right.x`.

        `how="left"` also keeps the left rows that have no partner, and `"outer"` those of both
        sides. `"semi"` gives just the left rows that have one, and `"anti"` those that have none.

        >>> program = lambda P: P["a"].rows().join(P["b"].rows(), on="k", how="left")
        >>> rlmc.run(program, {"a": [{"k": 1}, {"k": 2}], "b": [{"k": 1, "v": "x"}]}).value
        [{'k': 1, 'v': 'x'}, {'k': 2, 'v': None}]
        """
        check_kind(how)
        keys = keys_of(on)
        equal = tuple((Ref(key), Ref(key)) for key in keys)
        condition = None if keys else self._read(on)
        return self._then(
            nodes.Join(self._rows, rows_of(other), how=how, shared=keys, on=condition, equal=equal)
        )

    @located
    def union(self, /, *others: Builder) -> Self:
        """These rows, then the others'. Columns match by name.

        A column that a part lacks is None there.

        >>> program = lambda P: P["a"].rows().union(P["b"].rows())
        >>> rlmc.run(program, {"a": [{"n": 1}], "b": [{"n": 2, "new": True}]}).value
        [{'n': 1, 'new': None}, {'n': 2, 'new': True}]
        """
        if not others:
            raise Refused("union needs another query, as in a.union(b).")
        return self._then(nodes.Union((self._rows, *map(rows_of, others))))
