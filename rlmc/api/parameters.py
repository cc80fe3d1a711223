"""A program's arguments after `P`."""

import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any

import pydantic

from rlmc.errors import Refused, unknown
from rlmc.ir.types import kind_of, members, type_name


def bind_parameters(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each parameter's value, validated by its annotation. Text is read as the command line's."""
    declared = _declared(function)
    for name in given.keys() - declared.keys():
        raise Refused(unknown("parameter", name, declared))
    values = {}
    for name, (annotation, default) in declared.items():
        if name not in given and default is inspect.Parameter.empty:
            raise Refused(
                f'{name!r} needs a value: --param {name}=..., or params={{"{name}": ...}}.'
            )
        values[name] = _validate(name, annotation, given[name]) if name in given else default
    return values


def stand_ins(function: Callable[..., Any]) -> dict[str, Any]:
    """Values that let a program be built, to find its operators, before real ones are known."""
    return {
        name: _stand_in(name, annotation) if default is inspect.Parameter.empty else default
        for name, (annotation, default) in _declared(function).items()
    }


def _declared(function: Callable[..., Any]) -> dict[str, tuple[Any, Any]]:
    if not (parameters := list(inspect.signature(function).parameters.values())):
        raise Refused("A program takes its input as its first argument, as in def main(P).")
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except (NameError, TypeError):
        hints = {}
    return {
        each.name: (hints.get(each.name, _type_of(each.default)), each.default)
        for each in parameters[1:]
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _type_of(default: Any) -> Any:
    """With no annotation, `least=3` still takes a number from the command line."""
    return {bool: bool, int: int | float, float: float}.get(type(default), Any)


def _validate(name: str, annotation: Any, value: Any) -> Any:
    try:
        adapter = pydantic.TypeAdapter(annotation)
    except pydantic.PydanticUserError:
        return value
    for read in (adapter.validate_python, adapter.validate_json):
        try:
            return read(value)
        except pydantic.ValidationError:
            continue
    raise Refused(f"The parameter {name} is {type_name(annotation)}, which {value!r:.100} is not.")


def _stand_in(name: str, annotation: Any) -> Any:
    if values := members(annotation):
        return values[0]
    by_kind = {"number": 1, "bool": True, "list": [name], "record": {name: name}}
    return by_kind.get(kind_of(annotation), f"{{{name}}}")
