"""What the checker needs to know about a column's annotation."""

import dataclasses
import enum
import types
import typing
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from rlmc.ir.images import Image

Kind = Literal["text", "number", "bool", "date", "duration", "list", "record", "picture", "any"]
SHORT_KINDS = ("number", "bool", "date", "duration")

_KINDS: tuple[tuple[Any, Kind], ...] = (
    (bool, "bool"),
    (str, "text"),
    ((int, float, Decimal), "number"),
    (date, "date"),
    (timedelta, "duration"),
    ((list, tuple, set, frozenset), "list"),
    (Mapping, "record"),
    (Image, "picture"),
)


def bare(annotation: Any) -> Any:
    """Strip constraints and `| None`."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return bare(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        members = [member for member in get_args(annotation) if member is not types.NoneType]
        return bare(members[0]) if len(members) == 1 else Any
    return annotation


def members(annotation: Any) -> tuple[Any, ...]:
    """The values of a Literal or an enum. Other types have none."""
    annotation = bare(annotation)
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if isinstance(annotation, enum.EnumMeta):
        return tuple(member.value for member in annotation.__members__.values())  # type: ignore[var-annotated]
    return ()


def kind_of(annotation: Any) -> Kind:
    if values := members(annotation):
        kinds = {kind_of(type(value)) for value in values if value is not None}
        return kinds.pop() if len(kinds) == 1 else "any"
    annotation = bare(annotation)
    origin = get_origin(annotation) or annotation
    if not isinstance(origin, type):
        return "any"
    if fields_of(annotation) is not None:
        return "record"
    return next((kind for base, kind in _KINDS if issubclass(origin, base)), "any")


def fields_of(annotation: Any) -> dict[str, Any] | None:
    """The fields of a pydantic model, a dataclass or a TypedDict."""
    annotation = bare(annotation)
    if hasattr(annotation, "model_fields"):
        return {name: field.annotation for name, field in annotation.model_fields.items()}
    if dataclasses.is_dataclass(annotation) or typing.is_typeddict(annotation):
        hints = annotation.__annotations__ if typing.is_typeddict(annotation) else {}
        found = {f.name: f.type for f in getattr(annotation, "__dataclass_fields__", {}).values()}
        return {**hints, **found}
    return None


def item_of(annotation: Any) -> Any:
    annotation = bare(annotation)
    arguments = get_args(annotation)
    return arguments[0] if arguments and get_origin(annotation) in (list, set, frozenset) else Any


def holds_pictures(annotation: Any) -> bool:
    return Image in (bare(annotation), bare(item_of(annotation)))


def list_of(annotation: Any) -> Any:
    return types.GenericAlias(list, (annotation,))


def type_name(annotation: Any) -> str:
    annotation = bare(annotation)
    if get_origin(annotation) is Literal:
        return " | ".join(map(repr, get_args(annotation)))
    if get_origin(annotation) is list:
        return f"list[{type_name(item_of(annotation))}]"
    return str(getattr(annotation, "__name__", annotation))
