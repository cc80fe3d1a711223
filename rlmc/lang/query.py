"""A lazy, immutable query and its operators."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn, ParamSpec

from rlmc.errors import Refused, unknown
from rlmc.ir import nodes
from rlmc.ir.expressions import Expr, Ref
from rlmc.ir.patterns import LinePattern
from rlmc.ir.tasks import OnError, Task
from rlmc.lang.aggregates import aggregate
from rlmc.lang.cascades import make_cascade
from rlmc.lang.expressions import Expression, read_expression
from rlmc.lang.locations import blame, caller
from rlmc.lang.tasks import make_demos, make_task

Arguments = ParamSpec("Arguments")
Names = str | Sequence[str]


def located(method: Callable[Arguments, "Query"]) -> Callable[Arguments, "Query"]:
    """Give the new nodes, and any refusal, the caller's file and line."""

    @functools.wraps(method)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> "Query":
        location = caller()
        with blame(location):
            query = method(*args, **kwargs)

        def place(node: nodes.Node) -> nodes.Node:
            return (
                node
                if node.at
                else replace(node.with_children(*map(place, node.children)), at=location)
            )

        return Query(place(query._node), query._parameters)

    return wrapper


@dataclass(frozen=True, repr=False)
class Query:
    """Rows that have not been computed yet. Building one reads no data and spends nothing."""

    _node: nodes.Node
    _parameters: Mapping[str, Any]

    @located
    def map_llm(self, instruction: Any, /, **outputs: Any) -> "Query":
        """Add typed outputs to each row. `instruction` names `{columns}`, or is a signature."""
        tasks = self._tasks("map", instruction, outputs)
        if not tasks[0].outputs:
            raise Refused("map_llm needs an output, as in map_llm('... {text}', topic=str).")
        return self._then(nodes.Map(self._rows, tasks=tasks))

    @located
    def filter_llm(self, instruction: str, /) -> "Query":
        """Keep the rows for which the answer is yes."""
        tasks = self._tasks("filter", instruction, {"keep": bool})
        return self._then(nodes.Filter(self._rows, tasks=tasks))

    @located
    def join_llm(
        self,
        other: "Query",
        instruction: str,
        /,
        *,
        on: Expression | Sequence[str] | None = None,
        candidates: int | None = None,
        symmetric: bool = False,
    ) -> "Query":
        """The pairs for which the answer is yes, with columns `left.x` and `right.x`.

        Every pair is judged, unless `on` or `candidates` (the k most similar right rows) narrows
        them. With `symmetric`, one verdict serves both orders of a pair.
        """
        keys = _keys(on)
        return self._then(
            nodes.JoinLLM(
                self._rows,
                _other(other),
                symmetric,
                candidates=_optional_count("candidates", candidates),
                tasks=self._tasks("join", instruction, {"match": bool}),
                on=None if keys or on is None else self._read(on),
                equal=tuple((Ref(key), Ref(key)) for key in keys),
            )
        )

    @located
    def reduce_llm(self, instruction: Any, /, by: Names | None = None, **outputs: Any) -> "Query":
        """One answer from all the rows, or one for each group. With no outputs, it is text."""
        named = outputs or not isinstance(instruction, str)
        tasks = self._tasks("reduce", instruction, outputs if named else {"summary": str})
        node = nodes.Reduce(self._rows, _names(by), tasks=tasks)
        return self._then(node if named or node.by else nodes.Value(node, "summary"))

    @located
    def rank_llm(self, instruction: str, /, k: int | None = None) -> "Query":
        """The rows, or the top `k`, best first by the criterion in `instruction`."""
        tasks = self._tasks("rank", instruction, {"better": Literal["a", "b"]})
        return self._then(nodes.Rank(self._rows, _optional_count("k", k), tasks=tasks))

    @located
    def resolve_llm(self, instruction: str, /, candidates: int | None = None) -> "Query":
        """Add `entity`, a number shared by the rows that are the same thing."""
        [task] = self._tasks("resolve", instruction, {"match": bool})
        columns = dict.fromkeys(re.sub(r"^(left|right)\.", "", name) for name in task.inputs)
        inputs = tuple(f"{side}.{name}" for side in ("left", "right") for name in columns)
        k = _optional_count("candidates", candidates)
        return self._then(
            nodes.Resolve(self._rows, candidates=k, tasks=(replace(task, inputs=inputs),))
        )

    @located
    def using(
        self,
        *,
        model: Any = None,
        pack: int | None = None,
        examples: Iterable[Mapping[str, Any]] | None = None,
        on_error: OnError | None = None,
        name: str | None = None,
        cheap: Any = None,
        accuracy: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        confidence: float | None = None,
    ) -> "Query":
        """Set options on the semantic operator just before. `parse` takes `on_error` too.

        With a `cheap` model and a target, that model decides the rows that it is sure enough of.
        """
        if on_error not in (None, "fail", "null"):
            raise Refused(f"on_error is 'fail' or 'null', not {on_error!r}.")
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise Refused(f"An operator's name is an identifier, not {name!r}.")
        given = {"model": model, "pack": _optional_count("pack", pack), "name": name}
        options = {k: v for k, v in {**given, "on_error": on_error}.items() if v is not None}
        node = self._rows
        figures = {"accuracy": accuracy, "precision": precision, "recall": recall}
        if any(given is not None for given in (cheap, confidence, *figures.values())):
            task = node.task if isinstance(node, nodes.Semantic) else None
            options["cascade"] = task and make_cascade(
                task, cheap, confidence=confidence, **figures
            )
        if isinstance(node, nodes.Parse) and on_error and len(options) == 1 and not examples:
            return self._then(replace(node, on_error=on_error))
        if not isinstance(node, nodes.Semantic):
            raise Refused("using() goes straight after a semantic operator, such as map_llm.")
        if examples is not None:
            options["demos"] = make_demos(node.task, examples)
        node = replace(node, tasks=(replace(node.task, **options),))
        return self._then(
            self._node.with_children(node) if isinstance(self._node, nodes.Value) else node
        )

    @located
    def where(self, condition: Expression, /) -> "Query":
        """Keep the rows for which the condition is true."""
        return self._then(nodes.Where(self._rows, self._read(condition)))

    @located
    def derive(self, /, **columns: Expression) -> "Query":
        """Add or replace columns. Each may use the ones before it."""
        return self._then(nodes.Derive(self._rows, self._columns(columns)))

    @located
    def select(self, /, *names: str, **columns: Expression) -> "Query":
        """Keep only these columns."""
        kept = tuple((name, Ref(name)) for name in _names(names))
        if not kept and not columns:
            raise Refused("select needs at least one column.")
        return self._then(nodes.Select(self._rows, kept + self._columns(columns)))

    @located
    def parse(self, pattern: str, /, **types: Any) -> "Query":
        """Fill the pattern's `{fields}` from `text`. A row that does not match has failed."""
        on_error = types.pop("on_error", "fail")
        LinePattern(pattern, types)
        parsed = self._then(nodes.Parse(self._rows, pattern, tuple(types.items())))
        return parsed.using(on_error=on_error)

    @located
    def explode(self, column: str, /) -> "Query":
        """One row for each item of a list column. An empty list gives none."""
        return self._then(nodes.Explode(self._rows, *_names([column])))

    @located
    def distinct(self, *columns: str) -> "Query":
        """The first row with each value of these columns, or of all columns."""
        return self._then(nodes.Distinct(self._rows, _names(columns)))

    @located
    def sort(self, *keys: Expression, descending: bool | Sequence[bool] = False) -> "Query":
        """A stable sort. None comes last in either direction."""
        directions = descending if isinstance(descending, Sequence) else [descending] * len(keys)
        if not keys or len(directions) != len(keys):
            raise Refused("sort needs a key, and descending is one bool or one for each key.")
        order = tuple(zip(map(self._read, keys), map(bool, directions), strict=True))
        return self._then(nodes.Sort(self._rows, order))

    @located
    def limit(self, n: int, /) -> "Query":
        """The first `n` rows. Only as much of the input is read as they need."""
        return self._then(nodes.Limit(self._rows, count_of("limit", self._value(n), least=0)))

    @located
    def sample(self, n: int, /, seed: int | None = None) -> "Query":
        """`n` rows drawn at random, in input order. With no seed, the run's is used."""
        seed = seed if seed is None else count_of("seed", self._value(seed), least=0)
        size = count_of("sample", self._value(n), least=0)
        return self._then(nodes.Sample(self._rows, size, seed))

    @located
    def join(
        self,
        other: "Query",
        /,
        on: Expression | Sequence[str],
        how: Literal["inner", "left"] = "inner",
    ) -> "Query":
        """Join on shared key columns, or on an expression over `left.x` and `right.x`."""
        if how not in nodes.JOIN_KINDS:
            raise Refused(f"how is 'inner' or 'left', not {how!r}.")
        keys = _keys(on)
        equal = tuple((Ref(key), Ref(key)) for key in keys)
        condition = None if keys else self._read(on)
        return self._then(
            nodes.Join(self._rows, _other(other), how=how, shared=keys, on=condition, equal=equal)
        )

    def group_by(self, *columns: str) -> "Groups":
        """Group the rows for `agg`. Groups come in first-seen order."""
        return Groups(self, columns)

    def agg(self, /, **columns: str) -> "Query":
        """One row of aggregates over all the rows, such as `n="count()"`."""
        return self.group_by().agg(**columns)

    @located
    def count(self) -> "Query":
        """The number of rows, as a single value."""
        return self._then(nodes.Value(self.agg(count="count()")._node, "count"))

    def _repr_html_(self) -> str:
        from rlmc.report.notebook import query_view

        return query_view(self)

    def __bool__(self) -> NoReturn:
        raise Refused(f"{caller()}: A query has no value until it is run, so `if` cannot test it.")

    def __iter__(self) -> NoReturn:
        raise Refused(f"{caller()}: A query has no rows until it is run. Return it instead.")

    def __getattr__(self, name: str) -> Any:
        raise no_operator(self, name)

    @property
    def _rows(self) -> nodes.Node:
        return self._node.child if isinstance(self._node, nodes.Value) else self._node

    def _then(self, node: nodes.Node) -> "Query":
        return Query(node, self._parameters)

    def _value(self, given: Any) -> Any:
        return self._parameters.get(given, given) if isinstance(given, str) else given

    def _read(self, source: Any) -> Expr:
        return read_expression(source, self._parameters)

    def _columns(self, columns: Mapping[str, Expression]) -> nodes.Columns:
        return tuple((name, self._read(source)) for name, source in columns.items())

    def _tasks(self, kind: str, instruction: Any, outputs: Mapping[str, Any]) -> tuple[Task]:
        return (make_task(kind, instruction, outputs, self._parameters),)


@dataclass(frozen=True)
class Groups:
    _query: Query
    _by: Sequence[str]

    @located
    def agg(self, /, **columns: str) -> Query:
        """One row for each group, with aggregates such as `n="count()"`."""
        query = self._query
        return query._then(aggregate(query._rows, _names(self._by), query._columns(columns)))

    def __getattr__(self, name: str) -> Any:
        raise no_operator(self, name)


def no_operator(owner: object, name: str) -> AttributeError:
    known = [each for each in dir(type(owner)) if not each.startswith("_")]
    return AttributeError(unknown("operator", name, known))


def count_of(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise Refused(f"{name} is a whole number, {least} or more, not {value!r}.")
    return value


def _optional_count(name: str, value: Any) -> int | None:
    return None if value is None else count_of(name, value)


def _names(names: Names | None) -> tuple[str, ...]:
    found = (names,) if isinstance(names, str) else tuple(names or ())
    if not all(isinstance(name, str) for name in found):
        raise Refused(f"Columns are named by strings, one an argument, not {names!r:.100}.")
    return found


def _keys(on: Any) -> tuple[str, ...]:
    """The shared key columns that `on` names. An expression names none."""
    is_expression = isinstance(on, str) and re.search(r"\b(left|right)\.|[=<>]|^True$", on)
    return () if is_expression or callable(on) else _names(on)


def _other(other: Any) -> nodes.Node:
    if not isinstance(other, Query):
        raise Refused(f"A join needs another query, such as P['name'].rows(), not {other!r:.100}.")
    return other._rows
