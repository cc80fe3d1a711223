"""Expressions as trees."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from rlmc.ir.rows import Row

INFIX = ("or", "and", "==", "!=", "<", "<=", ">", ">=", "in", "+", "-", "*", "/", "//", "%", "**")


@dataclass(frozen=True)
class Ref:
    """A column, perhaps followed by dotted access into its value."""

    path: str

    def __str__(self) -> str:
        plain = all(part.isidentifier() for part in self.path.split("."))
        return self.path if plain else f"col({self.path!r})"


@dataclass(frozen=True)
class Const:
    value: Any
    parameter: str | None = None
    """The program's parameter that the value came from."""

    def __str__(self) -> str:
        return self.parameter or repr(self.value)


@dataclass(frozen=True)
class Call:
    """An operator, a function or a method, whose receiver is the first argument."""

    function: str
    arguments: tuple["Expr", ...]

    def mapped(self, change: Callable[["Expr"], "Expr"]) -> "Call":
        """The same call, with each argument changed."""
        return Call(self.function, tuple(map(change, self.arguments)))

    def __str__(self) -> str:
        shown = [str(argument) for argument in self.arguments]
        tight = [
            f"({text})" if isinstance(argument, Call) and argument.function in INFIX else text
            for argument, text in zip(self.arguments, shown, strict=True)
        ]
        if self.function in INFIX:
            return f" {self.function} ".join(tight)
        if self.function in _FORMS:
            return _FORMS[self.function].format(*tight)
        if self.function == "[]":
            return f"[{', '.join(shown)}]"
        return f"{self.function}({', '.join(shown)})"


_FORMS = {
    "not": "not {}",
    "negate": "-{}",
    "is None": "({} is None)",
    "if": "({1} if {0} else {2})",
    "index": "{}[{}]",
    "slice": "{}[{}:{}]",
}


@dataclass(frozen=True)
class Host:
    """A Python function of the row. The planner cannot see what it reads."""

    function: Callable[[Row], Any]

    def __str__(self) -> str:
        return f"{getattr(self.function, '__name__', 'function')}(row)"


Expr = Ref | Const | Call | Host


def walk(expr: Expr) -> Iterator[Expr]:
    yield expr
    if isinstance(expr, Call):
        for argument in expr.arguments:
            yield from walk(argument)


def paths(*exprs: Expr) -> set[str]:
    return {part.path for expr in exprs for part in walk(expr) if isinstance(part, Ref)}


def is_opaque(*exprs: Expr) -> bool:
    return any(isinstance(expr, Host) for expr in exprs)


def replace_refs(expr: Expr, change: Callable[[Ref], Expr]) -> Expr:
    if isinstance(expr, Call):
        return expr.mapped(lambda argument: replace_refs(argument, change))
    return change(expr) if isinstance(expr, Ref) else expr


def rename(expr: Expr, change: Callable[[str], str]) -> Expr:
    return replace_refs(expr, lambda ref: Ref(change(ref.path)))


def conjuncts(expr: Expr | None) -> list[Expr]:
    """The parts of `a and b and c`."""
    if isinstance(expr, Call) and expr.function == "and":
        return [part for argument in expr.arguments for part in conjuncts(argument)]
    return [] if expr is None else [expr]


def conjunction(parts: list[Expr]) -> Expr | None:
    return reduce(lambda a, b: Call("and", (a, b)), parts) if parts else None
