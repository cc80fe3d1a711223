"""A result's rows as a DataFrame, or as pydantic models."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeVar

from rlmc.errors import Error, Refused, unknown
from rlmc.ir.rows import Row, Schema
from rlmc.ir.types import bare, members
from rlmc.ir.values import encode
from rlmc.sources.extras import need
from rlmc.sources.records import holds, plain

if TYPE_CHECKING:
    from pydantic import BaseModel

M = TypeVar("M", bound="BaseModel")

_DECIMAL_DIGITS = 38  # in a Polars column
_NULLABLE = {int: "Int64", bool: "boolean"}
_PANDAS = {int: "int64", bool: "bool", float: "float64", str: "str"}


def rows_of(value: Any, output: str | None) -> list[Row]:
    """The table in a result's value. A program with several outputs needs one named."""
    if output is not None:
        if not isinstance(value, Mapping):
            raise Refused(f"This result has no named outputs, so leave {output!r} out.")
        if output not in value:
            raise Refused(unknown("output", output, value))
        value = value[output]
    elif isinstance(value, Mapping):
        raise Refused(f"This result has several parts. Name one: {', '.join(map(repr, value))}.")
    if not isinstance(value, list):
        raise Refused(f"The result is one value, {value!r:.100}, not rows. Read result.value.")
    return [row if isinstance(row, dict) else _as_row(row) for row in value]


def to_pandas(rows: list[Row], schema: Schema) -> Any:
    pandas = need("pandas", "pandas", "to_pandas")

    def series(values: list[Any], declared: Any) -> Any:
        kinds = set(map(type, values))
        if len(present := kinds - {type(None)}) > 1:
            return pandas.Series(values, dtype=None if _are_floats(values) else object)
        kind = present.pop() if present else declared
        # Left to itself, pandas makes whole numbers floats if one is missing.
        dtype = (
            _NULLABLE.get(kind) if type(None) in kinds else None if values else _PANDAS.get(kind)
        )
        try:
            return pandas.Series(values, dtype=dtype)
        except (OverflowError, TypeError):
            return pandas.Series(values, dtype=object)

    columns = _columns(rows, schema).items()
    return pandas.DataFrame({name: series(v, _declared(schema.get(name))) for name, v in columns})


def indexed(frame: Any, index: Any, levels: Sequence[str]) -> Any:
    """pandas cannot sort or group by a name that is both a column and a level, so a column that
    only repeats its level is dropped."""
    repeats = [
        name
        for name in levels
        if name in frame and plain(list(frame[name])) == plain(list(index.get_level_values(name)))
    ]
    return frame.drop(columns=repeats).set_axis(index)


def to_polars(rows: list[Row], schema: Schema) -> Any:
    polars = need("polars", "polars", "to_polars")

    def series(name: str, values: list[Any]) -> Any:
        if all(value is None for value in values):
            return polars.Series(name, values, dtype=_declared(schema.get(name)))
        errors = polars.exceptions.PolarsError, polars.exceptions.PanicException
        with suppress(*errors, ArithmeticError, RuntimeError, TypeError, ValueError):
            if _decimals_fit(values):  # on others Polars panics, and prints that it did
                table = polars.DataFrame([{name: v} for v in values], infer_schema_length=None)
                # Polars would silently drop a key or a time of day that the first value lacks.
                if holds(table[name].to_list(), values):
                    return table[name]
        return polars.Series(name, values, dtype=polars.Object)

    return polars.DataFrame([series(*column) for column in _columns(rows, schema).items()])


def to_pydantic(rows: list[Row], model: type[M]) -> list[M]:
    import pydantic

    if not (isinstance(model, type) and issubclass(model, pydantic.BaseModel)):
        raise Refused(f"to_pydantic takes a subclass of pydantic.BaseModel, not {model!r:.100}.")
    made = []
    for number, row in enumerate(rows, 1):
        try:
            made.append(model.model_validate(row, from_attributes=True, by_name=True))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise Error(
                f"Row {number:,} is not a valid {model.__name__}: {where}: {first['msg']}. "
                f"The row: {encode(row):.200}"
            ) from error
    return made


def _as_row(item: Any) -> Row:
    """`ask` can answer with a list of models, or of plain values."""
    return found if isinstance(found := plain(item), dict) else {"value": found}


def _columns(rows: list[Row], schema: Schema) -> dict[str, list[Any]]:
    names = dict.fromkeys([*schema, *(name for row in rows for name in row)])
    return {name: [_cell(row.get(name)) for row in rows] for name in names}


def _cell(value: Any) -> Any:
    """NaN is a missing value, as a decimal no less than as a float."""
    return None if isinstance(value, Decimal) and value.is_nan() else plain(value)


def _decimals_fit(value: Any) -> bool:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return all(map(_decimals_fit, items))
    if not isinstance(value, Decimal):
        return True
    return value.is_finite() and abs(int(value.as_tuple().exponent)) <= _DECIMAL_DIGITS


def _declared(annotation: Any) -> Any:
    """The type of a column that has no value to go by, or None."""
    kind = type(values[0]) if (values := members(annotation)) else bare(annotation)
    return kind if kind in (int, bool, float, str, date, datetime) else None


def _are_floats(values: list[Any]) -> bool:
    """Whether floats can hold them all exactly."""
    return all(v is None or type(v) is float or (type(v) is int and abs(v) < 2**53) for v in values)
