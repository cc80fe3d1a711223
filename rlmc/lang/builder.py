"""What every operator uses to build the next query."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, ParamSpec, Self, TypeVar

from rlmc.errors import Refused, unknown
from rlmc.ir import nodes
from rlmc.ir.expressions import Expr
from rlmc.lang.expressions import read_expression
from rlmc.lang.locations import blame, caller

_AS_TEXT = "<rlmc.Query ending in "

Arguments = ParamSpec("Arguments")
Built = TypeVar("Built", bound="Builder")


@dataclass(frozen=True, repr=False)
class Builder:
    _node: nodes.Node
    _parameters: Mapping[str, Any]

    def __repr__(self) -> str:
        return f"{_AS_TEXT}{self._node.name}>"

    @property
    def _rows(self) -> nodes.Node:
        return self._node.child if isinstance(self._node, nodes.Value) else self._node

    def _then(self, node: nodes.Node) -> Self:
        return replace(self, _node=node)

    def _value(self, given: Any) -> Any:
        return self._parameters.get(given, given) if isinstance(given, str) else given

    def _read(self, source: Any) -> Expr:
        if isinstance(source, Builder):
            raise Refused("A query is no expression. Make it a column with .derive(name=query).")
        return read_expression(source, self._parameters)

    def _columns(self, columns: Mapping[str, Any]) -> nodes.Columns:
        return tuple((name, self._read(source)) for name, source in columns.items())


def located(method: Callable[Arguments, Built]) -> Callable[Arguments, Built]:
    """Give the new nodes, and any refusal, the caller's file and line."""

    @functools.wraps(method)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Built:
        location = caller()
        with blame(location):
            _check_texts(*args, *kwargs.values())
            query = method(*args, **kwargs)

        def place(node: nodes.Node) -> nodes.Node:
            if node.at:
                return node
            return replace(node.with_children(*map(place, node.children)), at=location)

        return query._then(place(query._node))

    method.__qualname__ = method.__name__  # a TypeError would name a class that users never see
    return wrapper


def _check_texts(*arguments: object) -> None:
    if any(isinstance(text, str) and _AS_TEXT in text for text in arguments):
        raise Refused(
            "A query has no value until it is run, so it cannot go into a string. Make it a "
            "column with .derive(name=query), and write {name} in a plain string."
        )


def rows_of(other: Any) -> nodes.Node:
    if not isinstance(other, Builder):
        raise Refused(f"This needs another query, such as P['name'].rows(), not {other!r:.100}.")
    return other._rows


def no_operator(owner: object, name: str) -> NoReturn:
    known = [each for each in dir(type(owner)) if not each.startswith("_")]
    raise AttributeError(unknown("operator", name, known))
