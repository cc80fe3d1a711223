"""A query whose one value an operator needs before it starts, and the types that wait for one."""

import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pydantic

MOST_LABELS = 500  # every request lists them all, and providers limit the values of an enum
UNKNOWN_LABELS = "labels that are known only at run time"


@dataclass(frozen=True, eq=False, repr=False)
class Subquery:
    """Stands for a value until the run has it. In `Annotated[str, ...]`, it stands for labels."""

    query: Any
    """A node that gives at most one row, with the column `value`."""

    def __repr__(self) -> str:
        return f"Subquery({self.query.key})"

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return {**handler(schema), "$comment": UNKNOWN_LABELS}


Substitute = Callable[[Subquery], Any]
"""Gives a subquery's value, or another subquery."""


def labels_type(meanings: Mapping[str, str | None]) -> Any:
    choice = Literal[tuple(meanings)]  # type: ignore[valid-type]
    said = "; ".join(f"{name}: {text}" for name, text in meanings.items() if text is not None)
    return Annotated[choice, pydantic.Field(description=said)] if said else choice


def with_labels(annotation: Any, substitute: Substitute) -> Any:
    """The type with its subqueries substituted. If nothing changes, it is the same object."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated and (marker := next((p for p in parts if type(p) is Subquery), None)):
        if (value := substitute(marker)) is marker:
            return annotation
        base = Annotated[str, value] if type(value) is Subquery else labels_type(value)
        rest = [part for part in parts[1:] if part is not marker]
        return Annotated[base, *rest] if rest else base
    changed = tuple(with_labels(part, substitute) for part in parts)
    if all(new is old for new, old in zip(changed, parts, strict=True)):
        return annotation
    generic: Any = Union if origin is types.UnionType else origin
    return generic[changed]
