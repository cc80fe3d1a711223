"""What every node has. Nodes are immutable, and equal when their content is.

A node states the facts that the planner goes by. Each default is the cautious one, so a fact that
is left out costs a saving and never changes an answer.
"""

import dataclasses
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, ClassVar, Self, dataclass_transform, get_origin

from rlmc.errors import Refused
from rlmc.ir.columns import columns_read, renamed, types_of
from rlmc.ir.expressions import Expr, Ref, is_opaque
from rlmc.ir.nodes.pictures import check_pictures
from rlmc.ir.rows import Kernel, Row, Schema
from rlmc.ir.subqueries import Subquery, Substitute
from rlmc.ir.tasks import Task

Columns = tuple[tuple[str, Expr], ...]


@dataclass(frozen=True)
class Location:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class _Frozen(ABC):  # noqa: B024
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Node(_Frozen):
    """Its inputs are its fields that hold a node or a tuple of nodes, in order."""

    name: ClassVar[str]
    """The operator, as plans and failures call it."""
    may_ignore_gaps: ClassVar[bool] = False
    """Whether its result can be complete although a row that it read was missing."""
    is_overridable: ClassVar[bool] = False
    """Whether its operator lets a cascade, a vote or a correction answer for its model."""
    at: Location | None = field(default=None, compare=False, kw_only=True, repr=False)
    tasks = tuple[Task, ...]()
    """What it asks a model. Only a `Semantic` node has any, and there it is a field."""

    @abstractmethod
    def schema(self, *inputs: Schema) -> Schema:
        """Its columns, given those of its inputs. Raises Refused if they do not suit it."""

    def shown(self) -> Iterable[object]:
        """Its arguments, for its label. Empty ones are left out."""
        return ()

    @property
    def expressions(self) -> Sequence[Expr] | None:
        """All that it reads of a row. None means that it may read any column."""
        return None

    @property
    def ordered(self) -> Sequence[Expr]:
        """The values that it puts in order."""
        return ()

    @property
    def approximation(self) -> dict[str, Any] | None:
        """How it is inexact by request, if that is known before the run."""
        return None

    @property
    def keeps_rows(self) -> bool:
        """Whether each of its rows is one row of its input, with values from that row alone."""
        return False

    @property
    def most_rows(self) -> float:
        """The most rows that it can give, whatever the program's input is."""
        return math.inf

    def result_of(self, rows: list[Row]) -> Any:
        """What a program that ends with it returns, given its rows."""
        return rows

    def lowered(self, *inputs: Schema) -> "Node":
        """What it is planned and run as."""
        return self

    def streams(self, position: int) -> bool:
        """Whether it reads this input only as far as it is read itself."""
        return False

    def claims_absence(self, position: int) -> bool:
        """Whether a row may be in its result because this input lacks one, as in an anti join."""
        return position > 0

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        """The columns that it needs of each input, if only `above` are read of its own."""
        return [set(schema) for schema in inputs]

    def pushed(self, test: Expr, total: bool, *inputs: Schema) -> dict[int, Expr]:
        """Tests on its inputs, by position, that together do what `test` does on its rows.

        A test that is not `total` can fail, so it must meet no row that it would not meet above.
        """
        return {}

    def passes(self, column: str) -> dict[int, str]:
        """The inputs that could give it a column of this name, each with its own name for it."""
        return {}

    @property
    def is_opaque(self) -> bool:
        """Whether it may call a Python function, which could count the rows that it is shown."""
        return self.expressions is None or is_opaque(*self.expressions)

    @property
    def label(self) -> str:
        return f"{self.name}({', '.join(str(part) for part in self.shown() if part != '')})"

    @cached_property
    def children(self) -> tuple["Node", ...]:
        return tuple(child for held in self._inputs.values() for child in _spread(held))

    @property
    def feeds(self) -> tuple["Node", ...]:
        """The nodes whose streams its operator is given."""
        return self.children

    def with_children(self, *children: "Node") -> Self:
        """The same operator on other inputs."""
        rest = iter(children)
        changes: dict[str, Any] = {
            name: next(rest) if isinstance(held, Node) else tuple(next(rest) for _ in held)
            for name, held in self._inputs.items()
        }
        return replace(self, **changes)

    def substituted(self, substitute: Substitute) -> Self:
        """The same operator with each of its subqueries substituted."""
        return self

    @cached_property
    def subqueries(self) -> tuple["Node", ...]:
        """The queries whose values it needs before it reads a row. They are not its inputs."""
        found: dict[Node, Subquery] = {}
        self.substituted(lambda each: found.setdefault(each.query, each))
        return tuple(found)

    @property
    def dependencies(self) -> tuple["Node", ...]:
        return self.children + self.subqueries

    def bound(self, values: Mapping["Node", Any]) -> Self:
        """With the values of its subqueries. It is still the same step, so it keeps its key."""
        node = self.substituted(lambda each: values[each.query])
        vars(node)["key"] = self.key
        return node

    @property
    def _inputs(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return {name: held for name, held in values.items() if _spread(held)}

    @cached_property
    def key(self) -> str:
        return hashlib.blake2b(ascii(_content(self)).encode(), digest_size=12).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class Unary(Node):
    """A node with one input. What may move past it follows from the facts that it states."""

    child: Node
    adds_rows: ClassVar[bool] = True
    """Whether a row can become several."""

    @property
    def drops_rows(self) -> bool:
        """Whether a row can leave no trace in the result."""
        return True

    @property
    def most_rows(self) -> float:
        return math.inf if self.adds_rows else self.child.most_rows

    @property
    def writes(self) -> Collection[str] | None:
        """The columns that it adds or replaces. None means that it may change any."""
        return None

    def carried(self, schema: Schema) -> Mapping[str, str]:
        """The columns that it passes on unchanged, each with its name in the input."""
        if (written := self.writes) is None:
            return {}
        return {name: name for name in schema if name not in written}

    def independent(self, schema: Schema) -> Collection[str]:
        """Columns of the input such that rows that differ in one never affect each other."""
        return ()

    def passes(self, column: str) -> dict[int, str]:
        return {} if self.writes is None else {0: column}

    def reads(self, schema: Schema) -> set[str]:
        return set(schema) if self.expressions is None else columns_read(self.expressions, schema)

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        if self.writes is None:
            return super().needs(above, *inputs)
        # This includes a column that it replaces, which keeps its position among the columns.
        return [self.reads(inputs[0]) | above & inputs[0].keys()]

    def pushed(self, test: Expr, total: bool, *inputs: Schema) -> dict[int, Expr]:
        free, carried = self.independent(inputs[0]), self.carried(inputs[0])
        if not free or self.is_opaque or (self.drops_rows and not total):
            return {}
        read = columns_read([test], self.schema(*inputs))
        legal = all(name in carried and carried[name] in free for name in read)
        return {0: renamed(test, carried)} if legal else {}


class RowWise(Unary):
    """What a row becomes depends on that row alone."""

    @property
    def keeps_rows(self) -> bool:
        return not self.adds_rows

    def streams(self, position: int) -> bool:
        return position == 0

    def independent(self, schema: Schema) -> Collection[str]:
        return schema


class Computed(RowWise):
    """A row-wise node that asks no model. Its kernel is all that it needs to run and be priced."""

    @abstractmethod
    def kernel(self, schema: Schema) -> Kernel: ...


class Grouping(Unary):
    """One row for each value of `by`, or one in all."""

    by: tuple[str, ...]
    adds_rows, drops_rows = False, False

    @property
    def most_rows(self) -> float:
        return self.child.most_rows if self.by else 1

    def carried(self, schema: Schema) -> Mapping[str, str]:
        return {name: name for name in self.by}

    def independent(self, schema: Schema) -> Collection[str]:
        return self.by

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        return [self.reads(inputs[0])]


class Semantic(Node):
    """A node that asks a model. Only the optimizer gives one several tasks."""

    tasks: tuple[Task, ...] = field(kw_only=True)
    stops_early: ClassVar[bool] = False
    """Whether it asks less when a limit above it is satisfied."""

    @property
    def task(self) -> Task:
        return self.tasks[0]

    @property
    def sent(self) -> list[Expr]:
        """The columns that a model is sent."""
        return [Ref(name) for task in self.tasks for name in task.inputs]

    def shown(self) -> Iterable[object]:
        return self.tasks

    def substituted(self, substitute: Substitute) -> Self:
        return replace(self, tasks=tuple(task.substituted(substitute) for task in self.tasks))

    def check_tasks(self, schema: Schema) -> None:
        for task in self.tasks:
            if clash := task.parameters.keys() & schema.keys():
                raise Refused(f"{clash.pop()!r} is both a parameter and a column. Rename one.")
            for name in task.inputs:
                twins = [
                    c for c in schema if c != name == c.strip() and f"{{{c}}}" in task.template
                ]
                if twins and name in schema:
                    raise Refused(
                        f"{{{twins[0]}}} could be the column {twins[0]!r} or {name!r}. Give it "
                        f"another name first, as in derive(other={f'col({twins[0]!r})'!r})."
                    )
            try:
                types = types_of(task.inputs, schema)
            except Refused as refusal:
                looks_like_data = any(mark in name for name in task.inputs for mark in "\"':,")
                advice = " For literal braces, write {{ and }}." if looks_like_data else ""
                raise Refused(f"{refusal}{advice}") from None
            check_pictures(task, types)


def keywords(**options: Any) -> list[str]:
    """The options that are set, for a label."""
    shown = {name: " ".join(v) if isinstance(v, tuple) else v for name, v in options.items()}
    return [f"{name}={value}" for name, value in shown.items() if value]


def _spread(held: Any) -> tuple[Node, ...]:
    items = held if isinstance(held, tuple) else (held,)
    return items if items and isinstance(items[0], Node) else ()


def _content(value: Any) -> Any:
    """What identifies a value. Python's own equality would take 1 for True."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = (getattr(value, each.name) for each in dataclasses.fields(value) if each.compare)
        return [
            type(value).__name__,
            *([node.key for node in _spread(part)] or _content(part) for part in parts),
        ]
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    if isinstance(value, Mapping):
        return [[key, _content(item)] for key, item in value.items()]
    if origin := get_origin(value):
        return [repr(value), _content(origin), _content(value.__args__)]
    if value is None or isinstance(value, str | int | float | date):
        return value
    # Classes, functions and models are compared by identity.
    return [id(value)]
