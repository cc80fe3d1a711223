"""The nodes of a plan. They are immutable, and equal when their content is."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Literal, Self, dataclass_transform, get_origin

from rlmc.ir.expressions import Expr
from rlmc.ir.patterns import LinePattern
from rlmc.ir.tasks import OnError, Task

Columns = tuple[tuple[str, Expr], ...]


@dataclass(frozen=True)
class Location:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Node(_Frozen):
    at: Location | None = field(default=None, compare=False, kw_only=True, repr=False)

    @cached_property
    def key(self) -> str:
        return hashlib.blake2b(ascii(_content(self)).encode(), digest_size=12).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    @property
    def feeds(self) -> tuple["Node", ...]:
        """The nodes whose streams its operator is given."""
        return self.children

    def over(self, *children: "Node") -> Self:
        """The same operator on other inputs."""
        return self


class Unary(Node):
    child: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.child,)

    def over(self, *children: Node) -> Self:
        return replace(self, child=children[0])


class Pairing(Node):
    """The pairs of rows on which every `equal` pair agrees and `on` holds."""

    left: Node
    right: Node
    on: Expr | None = field(default=None, kw_only=True)
    equal: tuple[tuple[Expr, Expr], ...] = field(default=(), kw_only=True)
    """Hash keys: an expression over a left row and one over a right row, without prefixes."""

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.left, self.right)

    def over(self, *children: Node) -> Self:
        return replace(self, left=children[0], right=children[1])


class Semantic(Node):
    """A node that asks a model. Only the optimizer gives one several tasks."""

    tasks: tuple[Task, ...] = field(kw_only=True)

    @property
    def task(self) -> Task:
        return self.tasks[0]


class Scan(Node):
    input: str
    """The input's name, or "" for the only one."""
    view: str
    """A method of `Source`."""
    arguments: tuple[Any, ...] = ()


class Where(Unary):
    condition: Expr


class Derive(Unary):
    columns: Columns


class Select(Unary):
    columns: Columns


class Parse(Unary):
    pattern: str
    types: tuple[tuple[str, Any], ...]
    on_error: OnError = "fail"

    @cached_property
    def line(self) -> LinePattern:
        return LinePattern(self.pattern, dict(self.types))


class Explode(Unary):
    column: str


class Distinct(Unary):
    columns: tuple[str, ...]


class Sort(Unary):
    keys: tuple[tuple[Expr, bool], ...]
    """Each with whether it descends."""


class Limit(Unary):
    n: int


class Sample(Unary):
    n: int
    seed: int | None = None
    """None means the run's."""


class Aggregate(Unary):
    by: tuple[str, ...]
    folds: tuple[tuple[str, str, Expr], ...]
    """The result's name, the fold's name, and what it folds."""


class Estimate(Aggregate):
    """Draws rows from `depth` nodes down, and sends only those through the nodes between."""

    depth: int
    within: float | None
    """None means as closely as the budget allows."""
    confidence: float
    affordable: int | None
    """About how many rows the budget pays for, if that is not all."""

    @property
    def steps(self) -> list[Node]:
        found = [self.child]
        while len(found) < self.depth:
            found.append(found[-1].children[0])
        return found[::-1]

    @property
    def population(self) -> Node:
        return self.steps[0].children[0]

    @property
    def feeds(self) -> tuple[Node, ...]:
        return (self.population,)


class Value(Unary):
    """The one value in a one-row table."""

    column: str


class Join(Pairing):
    how: Literal["inner", "left"]
    shared: tuple[str, ...] = ()
    """Key columns that both sides have. With them, only clashing names get a prefix."""


class Map(Unary, Semantic):
    """Its tasks share one request. A filter among them drops the rows that it says no to."""


class Filter(Unary, Semantic):
    """Keeps the rows that every task says yes to, asking in whichever order is cheapest."""


class JoinLLM(Pairing, Semantic):
    candidates: int | None = None
    symmetric: bool = False


class Reduce(Unary, Semantic):
    by: tuple[str, ...]


class Rank(Unary, Semantic):
    k: int | None


class Resolve(Unary, Semantic):
    candidates: int | None


Outputs = Mapping[str, Node]
"""A program's results by name. A program with one result names it ""."""


def has_cascade(*nodes: Node) -> bool:
    """A cascade's guarantee is about the rows that reach it, so no rule may change those."""
    return any(task.cascade for node in nodes for task in getattr(node, "tasks", ()))


def walk(*roots: Node) -> Iterator[Node]:
    """Each distinct node once, inputs first."""
    seen: set[Node] = set()

    def visit(node: Node) -> Iterator[Node]:
        if node not in seen:
            seen.add(node)
            for child in node.children:
                yield from visit(child)
            yield node

    for root in roots:
        yield from visit(root)


def transform(outputs: Outputs, change: Callable[[Node], Node]) -> dict[str, Node]:
    """Rebuild every node, inputs first. What was shared stays shared."""
    done: dict[Node, Node] = {}
    for node in walk(*outputs.values()):
        done[node] = change(node.over(*(done[child] for child in node.children)))
    return {name: done[root] for name, root in outputs.items()}


def _content(value: Any) -> Any:
    """What identifies a value. Python's own equality would take 1 for True."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = (getattr(value, each.name) for each in dataclasses.fields(value) if each.compare)
        return [
            type(value).__name__,
            *(p.key if isinstance(p, Node) else _content(p) for p in parts),
        ]
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    if isinstance(value, Mapping):
        return [[key, _content(item)] for key, item in value.items()]
    if origin := get_origin(value):
        return [repr(value), _content(origin), _content(value.__args__)]
    if value is None or isinstance(value, str | int | float | date):
        return value
    return [id(value)]  # a class, function or model is itself and no other
