"""The `Quote` type, and ways to reach the quotes inside a value."""

import copy
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

FORMAT = "quote"
"""The `format` of a quote's JSON schema."""

_SCALARS = frozenset({str, int, float, bool, type(None)})


@dataclass(frozen=True)
class Setting:
    """What was around a quote in its source. An end that was cut short has an ellipsis."""

    before: str = ""
    after: str = ""
    breaks: tuple[int, ...] = ()
    """The index in the quote at which each later page starts."""


@dataclass(frozen=True)
class Quote:
    """An output type: words that rlmc has found in the text that the model was given.

    `text` has the source's own characters. `file`, `page`, `line` and `offset` say where it starts,
    and each is None where it has no meaning. A quote that is not there is asked for again, and
    then its row fails.

    >>> model = fake_model({"complaint": "too  COLD"})
    >>> program = lambda P: P.documents().map_llm("The complaint? {text}", proof=rlmc.Quote)
    >>> rlmc.run(program, "Dear chef,\\nToo cold.", model=model).value[0]["proof"]
    Quote(text='Too cold', file=None, page=None, line=2, offset=11)
    """

    text: str
    file: str | None = None
    page: int | None = None
    line: int | None = None
    offset: int | None = None
    _setting = Setting()  # not a field, so that it is in no output

    def __str__(self) -> str:
        return self.text

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        from pydantic_core import core_schema

        written = core_schema.plain_serializer_function_ser_schema(_written)
        return core_schema.no_info_plain_validator_function(_read, serialization=written)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return {"type": "string", "format": FORMAT}


FIELDS = tuple(field.name for field in dataclasses.fields(Quote))


def _read(value: Any) -> Quote:
    """A model writes a string. The object is what rlmc wrote, when its JSON is read back."""
    if isinstance(value, Quote):
        return value
    if isinstance(value, str):
        return Quote(value)
    if is_written_quote(value):
        return Quote(**value)
    raise ValueError("a quote is a string")


def _written(value: Any) -> Any:
    return dataclasses.asdict(value) if isinstance(value, Quote) else value


def is_written_quote(value: Any) -> bool:
    """Whether a JSON value is a quote."""
    has_keys = isinstance(value, Mapping) and value.keys() == set(FIELDS)
    places = (value[name] for name in FIELDS[2:])
    return (
        has_keys
        and isinstance(value["text"], str)
        and isinstance(value["file"], str | None)
        and all(isinstance(place, int | None) for place in places)
    )


def with_setting(quote: Quote, setting: Setting) -> Quote:
    object.__setattr__(quote := copy.copy(quote), "_setting", setting)
    return quote


def citation(quote: Quote) -> str:
    """Its place in a few words, as in "terms.pdf, page 2". Empty if it has none."""
    where = f"page {quote.page}" if quote.page else f"line {quote.line}" if quote.line else None
    return ", ".join(filter(None, [quote.file, where]))


def readable(value: Any) -> Any:
    """For a table's cell: each quote, even one read from JSON, as its words and its place."""
    if is_written_quote(value):
        value = Quote(**value)
    if isinstance(value, Quote):
        where = citation(value)
        return f"“{' '.join(value.text.split())}”{f' ({where})' if where else ''}"
    if isinstance(value, list) and value and all(map(_is_quote, value)):
        return "; ".join(map(readable, value))
    return replacing(value, Quote, readable)


def _is_quote(value: Any) -> bool:
    return isinstance(value, Quote) or is_written_quote(value)


def asks_for_quotes(schema: Any) -> bool:
    """Whether a JSON schema has a quote anywhere."""
    if isinstance(schema, dict):
        return schema.get("format") == FORMAT or any(map(asks_for_quotes, schema.values()))
    return isinstance(schema, list) and any(map(asks_for_quotes, schema))


def texts_in(value: Any) -> Iterator[str]:
    """What can be quoted of a JSON value. The names of its fields cannot."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from texts_in(part)
    elif value is not None:
        yield value if isinstance(value, str) else json.dumps(value)


def as_words(value: Any) -> Any:
    """The value as a model is sent it: each quote in it is only its text."""
    return value if type(value) in _SCALARS else replacing(value, Quote, str)


def inside(value: Any, kind: type[T] | tuple[type[T], ...]) -> Iterator[T]:
    """Each `kind` in the value, at any depth, in order."""
    found: list[T] = []

    def keep(each: T) -> T:
        found.append(each)
        return each

    replacing(value, kind, keep)
    return iter(found)


def replacing(value: Any, kind: type[T] | tuple[type[T], ...], change: Callable[[T], Any]) -> Any:
    """The value with each `kind` in it changed. Any part with nothing to change is not copied."""

    def changed(parts: list[Any]) -> list[Any] | None:
        new = [replacing(part, kind, change) for part in parts]
        return new if any(a is not b for a, b in zip(parts, new, strict=True)) else None

    if isinstance(value, kind):
        return change(value)
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict):
        keys = changed(list(value)) if kind is Quote else None  # a field's name is not a text
        values = changed(list(value.values()))
        pairs = zip(keys or value, values or value.values(), strict=True)
        return dict(pairs) if keys or values else value
    if isinstance(value, list | tuple | set | frozenset):
        items = changed(list(value))
        return getattr(value, "_make", type(value))(items) if items else value
    if hasattr(type(value), "model_fields"):
        names = list(type(value).model_fields)
    elif dataclasses.is_dataclass(type(value)):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        return value
    if fields := changed([getattr(value, name, None) for name in names]):
        value = copy.copy(value)
        for name, field in zip(names, fields, strict=True):
            object.__setattr__(value, name, field)  # it may be frozen
    return value
